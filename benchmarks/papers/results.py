"""Tables of outcomes, with their uncertainty, as Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

Z = 1.96


def compute_interval(outcomes: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval, in percent, for (speakers, clips) of true and false.

    One speaker's clips are correlated, so the trial count is reduced by the design effect.
    """
    rate, variance = outcomes.mean(), outcomes.mean(axis=1).var(ddof=1) / len(outcomes)
    trial_count = rate * (1 - rate) / variance if variance else outcomes.size
    prior = Z**2 / np.clip(trial_count, len(outcomes), outcomes.size)
    half_width = np.sqrt(prior * rate * (1 - rate) + prior**2 / 4)
    low, high = (100 * (rate + prior / 2 + sign * half_width) / (1 + prior) for sign in (-1, 1))
    return max(0.0, low), min(100.0, high)


def format_difference(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> str:
    """In points, over paired cells, with a 95% margin across speakers."""
    differences = 100 * (np.hstack(first).mean(axis=1) - np.hstack(second).mean(axis=1))
    return (
        f"{differences.mean():+.1f} ± {Z * differences.std(ddof=1) / len(differences) ** 0.5:.1f}"
    )


@dataclass
class Table:
    title: str
    columns: Sequence[str]
    paper: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    """The paper's figures for some of the rows."""
    rows: dict[str, list[np.ndarray]] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)

    def add_column(self, outcomes: Mapping[str, np.ndarray]) -> None:
        for name, cell in outcomes.items():
            self.rows.setdefault(name, []).append(cell)

    def format_comparison(self, first: str, second: str) -> str:
        difference = format_difference(self.rows[first], self.rows[second])
        return f"{first} against {second}: {difference} points."

    def format_markdown(self) -> str:
        lines = [["", *self.columns], ["---"] * (1 + len(self.columns))]
        for name, cells in self.rows.items():
            lines.append([name, *(f"{100 * cell.mean():.1f}" for cell in cells)])
            if name in self.paper:
                paper_cells = (
                    "" if figure is None else f"*{figure}*" for figure in self.paper[name]
                )
                lines.append(["*paper*", *paper_cells])
        speaker_count, clip_count = next(iter(self.rows.values()))[0].shape
        size = f"{speaker_count} speakers, {speaker_count * clip_count} clips a figure"
        intervals = [compute_interval(cell) for cells in self.rows.values() for cell in cells]
        margin = max(round(high) - round(low) for low, high in intervals) / 2
        heading = f"**{self.title}** ({size}; 95% intervals up to ±{margin:.0f})"
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return "\n\n".join(
            filter(None, [heading, table, "\n".join(f"- {finding}" for finding in self.findings)])
        )
