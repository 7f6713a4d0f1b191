"""CPU time of the default model's 8-bit form, as a ratio to the export's, and its start-up time."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.timing import compare_cpu_s, measure_median_cpu_s
from spkstream.scorers.network import SpeakerNetwork

FRAME_COUNTS = (30, 60, 110, 150, 200)
REPEAT_COUNT = 21


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.network", description=__doc__)
    parser.add_argument("model", type=Path)
    model = parser.parse_args().model
    networks = SpeakerNetwork(model, optimise=False), SpeakerNetwork(model)
    print("| Frames | Export, ms | 8-bit form, ms | Ratio |\n|---|---|---|---|")
    for frame_count in FRAME_COUNTS:
        features = np.random.default_rng(0).normal(0, 2, (frame_count, 80)).astype(np.float32)
        calls = [partial(network.embed_features, features) for network in networks]
        export_ms, int8_ms = (1000 * cpu_s for cpu_s in compare_cpu_s(calls, REPEAT_COUNT))
        print(f"| {frame_count} | {export_ms:.1f} | {int8_ms:.1f} | {int8_ms / export_ms:.2f} |")
    print("\n| Opening, after imports | CPU time, ms |\n|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        open_cached = partial(SpeakerNetwork, model, cache_directory=Path(directory))
        for label, function in (
            ("Export", partial(SpeakerNetwork, model, optimise=False)),
            ("8-bit form, built", open_cached),
            ("8-bit form, from the cache", open_cached),
        ):
            print(f"| {label} | {1000 * measure_median_cpu_s(function):.0f} |")


if __name__ == "__main__":
    main()
