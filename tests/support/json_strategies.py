"""Hypothesis strategies for untrusted JSON."""

from hypothesis import strategies as st

SHORT_TEXT = st.text(min_size=1, max_size=12)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | SHORT_TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(SHORT_TEXT, inner, max_size=2),
    max_leaves=4,
)


def build_json_objects(keys):
    """Returns a strategy for objects that have some of `keys`, with any values."""
    return st.dictionaries(st.sampled_from(sorted(keys)), JSON_VALUES)
