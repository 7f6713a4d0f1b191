"""Reruns the result tables of both papers, and prints them as Markdown.

python -m benchmarks.papers CORPUS [--quick] [--only NAME...] [--plot FILE]
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from benchmarks.arguments import create_parser, run_main
from benchmarks.corpus import read_adults
from benchmarks.papers import mclaughlin
from benchmarks.papers.agreement import measure_agreement
from benchmarks.papers.band_noise import run_table_3
from benchmarks.papers.plots import plot_errors
from benchmarks.papers.results import Table
from benchmarks.papers.saeidi import DigitExperiment

QUICK_SPEAKER_COUNT, MAX_SPEAKER_COUNT = 4, 45
COMMAND_COUNT = 6  # for each speaker at each SNR


def main() -> None:
    @cache
    def read_telephone_corpus() -> mclaughlin.TelephoneCorpus:
        return mclaughlin.TelephoneCorpus.from_speakers(
            read_adults(arguments.corpus, speaker_count)
        )

    def read_noises() -> dict:
        return mclaughlin.read_noises(arguments.corpus)

    def run_saeidi() -> list[Table]:
        digits = DigitExperiment(
            arguments.corpus, speaker_count, 2 if arguments.quick else COMMAND_COUNT
        )
        systems = digits.build_systems()
        same, other = (digits.run_table(systems, other_rooms=flag) for flag in (False, True))
        if arguments.plot:
            plot_errors({"Digits, same room": same, "Digits, other rooms": other}, arguments.plot)
        return [same, other]

    experiments: dict[str, Callable[[], list[Table]]] = {
        "mclaughlin-1": lambda: [mclaughlin.run_table_1(read_telephone_corpus())],
        "mclaughlin-2": lambda: [mclaughlin.run_table_2(read_telephone_corpus())],
        "mclaughlin-3": lambda: [
            run_table_3(read_telephone_corpus()),
            run_table_3(read_telephone_corpus(), centred=True),
        ],
        "mclaughlin-4": lambda: [mclaughlin.run_table_4(read_telephone_corpus(), read_noises())],
        "departures": lambda: [
            mclaughlin.measure_departures(read_telephone_corpus(), read_noises())
        ],
        "agreement": lambda: [measure_agreement(read_telephone_corpus(), read_noises())],
        "saeidi-2": run_saeidi,
    }
    parser = create_parser(__doc__, with_model=False)
    parser.add_argument("--quick", action="store_true", help="only a few speakers")
    parser.add_argument("--only", nargs="+", choices=experiments, default=list(experiments))
    parser.add_argument("--plot", type=Path, help="an image to write: error against SNR")
    arguments = parser.parse_args()
    if arguments.plot and not arguments.plot.parent.is_dir():
        parser.error(f"the directory of {arguments.plot} does not exist")
    speaker_count = QUICK_SPEAKER_COUNT if arguments.quick else MAX_SPEAKER_COUNT
    for name in arguments.only:
        for table in experiments[name]():
            print(table.format_markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    run_main(main)
