"""The compiled run writer, against Python's own formatting and plain loops."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusparse_pyserini import GpuSparseError, SearchArrays
from gpusparse_pyserini._formats.runs.shaping import Shaping
from gpusparse_pyserini._formats.runs.writer import RunWriter
from gpusparse_pyserini._index.strings import StringTable
from gpusparse_pyserini._util.arrays import starts_of

IDS = st.text("a7é😀", min_size=1, max_size=2)
SCORES = st.floats(-1, 2.0**50, width=32) | st.sampled_from([-0.0, 2.0**-7, 2.0**-21, 1 - 2.0**-24, 3 - 2.0**-20])


def written(run, run_format="trec", shaping=None):
    """`run` has a list of (docid, score) under each qid."""
    hits = [hit for query_hits in run.values() for hit in query_hits]
    arrays = SearchArrays(
        starts_of([len(query_hits) for query_hits in run.values()]),
        np.arange(len(hits), dtype=np.int32),
        np.array([score for _, score in hits], np.float32),
        StringTable.of(docid for docid, _ in hits),
    )
    file = io.BytesIO()
    RunWriter(file.write, run_format, "tag", shaping or Shaping()).write(list(run), arrays)
    return file.getvalue().decode()


def formatted(run, template="{} Q0 {} {} {:.6f} tag\n"):
    return "".join(
        template.format(qid, docid.strip(), rank, score)
        for qid, hits in run.items()
        for rank, (docid, score) in enumerate(hits, 1)
    )


@given(st.dictionaries(IDS, st.lists(st.tuples(IDS | IDS.map(" {}\u2003".format), SCORES), max_size=12)))
def test_lines_are_what_python_formats(run):
    assert written(run) == formatted(run)
    assert written(run, "msmarco") == formatted(run, "{}\t{}\t{}\n")


def test_a_run_that_several_threads_format_keeps_its_order():
    scores = np.random.default_rng(1).integers(0, 0x4F000000, (70, 1100), np.int32).view(np.float32).tolist()
    run = {str(qid): [(str(doc), score) for doc, score in enumerate(row)] for qid, row in enumerate(scores)}
    assert written(run) == formatted(run)
    without_queries = {qid: [hit for hit in hits if hit[0] != qid] for qid, hits in run.items()}
    assert written(run, shaping=Shaping(remove_query=True)) == formatted(without_queries)


def shaped(qid, hits, shaping):
    kept, passages, documents = [], set(), set()
    for docid, score in hits:
        is_repeat = shaping.remove_duplicates and docid in passages
        passages.add(docid)
        if is_repeat or (shaping.remove_query and docid == qid) or docid in shaping.excluded.get(qid, ()):
            continue
        if shaping.passage_delimiter is not None:
            docid = docid.split(shaping.passage_delimiter)[0] if shaping.passage_delimiter else docid
            if docid in documents or len(documents) == shaping.passage_hits:
                continue
            documents.add(docid)
        kept.append((docid, score))
    return kept


@given(
    st.dictionaries(IDS, st.lists(st.tuples(IDS | st.text("#é", max_size=4).map("a{}".format), SCORES), max_size=30)),
    st.builds(
        Shaping,
        st.booleans(),
        st.booleans(),
        st.dictionaries(IDS, st.lists(IDS)),
        st.sampled_from([None, "", "#", "#é"]),
        st.integers(1, 9),
    ),
)
def test_shaping_equals_a_plain_loop(run, shaping):
    assert written(run, shaping=shaping) == formatted({qid: shaped(qid, hits, shaping) for qid, hits in run.items()})


@pytest.mark.parametrize(("docid", "run_format"), [("d 2", "trec"), (" ", "trec"), ("#1", "trec"), ("a\tb", "msmarco")])
def test_an_id_that_would_break_its_line_is_refused(docid, run_format):
    with pytest.raises(GpuSparseError, match="would break the columns"):
        written({"1": [("fine", 2), (docid, 1)]}, run_format, Shaping(passage_delimiter="#"))
