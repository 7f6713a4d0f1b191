"""Incremental factorisation over a sliding window."""

from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.scorers.nmd.deconvolution import (
    ACTIVATION_FLOOR,
    Dictionary,
    extract_windows,
    synthesise_spectrogram,
)
from spkstream.scorers.nmd.settings import NmdSettings


class SplitDictionary(NamedTuple):
    """Its atoms are those of `speech`, which all rooms share, and then those of `noise`."""

    speech: Dictionary
    noise: Dictionary

    def select_atoms(self, indices: np.ndarray) -> Dictionary:
        """`indices` are in increasing order."""
        speech, noise = self
        split = indices.searchsorted(len(speech.atoms))
        first, second = indices[:split], indices[split:] - len(speech.atoms)
        return Dictionary(
            np.concatenate([speech.atoms.take(first, axis=0), noise.atoms.take(second, axis=0)]),
            speech.atom_steps,
            np.concatenate([speech.update_denominators[first], noise.update_denominators[second]]),
        )

    def join_atoms(self) -> Dictionary:
        return self.select_atoms(np.arange(len(self.speech.atoms) + len(self.noise.atoms)))


def build_dictionary(
    speech_atoms: FloatArray, noise_atoms: FloatArray, settings: NmdSettings
) -> SplitDictionary:
    """From two (atoms, atom_steps * bands) arrays, with the L1 penalty on the first only."""
    ones = np.ones(speech_atoms.shape[1], np.float32)
    penalty = settings.sparsity * len(ones) ** 0.5
    return SplitDictionary(
        Dictionary(speech_atoms, settings.atom_steps, speech_atoms @ ones + penalty),
        Dictionary(noise_atoms, settings.atom_steps, noise_atoms @ ones),
    )


def compress_activations(
    activations: FloatArray, speech_atom_count: int, settings: NmdSettings
) -> FloatArray:
    """Return (columns, speech_atom_count): what each column adds to an s-vector."""
    totals = activations.sum(axis=1, keepdims=True)
    return activations[:, :speech_atom_count] * totals ** (settings.level_exponent - 1)


class WindowUpdate(NamedTuple):
    activations: FloatArray
    """(columns, atoms): every column that the update changed, oldest first."""
    retired_count: int
    """This many leading columns are final. The next update starts with the others."""


class SlidingFactoriser:
    """Factorises a contiguous spectrogram one block at a time.

    A column keeps its activations for `settings.window_blocks` blocks, and each block refines them
    together with the new columns. After a column retires, its contribution stays in the estimate
    as a constant.
    """

    def __init__(self, dictionary: SplitDictionary, settings: NmdSettings) -> None:
        self._dictionary, self._settings = dictionary, settings
        self._joined = dictionary.join_atoms() if settings.dense_update_count else None
        atom_count = len(dictionary.speech.atoms) + len(dictionary.noise.atoms)
        self._observed = np.zeros((0, settings.band_count), np.float32)
        self._retired_tail = np.zeros((0, settings.band_count), np.float32)
        self._activations = np.zeros((0, atom_count), np.float32)
        self._scale = np.float32(0)

    def push_steps(self, steps: FloatArray) -> WindowUpdate:
        """Append (steps, bands) positive magnitudes to the window, and update its columns."""
        settings, dictionary = self._settings, self._dictionary
        self._scale = self._scale or steps.mean()  # makes ACTIVATION_FLOOR independent of the level
        self._observed = observed = np.concatenate([self._observed, steps / self._scale])
        new_windows = extract_windows(observed[len(self._activations) :], settings.atom_steps)
        if not len(new_windows):
            return WindowUpdate(self._activations * self._scale, 0)
        activations = np.concatenate([self._activations, self._initialise_columns(new_windows)])
        offset = np.full(observed.shape, ACTIVATION_FLOOR)
        offset[: len(self._retired_tail)] += self._retired_tail
        if dense := self._joined:
            for _ in range(settings.dense_update_count):
                dense.update_activations(activations, observed, offset, settings.update_exponent)

        indices = self._select_active_atoms(activations)
        subset, active = dictionary.select_atoms(indices), activations.take(indices, axis=1)
        for _ in range(settings.update_count):
            subset.update_activations(active, observed, offset, settings.update_exponent)
        activations.fill(ACTIVATION_FLOOR)
        activations[:, indices] = active

        retired_count = max(0, len(active) - (settings.window_blocks - 1) * settings.block_steps)
        if retired_count:
            estimate = synthesise_spectrogram(
                active[:retired_count], subset.atoms, settings.atom_steps
            )
            self._retired_tail = estimate[retired_count:] + offset[retired_count : len(estimate)]
        self._activations, self._observed = activations[retired_count:], observed[retired_count:]
        return WindowUpdate(activations * self._scale, retired_count)

    def _select_active_atoms(self, activations: FloatArray) -> np.ndarray:
        """Return the indices of the atoms with the largest fraction of any one column."""
        fractions = np.maximum.reduce(activations / np.add.reduce(activations, 1, keepdims=True))
        inactive_count = max(0, len(fractions) - self._settings.active_atom_count)
        return np.sort(fractions.argpartition(inactive_count)[inactive_count:])

    def _initialise_columns(self, windows: FloatArray) -> FloatArray:
        """Return (columns, atoms). From a flat start, sparsity would take dozens of updates.

        Speech and noise atoms each get half of a column, divided by a softmax of their cosines.
        """
        settings, parts = self._settings, []
        norms = np.sqrt(np.vecdot(windows, windows))[:, None]
        scaled = windows * (settings.softmax_scale / norms)
        for group in self._dictionary:
            # For so few columns, matrix-vector products take half the time of a matrix product.
            odds = np.exp(np.matvec(group.atoms, scaled))
            parts.append(odds / np.add.reduce(odds, axis=1, keepdims=True))
        columns = 0.5 * np.concatenate(parts, axis=1)
        if len(self._activations):
            previous = self._activations[-1]
            columns *= 1 - settings.warm_start_weight
            columns += previous * (settings.warm_start_weight / previous.sum())
        columns *= norms / settings.atom_steps
        return columns


def factorise_spectrogram(
    observed: FloatArray, dictionary: SplitDictionary, settings: NmdSettings
) -> FloatArray:
    """Return the (columns, atoms) activations that a stream finds for (steps, bands) `observed`."""
    factoriser = SlidingFactoriser(dictionary, settings)
    retired = []
    for start in range(0, max(1, len(observed)), settings.block_steps):
        activations, count = factoriser.push_steps(observed[start : start + settings.block_steps])
        retired.append(activations[:count])
    return np.concatenate([*retired, activations[count:]])
