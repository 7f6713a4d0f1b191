"""Convolutive non-negative factorisation with a fixed dictionary (Saeidi et al., equation 2).

A spectrogram is (steps, bands). An atom is a flattened (atom_steps, bands) of unit L2 norm.
Activations are (columns, atoms), and column `c` contributes to `atom_steps` steps from step `c`.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FloatArray

# For spectrograms whose mean is near 1. It avoids denormals, and 0 is a fixed point of the update.
ACTIVATION_FLOOR = np.float32(1e-9)


@lru_cache(maxsize=64)
def _get_window_indices(column_count: int, atom_steps: int) -> np.ndarray:
    return np.arange(column_count)[:, None] + np.arange(atom_steps)


@lru_cache(maxsize=16)
def _get_overlap_add_matrix(column_count: int, atom_steps: int) -> FloatArray:
    """(steps, column_count * atom_steps). For a window, one product is faster than a loop."""
    indices = _get_window_indices(column_count, atom_steps).ravel()
    return (np.arange(column_count + atom_steps - 1)[:, None] == indices).astype(np.float32)


def extract_windows(spectrogram: FloatArray, atom_steps: int) -> FloatArray:
    """Return (columns, atom_steps * bands): every complete window, flattened like an atom."""
    column_count = max(0, len(spectrogram) - atom_steps + 1)
    stacked = spectrogram.take(_get_window_indices(column_count, atom_steps), axis=0)
    return stacked.reshape(column_count, atom_steps * spectrogram.shape[1])


def normalise_rows(rows: FloatArray) -> FloatArray:
    """Scale to unit L2 norm along the last axis. A row of zeros stays zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), np.float32(1e-30))


def synthesise_spectrogram(
    activations: FloatArray, atoms: FloatArray, atom_steps: int
) -> FloatArray:
    """Return equation 2, as (columns + atom_steps - 1, bands). It is quadratic in columns."""
    contributions = activations.dot(atoms).reshape(-1, atoms.shape[1] // atom_steps)
    return _get_overlap_add_matrix(len(activations), atom_steps).dot(contributions)


class Dictionary(NamedTuple):
    atoms: FloatArray
    """(atoms, atom_steps * bands)"""
    atom_steps: int
    update_denominators: FloatArray
    """(atoms,): each atom's sum plus its L1 weight."""

    def update_activations(
        self,
        activations: FloatArray,
        observed: FloatArray,
        offset: FloatArray | np.float32,
        exponent: float = 1.0,
    ) -> None:
        """Apply one multiplicative update for the KL divergence plus the L1 penalty, in place.

        Args:
            activations: (columns, atoms), positive.
            observed: (columns + atom_steps - 1, bands) magnitudes.
            offset: The positive part of the estimate that does not come from these columns.
            exponent: The power of the factor. At 1, no update increases the cost.
        """
        estimate = synthesise_spectrogram(activations, self.atoms, self.atom_steps)
        estimate += offset
        factors = extract_windows(observed / estimate, self.atom_steps).dot(self.atoms.T)
        factors /= self.update_denominators
        activations *= factors
        activations *= factors ** (exponent - 1)  # numpy has fast paths for 0.5 and 0
        np.maximum(activations, ACTIVATION_FLOOR, out=activations)
