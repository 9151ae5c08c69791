"""The way from a searcher to its engine. Nothing else in the benchmarks knows an earlier release's private names."""

from typing import Any

from gpusparse_pyserini import GpuImpactSearcher


def engine_of(searcher: GpuImpactSearcher) -> Any:
    """What has `search(batch, k)`. At de8eefe there was no Retriever, and the searcher held the engine itself."""
    return searcher._pipeline.engine  # noqa: SLF001


def weighed(searcher: GpuImpactSearcher, queries: list[dict[str, int]]) -> Any:
    return searcher._pipeline.batch(queries, searcher._call_options())  # noqa: SLF001
