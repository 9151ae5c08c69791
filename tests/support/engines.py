"""Every engine. The small ones have tiles so small that a few hundred documents span several."""

from dataclasses import replace

import numpy as np
import pytest

from gpusparse_pyserini import GpuImpactSearcher
from gpusparse_pyserini._engines.choice import cpu_engine
from gpusparse_pyserini._engines.cpu.engine import CpuEngine
from gpusparse_pyserini._engines.gpu.engine import GpuEngine
from gpusparse_pyserini._engines.gpu.load.memory import lay_out_shards
from gpusparse_pyserini._engines.gpu.search.sizes import Tuning
from gpusparse_pyserini._engines.multi.segments import SplitSegments
from gpusparse_pyserini._query.keys import numbered
from gpusparse_pyserini._search.impact_model import ImpactModel
from gpusparse_pyserini._search.options import SearchOptions
from gpusparse_pyserini._search.pipeline import Pipeline
from gpusparse_pyserini._search.scheduler import BatchSizes, Room
from gpusparse_pyserini._search.text_model import TextModel
from support import reference
from support.devices import HAS_GPU, new_gpu
from support.indexes import write_index

ENGINES = ["cpu", pytest.param("portable", marks=pytest.mark.slow), pytest.param("ptx", marks=pytest.mark.gpu)]

EXAMPLES = 60 if HAS_GPU else 10  # the interpreter is slow

DOCUMENT_WEIGHTS = [[1], [1, 2], range(1, 300), [254, 255, 256, 1023, 1024], [1, 65_536, 2**24 + 1, 2**31 - 1]]
QUERY_WEIGHTS = [[1], range(1, 4000), [0, 0, 3], [1, 65_535, 65_536, 2**30], [0.1, 0.75, 1 / 3, 2.5], [1e-30, 1e-28]]


def gpu_engine(segment, name="portable", docs=None, budget=1 << 30, shards=1, **changes):
    gpu = new_gpu()
    ptx, refining_threads = gpu.capability if name == "ptx" else 0, 128 if HAS_GPU else 2048  # few programs are quick
    small = {"tile": 128, "threads": 32, "programs": 2, "sample_size": 512, "block_keys": 128, "most_excluded": 20}
    tuning = replace(Tuning(ptx, **small, refining_threads=refining_threads, shared_pairs=0, row_cost=1), **changes)
    layouts = lay_out_shards(segment, docs or range(segment.num_docs), shards, tuning.tile, tuning.dense_lists)
    return GpuEngine(segment, layouts, gpu, budget, tuning)


def index_of(searcher):
    return searcher._pipeline.index


def segment_of(searcher):
    return index_of(searcher).segments[0]


def engine_of(searcher):
    """That of the first segment."""
    return searcher._pipeline.engine.engines[0]


def keys_of(searcher, batch, k):
    """The numbered keys that the first segment's engine finds."""
    return numbered(engine_of(searcher).search(batch, k), segment_of(searcher))


def actors_of(searcher):
    return engine_of(searcher)._actors


def set_engine(searcher, *engines, **sizes):
    """Give a searcher another engine for each segment, and any other BatchSizes."""
    engine = SplitSegments(index_of(searcher), engines)
    searcher._pipeline = Pipeline(searcher._pipeline.model, engine, BatchSizes(**sizes))
    return searcher


def in_small_steps(searcher, hits, **sizes):
    """Make a searcher cut its batches and jobs into steps of at most so many hits."""
    return set_engine(searcher, engine_of(searcher), job=Room(1000, hits), **sizes)


def impact_batch(index, vectors, min_idf):
    """A batch for the engine of the first segment, as is that of `text_batch`."""
    batch = ImpactModel(index).weigh(vectors, SearchOptions(min_idf=min_idf, fractional_weights=True))
    return cpu_engine(index).own_batch(0, batch)


def text_batch(index, queries, similarity, fields):
    batch = TextModel(index).prepare(queries, SearchOptions(similarity=similarity, fields=fields))[0].whole()
    return cpu_engine(index).own_batch(0, batch)


def searchers_batch(searcher, queries, fields):
    """The batch that a text searcher would give its engine."""
    return text_batch(index_of(searcher), queries, searcher._options.similarity, fields)


def use_engine(searcher, name, **options):
    """Give a searcher a small engine. The options are for the GPU engine."""
    return set_engine(searcher, *(small_engine(segment, name, **options) for segment in index_of(searcher).segments))


def small_engine(segment, name, **options):
    return (
        CpuEngine(segment, range(segment.num_docs), tile=16) if name == "cpu" else gpu_engine(segment, name, **options)
    )


def open_searcher(folder, collection, engine, **options):
    searcher = GpuImpactSearcher(write_index(folder, collection), min_idf=-1, device="cpu", fractional_weights=True)
    return use_engine(searcher, engine, **options)


def search_all(searcher, queries, k, **options):
    return [
        reference.triples(hits) for hits in searcher.batch_search(queries, range(len(queries)), k, **options).values()
    ]


def assert_exact(searcher, collection, queries, k):
    assert search_all(searcher, queries, k) == [reference.search(collection, query, k) for query in queries]


def assert_same_arrays(found, expected):
    for name in ("offsets", "lucene_docids", "scores"):
        assert np.array_equal(getattr(found, name), getattr(expected, name))
