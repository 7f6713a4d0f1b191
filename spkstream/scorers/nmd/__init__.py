"""Exemplar-based non-negative matrix deconvolution (Saeidi et al.)."""

from collections.abc import Callable
from functools import partial

from spkstream.scorers.nmd.backend import TRAINED_CLASSIFIERS, NmdBackend
from spkstream.scorers.protocol import Backend

BACKENDS: dict[str, Callable[[], Backend]] = {
    name: partial(NmdBackend, name) for name in ("nmd-sum", *TRAINED_CLASSIFIERS)
}
