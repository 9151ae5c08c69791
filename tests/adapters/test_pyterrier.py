"""The PyTerrier transformer. Nothing here starts Terrier's Java or fetches a data set."""

import csv
import importlib
from collections import Counter

import pytest

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, convert_index
from support import reference
from support.commands import run_python
from support.engines import in_small_steps
from support.indexes import random_collection, random_queries, write_index
from support.texts import by_brute_force, random_documents, write_text_index

pt = pytest.importorskip("pyterrier")
pd = pytest.importorskip("pandas")
module = importlib.import_module("gpusparse_pyserini.pyterrier")
GpuImpactRetriever = module.GpuImpactRetriever


def rows(frame, *columns):
    return list(frame[list(columns)].itertuples(index=False, name=None))


@pytest.mark.slow
def test_an_experiment_on_nfcorpus_gives_the_published_ndcg(shared_data, tmp_path):
    convert_index(shared_data / "nfcorpus/vectors.splade-v3.jsonl.gz", tmp_path / "index")
    retriever = GpuImpactRetriever(tmp_path / "index")
    topics = pd.read_table(
        shared_data / "nfcorpus/topics.splade-v3.tsv.gz", names=["qid", "query"], quoting=csv.QUOTE_NONE
    )
    qrels = pt.io.read_qrels(str(shared_data / "nfcorpus/qrels.txt"))
    encoder = pt.apply.query_toks(lambda row: {term: n / 128 for term, n in Counter(row["query"].split()).items()})
    systems = [retriever, encoder >> retriever % 10]
    table = pt.Experiment(systems, topics, qrels, [pt.measures.nDCG @ 10], round=4, validate="error")
    assert table["nDCG@10"].tolist() == [0.3624, 0.3624]


def test_bm25_on_analysed_terms_and_fields_with_a_fused_cutoff(tmp_path):
    index, fields = write_text_index(tmp_path / "index", random_documents(0, 100)), {"contents": 1, "title": 0.5}
    queries = [{"solar": 1, "balk": 2}, {"of": 0.5}]
    retriever = (module.GpuLuceneRetriever(index, fields=fields) % 4).compile()
    assert repr(retriever) == f"GpuLuceneRetriever({str(index)!r}, num_results=4)"
    results = retriever(pd.DataFrame({"qid": ["a", "b"], "query_toks": queries}))
    expected = by_brute_force(index, queries, 4, fields=fields)
    assert rows(results, "docno", "score") == [hit[:2] for hits in expected for hit in hits]


def test_float_weights_score_as_brute_force_does_in_steps_of_any_size(tmp_path):
    collection, queries = random_collection(0, 100), random_queries(0, 10, weights=[0.25, 1.1, 7])
    retriever = GpuImpactRetriever(write_index(tmp_path / "index", collection), num_results=20)
    in_small_steps(retriever.searcher, hits=60)
    results = retriever(pd.DataFrame({"qid": range(10), "query_toks": queries}, index=[5] * 10))
    assert rows(results, "qid", "docno", "score", "rank") == [
        (str(qid), docid, score, rank)
        for qid, query in enumerate(queries)
        for rank, (docid, score, _) in enumerate(reference.search(collection, query, 20))
    ]
    assert results.index.tolist() == list(range(len(results)))


def test_other_columns_are_kept_and_a_query_without_hits_has_no_rows(toy_index):
    topics = pd.DataFrame({"qid": ["1", "2", "3"], "query": ["", "z z", "unknown"], "note": ["a", "b", "c"]})
    assert GpuImpactRetriever(toy_index)(topics).to_dict("records") == [
        {"qid": "2", "query": "z z", "note": "b", "docno": "é", "score": 600, "rank": 0}
    ]
    assert list(topics) == ["qid", "query", "note"]


def test_query_goes_through_the_encoder_and_query_toks_wins_over_it(toy_index):
    class Encoder:
        def encode(self, text):
            return {text.lower(): 1}

    retriever = GpuImpactRetriever(GpuImpactSearcher(toy_index, Encoder()), num_results=1)
    assert rows(retriever.search("Y"), "docno", "score") == [("b", 7)]
    assert retriever([{"qid": "1", "query": "Y", "query_toks": {"z": 2}}])[0]["score"] == 600


@pytest.mark.parametrize("column", ["query", "query_toks"])
def test_an_empty_frame_and_inspection(toy_index, column):
    retriever, columns = GpuImpactRetriever(toy_index), ["qid", column, "docno", "score", "rank"]
    results = retriever(pd.DataFrame(columns=["qid", column]))
    assert (list(results), len(results)) == (columns, 0)
    assert ["qid", column] in pt.inspect.transformer_inputs(retriever)
    assert pt.inspect.transformer_outputs(retriever, ["qid", column]) == columns
    assert pt.inspect.transformer_apply_attributes(retriever, num_results=3).num_results == 3


@pytest.mark.parametrize("columns", [["qid"], ["query"], ["qid", "query", "docno"]])
def test_a_frame_that_is_not_of_queries_is_refused(toy_index, columns):
    with pytest.raises(pt.validate.InputValidationError):
        GpuImpactRetriever(toy_index)(pd.DataFrame(columns=columns))


def test_a_compiled_cutoff_lowers_the_depth_and_shares_the_searcher(toy_index):
    retriever = GpuImpactRetriever(toy_index, num_results=3)
    fused = (retriever % 2).compile()
    assert (fused.num_results, fused.searcher, retriever.num_results) == (2, retriever.searcher, 3)
    assert fused.search("x y").equals((retriever % 2).search("x y"))
    assert len((retriever % 4).compile().search("x y")) == 3


@pytest.mark.parametrize("method", ["set_rm3", "set_rocchio"])
def test_compiling_a_cutoff_does_not_change_what_feedback_finds(tmp_path, method):
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", random_collection(0, 200, terms=60)))
    getattr(searcher, method)()
    pipeline = GpuImpactRetriever(searcher) % 2
    assert pipeline.compile().search("t1 t2").equals(pipeline.search("t1 t2"))
    assert not GpuImpactRetriever(searcher, num_results=2).search("t1 t2").equals(pipeline.search("t1 t2"))


def test_verbose_shows_progress(toy_index, capsys):
    for verbose in (False, True):
        GpuImpactRetriever(toy_index, verbose=verbose).search("x")
        assert ("1/1" in capsys.readouterr().err) == verbose


def test_bad_arguments_are_refused(toy_index):
    with pytest.raises(GpuSparseError, match="num_results must be"):
        GpuImpactRetriever(toy_index, num_results=0)
    with pytest.raises(GpuSparseError, match="the path of an index, not NoneType"):
        GpuImpactRetriever(None)


@pytest.mark.slow
def test_it_needs_no_java(toy_index):
    script = f"""
import sys
sys.modules["jnius"] = sys.modules["pyserini"] = None
from gpusparse_pyserini.pyterrier import GpuImpactRetriever
print(GpuImpactRetriever({str(toy_index)!r}).search("y").docno.tolist())
"""
    assert run_python("-c", script).stdout == "['b', '10', '9']\n"


def test_without_pyterrier_the_import_says_what_to_install():
    done = run_python("-c", "import sys; sys.modules['pyterrier'] = None; import gpusparse_pyserini.pyterrier")
    assert "pip install pyterrier" in done.stderr
