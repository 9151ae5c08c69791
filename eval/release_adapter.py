"""The way from a searcher to its engine. Nothing else in the benchmarks knows an earlier release's private names."""

from typing import Any

from gpusparse_pyserini import GpuImpactSearcher


def engine_of(searcher: GpuImpactSearcher) -> Any:
    """What has `search(batch, k)`. At de8eefe there was no Retriever, and the searcher held the engine itself."""
    state = vars(searcher)
    return state["_retriever"].engine if "_retriever" in state else state["_engine"]


def weighed(searcher: GpuImpactSearcher, queries: list[dict[str, int]]) -> Any:
    """The batch that the engine takes: a dataclass with the float32 field `weights`."""
    return searcher._batch(queries)  # noqa: SLF001
