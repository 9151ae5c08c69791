"""`LuceneIndexReader` and the vectorizers beside Pyserini's, and fetching from a Lucene index that is not converted."""

import copy
import json
import pickle

import pytest

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, LuceneSearcher, convert_index, vectorizer
from gpusparse_pyserini.index.lucene import Document, LuceneIndexReader
from gpusparse_pyserini.search.lucene import JScoredDoc, LuceneSimilarities
from support.lucene import build_lucene_index, build_text_index, edit_lucene_index, pyserini
from support.texts import random_documents, random_texts

DOCUMENTS = [document for document in random_documents(3, 60) if "solar" in document["contents"]]
DOCIDS = [*(document["id"] for document in DOCUMENTS[:12]), "unknown"]
WORDS = ["solar", "Balking", "Wind's", "naïve", "😀", "unknown"]
VECTORS = [("a", {"x": 3, "é": 70_000}), ("b", {"x": 1, "y": 9})]
needs_pyserini = pytest.mark.pyserini


@pytest.fixture(scope="module")
def lucene(tmp_path_factory):
    flags = "-storePositions", "-storeDocvectors", "-storeRaw", "-storeContents"
    return build_text_index(tmp_path_factory.mktemp("text") / "lucene", DOCUMENTS, *flags)


@pytest.fixture(scope="module")
def theirs(lucene):
    return pyserini("index.lucene").LuceneIndexReader(str(lucene))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSPARSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fetched(reader):
    numbers = [reader.convert_collection_docid_to_internal_docid(docid) for docid in DOCIDS]
    docids = [reader.convert_internal_docid_to_collection_docid(number) for number in (0, 5, len(DOCUMENTS))]
    return reader.stats(), numbers, docids, [reader.doc_contents(docid) for docid in DOCIDS]


def counted(reader):
    postings = [reader.get_postings_list(word, **how) for word in WORDS for how in ({}, {"analyzer": None})]
    return (
        [(term.term, term.df, term.cf) for term in reader.terms()],
        [reader.get_term_counts(word, **how) for word in WORDS for how in ({}, {"analyzer": None})],
        [each and [(posting.docid, posting.tf) for posting in each] for each in postings],
        [reader.get_document_vector(docid) for docid in DOCIDS],
        [reader.compute_bm25_term_weight(docid, word, k1=1.2, b=0.75) for docid in DOCIDS for word in WORDS],
        [reader.compute_query_document_score(docid, query) for docid in DOCIDS for query in random_texts(0, 9)],
        reader.analyze("The City's buses"),
    )


@needs_pyserini
def test_a_lucene_index_reads_as_in_pyserini_and_is_converted_only_for_terms(lucene, theirs, cache):
    ours = LuceneIndexReader(lucene)
    assert fetched(ours) == fetched(theirs)
    assert ours.doc_raw(DOCIDS[0]) == ours.doc_by_field("id", DOCIDS[0]).raw() == theirs.doc_raw(DOCIDS[0])
    assert not cache.exists()
    assert counted(ours) == counted(theirs)
    assert fetched(LuceneIndexReader(lucene)) == fetched(theirs)
    assert repr(ours.get_postings_list("solar")) == repr(theirs.get_postings_list("solar"))
    assert list(map(ours.get_term_positions, DOCIDS)) == list(map(theirs.get_term_positions, DOCIDS))
    for phrase in ("solar solar", "solar of wind", "wind solar unknown"):
        assert ours.get_term_counts(phrase) == theirs.get_term_counts(phrase)
    for name, arguments in [("bm25", (0.8, 0.2)), ("qld", (50,))]:
        in_java = getattr(pyserini("search.lucene").LuceneSimilarities, name)(*arguments)
        for similarity in (in_java, getattr(LuceneSimilarities, name)(*arguments)):
            found = [ours.compute_query_document_score(docid, "solar wind", similarity) for docid in DOCIDS]
            assert found == [theirs.compute_query_document_score(docid, "solar wind", in_java) for docid in DOCIDS]


@needs_pyserini
def test_an_index_of_our_own_reads_the_same_but_for_positions(theirs, tmp_path):
    texts = [{"id": document["id"], "contents": document["contents"]} for document in DOCUMENTS]
    convert_index(texts, tmp_path / "index", bm25=True, store=True)
    ours = LuceneIndexReader(tmp_path / "index")
    assert (fetched(ours), counted(ours)) == (fetched(theirs), counted(theirs))
    first = ours.get_postings_list("solar")[0]
    assert repr(first) == f"(0, {first.tf})"
    for call in (lambda: first.positions, lambda: ours.get_term_positions("a"), lambda: ours.get_term_counts("x y")):
        with pytest.raises(GpuSparseError, match="Positions and phrases need the Lucene index"):
            call()


@needs_pyserini
def test_an_impact_index_reads_as_in_pyserini(tmp_path):
    theirs = pyserini("index.lucene").LuceneIndexReader(str(build_lucene_index(tmp_path / "lucene", VECTORS)))
    convert_index(dict(VECTORS), tmp_path / "index")
    ours = LuceneIndexReader(tmp_path / "index")
    assert ours.stats() == theirs.stats()
    assert [vars(term) for term in ours.terms()] == [vars(term) for term in theirs.terms()]
    assert ours.get_document_vector("a") == VECTORS[0][1]


@needs_pyserini
def test_dumped_and_quantised_weights_are_pyserinis(lucene, theirs, tmp_path):
    def written(reader, name):
        reader.dump_documents_BM25(tmp_path / name, 1.1, 0.3)
        reader.quantize_weights(tmp_path / name, tmp_path / f"{name}-6", 6)
        return [list(map(json.loads, (tmp_path / each).read_text().splitlines())) for each in (name, f"{name}-6")]

    assert written(LuceneIndexReader(lucene), "ours") == written(theirs, "theirs")


@needs_pyserini
@pytest.mark.parametrize("name", ["TfidfVectorizer", "BM25Vectorizer"])
def test_the_vectorizers(lucene, name):
    ours, theirs = (getattr(module, name)(str(lucene), min_df=2) for module in (vectorizer, pyserini("vectorizer")))
    assert ours.term_to_index == theirs.term_to_index
    for method, *arguments in [
        ("get_vectors", DOCIDS),
        ("get_vectors", DOCIDS, None),
        ("get_query_vector", "wind x wind"),
    ]:
        assert (getattr(ours, method)(*arguments) != getattr(theirs, method)(*arguments)).nnz == 0


@needs_pyserini
@pytest.mark.parametrize("kind", [LuceneSearcher, GpuImpactSearcher])
def test_a_searcher_converts_at_its_first_search_and_not_to_fetch(lucene, theirs, cache, kind):
    searcher = pickle.loads(pickle.dumps(kind(lucene, device="cpu")))
    twin = copy.copy(searcher)
    assert isinstance(document := searcher.doc(DOCIDS[1]), Document)
    assert (document.raw(), searcher.num_docs) == (theirs.doc_raw(DOCIDS[1]), len(DOCUMENTS))
    assert "not converted yet" in repr(searcher)
    assert not cache.exists()

    assert isinstance(hit := searcher.search("wind")[0], JScoredDoc)
    assert (hit.raw, hit.contents) == (theirs.doc_raw(hit.docid), theirs.doc_contents(hit.docid))
    assert repr(twin).endswith(f"{len(DOCUMENTS)} documents, on cpu>")
    twin.close()
    with pytest.raises(GpuSparseError, match="closed"):
        searcher.search("wind")


@needs_pyserini
def test_a_lucene_index_that_changes_before_its_conversion_is_not_mixed_up(tmp_path, cache):
    lucene = build_lucene_index(tmp_path / "lucene", VECTORS)
    searcher, reader = GpuImpactSearcher(lucene), LuceneIndexReader(lucene)
    edit_lucene_index(lucene, delete=["a"])
    for call in (lambda: searcher.search("y"), lambda: reader.get_term_counts("y")):
        with pytest.raises(GpuSparseError, match="has changed since it was opened"):
            call()


def test_a_hits_text_is_the_stored_one_until_a_script_sets_another():
    searcher = GpuImpactSearcher.from_vectors([{"id": "a", "contents": "text", "vector": {"x": 1}}], store=True)
    [hit] = searcher.search("x")
    assert (hit.contents, json.loads(hit.raw)["id"]) == ("text", "a")
    hit.contents = "another"
    assert pickle.loads(pickle.dumps(hit)).contents == hit.contents == "another"
    assert searcher.search("x")[0].contents == "text"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": "a", "vector": {"x": 1}}\n{"id": "b", "vector": {"x": "1"}}', "line 2: there is no `vector`"),
        ('{"id": "a", "vector": {"x": 1}}\n{"id": "b", "vec', "line 2: "),
        ('{"id": "a", "vector": {"x": 1}}', "no two different weights"),
    ],
)
def test_quantising_a_bad_file_names_its_fault_and_keeps_the_output(toy_index, tmp_path, text, message):
    (tmp_path / "in").write_text(text)
    (tmp_path / "out").write_text("kept")
    with pytest.raises(GpuSparseError, match=message):
        LuceneIndexReader(toy_index).quantize_weights(tmp_path / "in", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "kept"
