"""Offsets beyond 32 bits, in the reader of postings."""

import os

import numpy as np
import pytest

from gpusparse_pyserini._index.manifest import map_bytes
from gpusparse_pyserini._index.segments.forward import weight_sums
from gpusparse_pyserini._index.segments.postings import BLOCK_SIZE, PADDING_BYTES, Blocks, Postings, pack


@pytest.mark.parametrize("limit", [2**31, 2**32])
def test_a_list_that_crosses_a_32_bit_offset_is_read(tmp_path, limit):
    """The blocks of the terms before it, of 8 bits a posting, are a hole in a sparse file, which nothing reads."""
    docs, weights = np.append(np.arange(300), 1), np.append(np.arange(300) + 1, 1000)
    own, _ = pack(np.array([300, 1]), docs, weights)
    filler_blocks = limit // BLOCK_SIZE - 1
    with (tmp_path / "postings").open("wb") as file:
        file.seek(filler_blocks * BLOCK_SIZE, os.SEEK_SET)
        file.write(own.data.tobytes() + bytes(PADDING_BYTES))
    widths, last_docs = np.full(2 * filler_blocks, 4, np.uint8), np.zeros(filler_blocks, np.int32)
    blocks = Blocks(
        map_bytes(tmp_path / "postings"), np.append(widths, own.widths), np.append(last_docs, own.last_docs), None
    )
    postings = Postings(np.array([limit // 4] * 3 + [limit // 4 - BLOCK_SIZE, 300, 1]), blocks, 300)
    assert len(postings) == limit - BLOCK_SIZE + 301
    assert weight_sums(postings, range(4, 6)).tolist() == [1, 1002, *range(3, 301)]
