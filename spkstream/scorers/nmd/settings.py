"""The dimensions and hyperparameters of the factorisation."""

from dataclasses import dataclass

from spkstream.audio.framing import BLOCK_FRAMES


@dataclass(frozen=True)
class NmdSettings:
    """The defaults were chosen on background and training speakers, for a small CPU budget."""

    band_count: int = 64
    step_frames: int = 5
    """Frames summed into one step of the spectrogram. It divides `BLOCK_FRAMES`."""
    atom_steps: int = 2
    speaker_atom_count: int = 128
    use_background: bool = True
    """Add the shipped background atoms, which have the default shape, and score relative to them.
    Without them a score only ranks the enrolled speakers."""
    noise_atom_count: int = 24
    sparsity: float = 0.15
    """The L1 weight of a speech atom, relative to the sum of a flat atom. Noise atoms have none:
    it would penalise narrowband atoms most, and speech atoms would then model a hum."""
    softmax_scale: float = 15.0
    """A new column starts from a softmax of this times its window's cosines with the atoms."""
    warm_start_weight: float = 0.25
    """The fraction of a new column's initial value that comes from the previous column."""
    window_blocks: int = 3
    """The length of the sliding window: a column is updated during this many blocks."""
    dense_update_count: int = 0
    """Updates of all atoms in each block."""
    active_atom_count: int = 128
    update_count: int = 3
    """Updates of only the `active_atom_count` most active atoms in each block, after those."""
    update_exponent: float = 1.5
    """The power of the multiplicative factor. 1 is the plain rule; over 1 needs fewer updates."""
    level_exponent: float = 0.5
    """A column's weight in the s-vector is its total activation to this power. The paper's is 1."""
    reverberate: bool = True
    """Reverberate the enrolment's band powers before atoms are extracted."""

    @property
    def atom_frames(self) -> int:
        return self.atom_steps * self.step_frames

    @property
    def block_steps(self) -> int:
        return BLOCK_FRAMES // self.step_frames


DEFAULT_NMD_SETTINGS = NmdSettings()
PAPER_SETTINGS = NmdSettings(
    band_count=40,
    atom_steps=5,
    speaker_atom_count=250,
    use_background=False,
    noise_atom_count=250,
    warm_start_weight=0.0,
    dense_update_count=2,
    active_atom_count=600,
    update_count=12,
    update_exponent=1.0,
    reverberate=False,
)
"""The paper's dictionary, for a closed set: 8,750 atoms of 250 ms for 34 speakers."""
