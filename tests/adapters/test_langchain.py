"""The retriever, with the real LangChain."""

import asyncio
import pickle

import pytest

from gpusparse_pyserini import DocFilter, GpuSparseError, LuceneSearcher, convert_index, update_index
from support.lucene import build_text_index
from support.models import save_small_masked_model, texts

pytest.importorskip("langchain_core")
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.runnables import ConfigurableField

from gpusparse_pyserini.langchain import GpuRetriever

DOCUMENTS = [
    Document("Solar power, and more power.", id="a", metadata={"tenant": "acme", "year": 2019, "page": {"n": 1}}),
    Document("Wind turbines make power.", id="b", metadata={"tenant": "acme", "year": 2021, "text": "inner"}),
    Document("The tides drive turbines for 潮 power.", id="c", metadata={"tenant": "bolt", "year": 2022, "id": 7}),
]
A, B, C = DOCUMENTS


class Events(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_retriever_end(self, documents, **_):
        self.seen.append(documents)

    def on_retriever_error(self, error, **_):
        self.seen.append(type(error).__name__)


@pytest.fixture
def retriever():
    return GpuRetriever.from_documents(iter(DOCUMENTS), device="cpu")


def test_documents_come_back_as_they_went_in(retriever):
    assert retriever.invoke("power") == asyncio.run(retriever.ainvoke("power")) == DOCUMENTS
    assert retriever.invoke("power", k=1, filter={"year": {"$gt": 2020}}, verbose=False) == [B]
    assert asyncio.run(retriever.ainvoke("power", filter={"tenant": "bolt"})) == [C]
    assert (retriever | (lambda found: [each.id for each in found])).batch(["solar", "coal"]) == [["a"], []]
    assert pickle.loads(pickle.dumps(retriever)).invoke("tide") == [C]
    configurable = retriever.configurable_fields(filter=ConfigurableField("filter"))
    assert configurable.invoke("power", {"configurable": {"filter": {"year": 2021}}}) == [B]


def test_a_batch_reaches_the_engine_whole_and_each_query_has_its_callbacks(retriever):
    engine, sizes, events = retriever.searcher._pipeline.engine, [], Events()
    search = engine.search
    engine.search = lambda queries, k: sizes.append(len(queries)) or search(queries, k)
    filters = [{"tenant": "bolt"}, None, None] * 20
    found = retriever.batch(["power", "turbine", "coal"] * 20, {"callbacks": [events]}, filter=filters)
    assert found == events.seen == [[C], [B, C], []] * 20
    assert asyncio.run(retriever.abatch(["power", "turbine"], k=1, filter={"tenant": "acme"})) == [[A], [B]]
    assert sizes == [60, 2]
    assert retriever.batch([]) == []


def test_a_bad_query_in_a_batch_can_fail_alone(retriever):
    events, filters = Events(), [{"tenat": "bolt"}, {"tenant": "bolt"}]
    error, found = retriever.batch(["power"] * 2, {"callbacks": [events]}, return_exceptions=True, filter=filters)
    assert (isinstance(error, GpuSparseError), found, events.seen) == (True, [C], ["InputError", [C]])
    with pytest.raises(GpuSparseError, match="'tenat'"):
        retriever.batch(["power"] * 2, filter=filters)


def test_a_filter_is_never_dropped(retriever):
    acme = GpuRetriever(retriever.searcher, filter={"tenant": "acme"})
    assert (acme.invoke("turbine"), acme.invoke("turbine", filter={"tenant": "bolt"})) == ([B], [])
    for mistake in [
        lambda: GpuRetriever(retriever.searcher, where={"tenant": "acme"}),
        lambda: GpuRetriever(retriever.searcher, filter={}),
        lambda: retriever.invoke("power", where={"tenant": "acme"}),
        lambda: retriever.invoke("power", filter={}),
        lambda: retriever.invoke("power", filter=DocFilter(allow=["a"])),
        lambda: retriever.batch(["power"], where={"tenant": "acme"}),
        lambda: retriever.batch(["power"], filter=[]),
    ]:
        with pytest.raises((ValueError, TypeError), match="where|filter"):
            mistake()


def test_texts_with_a_path_make_an_index_that_can_be_updated(tmp_path):
    metadatas = [{"doc_id": "one parent"}] * 2
    retriever = GpuRetriever.from_texts(["solar", "wind"], metadatas, path=tmp_path, score_key="score")
    [hit] = LuceneSearcher(tmp_path).search("wind")
    assert retriever.invoke("wind") == [Document("wind", id="1", metadata=metadatas[0] | {"score": hit.score})]
    update_index(tmp_path, delete_where=metadatas[0], add=[B])
    retriever.searcher.refresh()
    assert [each.id for each in retriever.invoke("solar wind")] == ["b"]


def test_an_index_of_plain_records(tmp_path):
    records = [{"_id": "d1", "title": "Sun", "text": "Solar power", "metadata": {"year": 2020}}]
    convert_index(records, tmp_path / "stored", bm25=True, store=True)
    expected = Document("Sun\nSolar power", id="d1", metadata={"_id": "d1", "title": "Sun", "year": 2020})
    assert GpuRetriever(tmp_path / "stored").invoke("sun") == [expected]
    convert_index(records, tmp_path / "bare", bm25=True)
    with pytest.raises(GpuSparseError, match="Convert it with --store"):
        GpuRetriever(tmp_path / "bare").invoke("sun")


@pytest.mark.slow
def test_a_model_encodes_documents_and_queries(tmp_path):
    model, passages = f"splade:{save_small_masked_model(tmp_path / 'model')}", texts(0, 12)
    retriever = GpuRetriever.from_texts(passages, path=tmp_path / "index", encoder=model, device="cpu")
    hits = retriever.searcher.search(passages[0], 4)
    assert [each.page_content for each in retriever.invoke(passages[0])] == [passages[int(hit.docid)] for hit in hits]
    assert (len(hits), type(retriever.searcher).__name__) == (4, "GpuImpactSearcher")


@pytest.mark.pyserini
def test_metadata_has_the_value_that_a_filter_compares(tmp_path):
    records = [{"id": "a", "contents": "solar power", "year": 2020}]
    lucene = build_text_index(tmp_path / "lucene", records, "-storeRaw", "-storeContents", "-fields", "year")
    convert_index(lucene, tmp_path / "index", store=True)
    retriever = GpuRetriever(tmp_path / "index")
    [found] = retriever.invoke("power")
    assert retriever.invoke("power", filter=found.metadata) == [found]
