"""Train the shipped weights from scratch. Each stage uses the files of those before it."""

import argparse
import logging
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from spkstream.nn.weights import WEIGHTS_DIRECTORY, load_weights
from training.manifest import MANIFEST_PATH, read_dataset
from training.optimisation import select_device
from training.stages import STAGES, TrainingRun

log = logging.getLogger("training")


def main() -> None:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("model", type=Path, help="the default speaker model")
    parser.add_argument("--manifest", type=Path, default=MANIFEST_PATH)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies all step counts")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    threadpool_limits(1)  # the matrices are small, and simulations run in processes
    select_device()
    dataset = read_dataset(arguments.corpus, arguments.manifest)
    run = TrainingRun(dataset, arguments.model, arguments.scale)
    for stage in arguments.stages:
        log.info("stage %s", stage)
        for name, arrays in STAGES[stage](run).items():
            np.savez_compressed(WEIGHTS_DIRECTORY / f"{name}.npz", allow_pickle=False, **arrays)
        load_weights.cache_clear()
    log.info("done")


if __name__ == "__main__":
    main()
