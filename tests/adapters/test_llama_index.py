"""The retriever, with the real LlamaIndex."""

import asyncio

import pytest

from gpusparse_pyserini import GpuSparseError, LuceneSearcher, convert_index, update_index

pytest.importorskip("llama_index.core")
from llama_index.core import Document, QueryBundle
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import IndexNode, NodeRelationship, RelatedNodeInfo, TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.core.vector_stores.utils import build_metadata_filter_fn

from gpusparse_pyserini.llama_index import GpuNodeRetriever

pytestmark = pytest.mark.slow

SOURCE = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id="report")}
NODES = [
    TextNode(id_="a", text="Solar power, more power.", metadata={"year": 2019, "tags": ["sun"]}, relationships=SOURCE),
    TextNode(id_="b", text="Wind power.", metadata={"year": 2021, "tags": ["sea", "air"], "tenant": "acme"}),
    Document(id_="c", text="Tidal power.", metadata={"year": 2022, "tags": ["sea"], "tenant": "bolt", "node": "n1"}),
]


def ids(found):
    return sorted(each.node_id for each in found)


def where(key, operator, value):
    return MetadataFilter(key=key, operator=operator, value=value)


@pytest.fixture(scope="module")
def searcher():
    return GpuNodeRetriever.from_nodes(iter(NODES), device="cpu").searcher


def test_nodes_come_back_as_they_went_in_with_the_searchers_scores(searcher):
    retriever, nodes = GpuNodeRetriever(searcher, similarity_top_k=3), {node.node_id: node for node in NODES}
    expected = [(nodes[hit.docid], hit.score) for hit in searcher.search("power")]
    batch = retriever.retrieve_batch(["power", QueryBundle("power"), "coal"])
    for found in [retriever.retrieve("power"), asyncio.run(retriever.aretrieve("power")), *batch[:2]]:
        assert [(each.node, each.score) for each in found] == expected
    assert (len(expected), batch[2], ids(retriever.retrieve("acme"))) == (3, [], ["b"])


def test_a_query_engine_gives_the_text_to_its_model(searcher):
    response = RetrieverQueryEngine.from_args(GpuNodeRetriever(searcher), llm=MockLLM()).query("tidal")
    assert ("Tidal power." in str(response), ids(response.source_nodes)) == (True, ["c"])


@pytest.mark.parametrize("condition", ["and", "or"])
def test_filters_mean_what_they_do_in_llama_index(searcher, condition):
    conditions = [where("year", operator, 2021) for operator in ("==", "!=", ">", ">=", "<", "<=")]
    conditions += [where("tenant", "in", ["acme"]), where("tenant", "nin", ["acme"]), where("tenant", "!=", "bolt")]
    conditions += [where("tags", "contains", "sea"), *(where("tags", each, ["sea", "air"]) for each in ("any", "all"))]
    metadata = {node.node_id: node.metadata for node in NODES}
    for pair in ([first, second] for first in conditions for second in conditions):
        filters = MetadataFilters(filters=pair, condition=condition)
        found = GpuNodeRetriever(searcher, similarity_top_k=3, filters=filters).retrieve_batch(["power"])[0]
        assert ids(found) == list(filter(build_metadata_filter_fn(metadata.get, filters), metadata)), filters


def test_nested_filters_and_our_own_syntax(searcher):
    inner = MetadataFilters(filters=[where("year", "==", 2019), where("tenant", "==", "bolt")], condition="or")
    for filters in [MetadataFilters(filters=[inner, where("tags", "contains", "sea")]), {"tenant": "bolt"}]:
        assert ids(GpuNodeRetriever(searcher, filters=filters).retrieve("power")) == ["c"]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        (MetadataFilters(filters=[]), "one or more"),
        (MetadataFilters(filters=[where("year", "==", 2019)], condition="not"), "NOT is not supported"),
        (MetadataFilters(filters=[where("tenant", "text_match", "ac")]), "text_match is not supported"),
        (MetadataFilters(filters=[where("tenat", "!=", "acme")]), "No document has the field"),
    ],
)
def test_a_filter_that_cannot_be_honoured_is_an_error(searcher, filters, message):
    with pytest.raises(GpuSparseError, match=message):
        GpuNodeRetriever(searcher, filters=filters).retrieve("power")


def test_an_update_replaces_the_nodes_of_a_document(tmp_path):
    retriever = GpuNodeRetriever.from_nodes(NODES, tmp_path, objects=[IndexNode(index_id="other", obj=NODES[1])])
    link = IndexNode(id_="link", text="Solar cells", index_id="other", relationships=SOURCE, embedding=[0.5])
    update_index(tmp_path, delete_where={"ref_doc_id": "report"}, add=[link])
    retriever.searcher.refresh()
    assert ids(retriever.retrieve("solar")) == ["b"]


def test_an_index_of_plain_records(tmp_path):
    convert_index([{"id": "d1", "contents": "Solar power", "year": 2020}], tmp_path, bm25=True, store=True)
    [found] = GpuNodeRetriever(tmp_path).retrieve("solar")
    assert found.node == TextNode(id_="d1", text="Solar power", metadata={"year": 2020})
    assert found.score == LuceneSearcher(tmp_path).search("solar")[0].score
