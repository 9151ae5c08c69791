"""A retriever for LlamaIndex. It needs the `llama-index` extra."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from ._pyserini.adapting import Passage, find_passages, index_documents, open_searcher
from ._search.filters import DocFilter
from ._util.arguments import checked_positive
from ._util.errors import InputError, needing_extra

with needing_extra("llama-index", "llama-index-core"):
    from llama_index.core.base.base_retriever import BaseRetriever
    from llama_index.core.schema import BaseNode, NodeWithScore, QueryBundle, TextNode
    from llama_index.core.storage.docstore.utils import json_to_doc
    from llama_index.core.vector_stores import MetadataFilter, MetadataFilters

__all__ = ["GpuNodeRetriever"]

_OPERATORS = {"==": "$eq", "!=": "$ne", ">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte", "in": "$in", "nin": "$nin"}
_OPERATORS["any"] = "$in"


class GpuNodeRetriever(BaseRetriever):
    """Finds stored nodes, with their metadata and relationships.

    Args:
        searcher: A searcher, or the path of an index with stored documents.
        similarity_top_k: The most nodes for each query.
        filters: LlamaIndex's `MetadataFilters`, or conditions as `DocFilter` takes them for `where`.
        options: Keywords of LlamaIndex's `BaseRetriever`, such as `callback_manager`.
    """

    def __init__(
        self,
        searcher: Any,
        *,
        similarity_top_k: int = 2,
        filters: MetadataFilters | Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.similarity_top_k, self.filters = checked_positive("similarity_top_k", similarity_top_k), filters
        self._doc_filter()  # so that a wrong one shows at once
        self.searcher = open_searcher(searcher)

    @classmethod
    def from_nodes(
        cls,
        nodes: Iterable[BaseNode],
        path: str | os.PathLike[str] | None = None,
        *,
        encoder: Any = None,
        device: str | None = None,
        **options: Any,
    ) -> Self:
        """Index nodes or documents, by the text that an embedding model would get. `options` go to the constructor.

        Args:
            path: The folder for the index. Without one, the index is not kept and cannot be updated.
            encoder: A model as `convert_index` takes it, for nodes and queries. Without one, they get BM25.
            device: As a searcher takes it.
        """
        return cls(index_documents(list(nodes), path, encoder, device), **options)

    def retrieve_batch(self, queries: Sequence[str | QueryBundle]) -> list[list[NodeWithScore]]:
        """Search for all queries in one batch. Unlike `retrieve`, it sends no events and follows no `IndexNode`."""
        if isinstance(queries, str):
            raise InputError("Give a list of queries, or call `retrieve` for one.")
        texts = [each.query_str if isinstance(each, QueryBundle) else each for each in queries]
        found = find_passages(self.searcher, texts, self.similarity_top_k, self._doc_filter())
        return [[NodeWithScore(node=_node(each), score=each.score) for each in passages] for passages in found]

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self.retrieve_batch([query_bundle])[0]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)  # threads' calls share a batch

    def _doc_filter(self) -> DocFilter | None:
        return None if self.filters is None else DocFilter(where=_where(self.filters))


def _node(passage: Passage) -> BaseNode:
    if isinstance(stored := passage.metadata.get("node"), dict) and "__data__" in stored:
        return json_to_doc(stored)
    return TextNode(id_=passage.docid, text=passage.text, metadata=passage.metadata)


def _where(given: Any) -> Any:
    if isinstance(given, MetadataFilters):
        if (condition := given.condition or "and") not in ("and", "or"):
            raise InputError("The condition NOT is not supported. Use the operators != and nin.")
        return {"$and" if condition == "and" else "$or": list(map(_where, given.filters))}
    if not isinstance(given, MetadataFilter):
        return given
    operator, value = given.operator.value, given.value
    if operator == "all" and isinstance(value, list):
        return {"$and": [{given.key: each} for each in value]}
    if operator not in (*_OPERATORS, "contains"):
        raise InputError(
            f"The operator {operator} is not supported here. Use all, contains or {', '.join(_OPERATORS)}."
        )
    return {given.key: {_OPERATORS.get(operator, "$eq"): value}}
