"""What a hand-edited JSON file may hold in any place."""

from hypothesis import strategies as st

NUMBERS = st.floats(-9, 9) | st.floats() | st.integers() | st.sampled_from([1e308, 5e-324])
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=5,
)
