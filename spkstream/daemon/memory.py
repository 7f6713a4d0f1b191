"""Returns freed memory to the system. Only glibc needs these calls."""

import ctypes

M_ARENA_MAX = -8  # from malloc.h


def limit_malloc_arenas() -> None:
    """Call before any thread starts: each would get an arena whose top is never trimmed."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Release the free heap pages that glibc retains after a burst of allocations."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
