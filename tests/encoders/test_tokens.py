"""The counting of repeated tokens."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from gpusparse_pyserini import GpuImpactSearcher


@given(
    runs=st.lists(st.tuples(st.text("ab é\t\u2028😀", max_size=4), st.sampled_from([1, 2, 63, 700, 2500])), max_size=6)
)
def test_counting_runs_of_tokens_equals_splitting(toy_index, runs):
    text = " ".join(" ".join([token] * repeats) for token, repeats in runs)
    assert list(GpuImpactSearcher(toy_index, device="cpu").encode(text).items()) == list(Counter(text.split()).items())
