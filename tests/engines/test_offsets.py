"""Offsets beyond 32 bits, in the writer and the CPU engine."""

import os

import numpy as np
import pytest

from gpusparse_pyserini._engines.cpu.engine import CpuEngine
from gpusparse_pyserini._index import manifest
from gpusparse_pyserini._index.index import ARRAY_TYPES, open_index
from gpusparse_pyserini._index.manifest import Source, map_array, write_manifest
from gpusparse_pyserini._index.strings import StringTable
from gpusparse_pyserini._index.writer import IndexWriter
from gpusparse_pyserini._query.results import decode_keys
from support.engines import impact_batch


@pytest.mark.parametrize("limit", [2**31, 2**32])
def test_a_list_that_crosses_a_32_bit_offset_is_written_and_searched(tmp_path, limit):
    """The postings of the terms before it are a hole in a sparse file, which nothing reads."""
    writer, skipped = IndexWriter(tmp_path), limit - 2
    for term in ("filler", "more filler"):
        writer.add_terms(StringTable.of([term]), np.array([skipped // 2], np.int32))
    for name, width in (("docs", 4), ("weights", 2)):
        os.truncate(tmp_path / f"{name}.bin", skipped * width)
    writer.add_postings(np.array([0, 1, 2, 1]), np.array([5, 7, 6, 100]))
    writer.add_terms(StringTable.of(["across", "beyond"]), np.array([3, 1], np.int32))
    writer.add_documents(StringTable.of("abcd"))
    arrays = {}
    for name, types in ARRAY_TYPES.items():
        if name.startswith("tie_"):
            np.arange(4, dtype=np.int32).tofile(tmp_path / f"{name}.bin")
        arrays[name] = manifest.ArrayEntry(types[0], len(map_array(tmp_path / f"{name}.bin", types[0])), "unchecked")
    write_manifest(tmp_path, manifest.Manifest(manifest.FORMAT, 1, Source("test"), arrays))

    index = open_index(tmp_path, verify=False)
    assert index.postings.sizes().tolist() == [skipped // 2, skipped // 2, 3, 1]
    batch = impact_batch(index, [{"across": 2, "beyond": 1}], 0)
    hits = decode_keys([CpuEngine(index, range(4)).search(batch, 4)], index)
    assert (hits.docids.tolist(), hits.scores.tolist()) == (["b", "c", "a"], [114, 12, 10])
