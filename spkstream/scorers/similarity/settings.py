"""The dimensions and hyperparameters of the similarity method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SimilaritySettings:
    edges_hz: tuple[float, float] = (60.0, 7600.0)
    """The lower and upper limit of the mel filterbank."""
    model_frames: int | None = 256
    """A longer enrolment is clustered to this many. None keeps every frame, as the paper does."""
    use_background: bool = True
    """Score relative to the shipped codebook. Without it a score only ranks the speakers."""
    frame_stride: int = 1
    """Score one test frame in this many."""
    log_base: float = 1.0
    """The natural logarithm of the paper's H. On the background speakers, subband selection is
    slightly better below 1, and multicondition models slightly better above it."""
    epsilon: float = 1e-6
    """The paper's epsilon. Every other term of its denominator is far larger."""
    candidate_count: int = 8
    """The number of model frames of each speaker for which subsets are searched."""
    denominator_sample_count: int = 1024
    """The number of model frames from which the denominator of equations 6 and 8 is estimated.
    It dominates the cost; with fewer, results agree less often with the exact equation."""


DEFAULT_SETTINGS = SimilaritySettings()
