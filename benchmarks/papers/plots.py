"""Error against SNR, beside the paper's."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.papers.results import Table, compute_interval
from benchmarks.papers.saeidi import PAPER, SNRS_DB


def plot_errors(tables: Mapping[str, Table], path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    first, *others = figure.subplots(1, 1 + len(tables), sharey=True)
    snrs_db = SNRS_DB[1:]
    for name, errors in PAPER.items():
        first.plot(snrs_db, errors[1:], marker=".", label=name)
        for axes, table in zip(others, tables.values(), strict=True):
            cells = table.rows[name][1:]
            (line,) = axes.plot(snrs_db, [100 * cell.mean() for cell in cells], marker=".")
            lows, highs = zip(*map(compute_interval, cells), strict=True)
            axes.fill_between(snrs_db, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)
    for axes, title in zip([first, *others], ["The paper, on CHiME", *tables], strict=True):
        axes.set(title=title, xlabel="SNR (dB)", xticks=snrs_db, ylim=(0, 100))
        axes.invert_xaxis()
        axes.grid(alpha=0.3)
    first.set_ylabel("error (%)")
    first.legend()
    figure.savefig(path, dpi=90)
