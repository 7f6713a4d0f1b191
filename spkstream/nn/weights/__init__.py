"""The weights that the package ships. `python -m training` makes them."""

from functools import cache
from pathlib import Path

import numpy as np

WEIGHTS_DIRECTORY = Path(__file__).parent


@cache
def load_weights(name: str) -> dict[str, np.ndarray]:
    """Return the arrays of `name`.npz, with float16 widened to float32."""
    with np.load(WEIGHTS_DIRECTORY / f"{name}.npz") as archive:
        return {
            key: array.astype(np.float32) if array.dtype == np.float16 else array
            for key, array in archive.items()
        }
