"""Hypothesis strategies that tests of several packages share."""

from hypothesis import strategies as st

_SCALARS = st.none() | st.booleans() | st.integers(-(2**40), 2**40) | st.floats() | st.text()
JSON_VALUES = st.recursive(
    _SCALARS, lambda items: st.lists(items) | st.dictionaries(st.text(), items), max_leaves=4
)


def corrupt_bytes(content, offsets):
    """Return a strategy for `content` with a byte changed, or truncated, at one of `offsets`."""
    changed = st.builds(
        lambda offset, byte: content[:offset] + bytes([byte]) + content[offset + 1 :],
        offsets,
        st.integers(0, 255),
    )
    return changed | offsets.map(lambda offset: content[:offset])
