"""The compiled loops work on Python 3.11, whichever Python built them. .ci/check-wheel runs this on a build by 3.12."""

import gc
import sys

import pytest

from gpusparse_pyserini import GpuImpactSearcher
from support.indexes import ENERGY, write_index

QUERIES = 1000


@pytest.mark.parametrize("constant", [None, True, False, NotImplemented])
def test_searching_takes_no_reference_from_a_constant(tmp_path, constant):
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", ENERGY), device="cpu")
    topics = {str(qid): {"solar": 1, "wind": qid} for qid in range(QUERIES)}

    def references_after_searching():
        searcher.retrieve(topics).save(tmp_path / "run")
        searcher.batch_search(list(topics.values()), list(topics))
        gc.collect()
        return sys.getrefcount(constant)

    before = references_after_searching()
    assert before - references_after_searching() < QUERIES / 2  # the interpreter's own use varies a little
