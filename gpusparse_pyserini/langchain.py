"""A retriever for LangChain. It needs the `langchain` extra."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from ._pyserini.adapting import find_passages, index_documents, open_searcher
from ._search.filters import DocFilter
from ._util.errors import GpuSparseError, InputError, needing_extra

with needing_extra("langchain", "langchain-core"):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnableConfig, get_config_list, run_in_executor
    from pydantic import ConfigDict, PositiveInt

__all__ = ["GpuRetriever"]

Where = Mapping[str, Any]


class GpuRetriever(BaseRetriever):
    """Finds stored documents, with their metadata. `invoke` and `batch` also take `k` and `filter`.

    Args:
        searcher: A searcher, or the path of an index with stored documents.
        k: The most documents for each query.
        filter: Conditions on fields, as `DocFilter` takes them for `where`. A call's own filter narrows this one.
        score_key: The key under which to put each score in its document's metadata.
    """

    model_config = ConfigDict(extra="forbid")  # a mistyped `filter` would otherwise be ignored

    searcher: Any
    k: PositiveInt = 4
    filter: Where | None = None
    score_key: str | None = None

    def __init__(self, searcher: Any, **fields: Any) -> None:
        super().__init__(searcher=open_searcher(searcher), **fields)
        self._doc_filter(None)  # so that a wrong one shows at once

    @classmethod
    def from_documents(
        cls,
        documents: Iterable[Document],
        path: str | os.PathLike[str] | None = None,
        *,
        encoder: Any = None,
        device: str | None = None,
        **fields: Any,
    ) -> Self:
        """Index documents. One with no id gets its position. `fields` go to the constructor.

        Args:
            path: The folder for the index. Without one, the index is not kept and cannot be updated.
            encoder: A model as `convert_index` takes it, for documents and queries. Without one, they get BM25.
            device: As a searcher takes it.
        """
        named = [each if each.id else each.model_copy(update={"id": str(at)}) for at, each in enumerate(documents)]
        return cls(index_documents(named, path, encoder, device), **fields)

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        metadatas: Iterable[dict] | None = None,
        ids: Iterable[str] | None = None,
        **options: Any,
    ) -> Self:
        """`from_documents` for texts, each with its metadata and id if those are given."""
        if isinstance(texts, str):
            raise InputError("Give a list of texts, and not one string.")
        given = {"page_content": texts, "metadata": metadatas, "id": ids}
        columns = {name: values for name, values in given.items() if values is not None}
        rows = zip(*columns.values(), strict=True)
        return cls.from_documents([Document(**dict(zip(columns, row, strict=True))) for row in rows], **options)

    def batch(
        self,
        inputs: list[str],
        config: RunnableConfig | list[RunnableConfig] | None = None,
        *,
        return_exceptions: bool = False,
        k: int | None = None,
        filter: Where | Sequence[Where | None] | None = None,
    ) -> list[Any]:
        """Search for all queries in one batch. `filter` may be a list, with a filter or None for each query."""
        configs, is_list = get_config_list(config, len(inputs)), isinstance(filter, list | tuple)
        wheres: Sequence[Any] = list(filter or ()) if is_list else [filter] * len(inputs)
        if len(wheres) != len(inputs):
            raise InputError(f"There are {len(wheres)} filters for {len(inputs)} queries. Give one or None for each.")
        try:
            found = self._search(
                inputs, k, list(map(self._doc_filter, wheres)) if is_list else self._doc_filter(filter)
            )
        except GpuSparseError:  # each is then searched alone, so that the error and its callbacks reach only its own
            alone, options = super().batch, {"return_exceptions": return_exceptions, "k": k}
            return [
                alone([query], own, filter=where, **options)[0]
                for query, own, where in zip(inputs, configs, wheres, strict=True)
            ]
        return [self.invoke(*pair, _found=own) for *pair, own in zip(inputs, configs, found, strict=True)]

    async def abatch(self, inputs: list[str], config: Any = None, **options: Any) -> list[Any]:
        """`batch`, on another thread."""
        return await run_in_executor(None, self.batch, inputs, config, **options)

    def _get_relevant_documents(
        self, query: str, *, k: int | None = None, filter: Where | None = None, _found: Any = None, **langchains: Any
    ) -> list[Document]:
        if unknown := langchains.keys() - {"verbose"}:
            raise InputError(f"A retriever takes `k` and `filter`, not `{min(unknown)}`.")
        return self._search([query], k, self._doc_filter(filter))[0] if _found is None else _found

    async def _aget_relevant_documents(self, query: str, **options: Any) -> list[Document]:
        return await run_in_executor(None, self._get_relevant_documents, query, **options)

    def _doc_filter(self, where: Any) -> DocFilter | None:
        wheres = [each for each in (self.filter, where) if each is not None]
        return DocFilter(where={"$and": wheres}) if wheres else None

    def _search(self, queries: list[str], k: int | None, filters: Any) -> list[list[Document]]:
        def document(docid: str, score: float, text: str, metadata: dict) -> Document:
            return Document(text, id=docid, metadata=metadata | {self.score_key: score} if self.score_key else metadata)

        found = find_passages(self.searcher, queries, self.k if k is None else k, filters)
        return [[document(*passage) for passage in passages] for passages in found]
