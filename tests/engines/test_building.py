"""What the GPU packs, read back in plain Python."""

from itertools import pairwise

import numpy as np
import pytest

from gpusparse_pyserini._engines.gpu.kernels.formats import QUANTISED_SHIFTS, SLOT_SHIFTS
from gpusparse_pyserini._engines.gpu.load.bounds import likely_scoring
from gpusparse_pyserini._engines.gpu.load.building import Builder
from gpusparse_pyserini._engines.gpu.load.layout import lay_out
from gpusparse_pyserini._engines.gpu.load.shard import Shard
from gpusparse_pyserini._engines.gpu.runtime.staging import Staging
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._index.segments.forward import Rows
from support.devices import HAS_GPU, new_gpu, read
from support.indexes import random_collection, write_index

pytestmark = pytest.mark.gpu if HAS_GPU else pytest.mark.slow


def built(segment, layout, room):
    with new_gpu() as gpu:
        gpu.fill(buffer := gpu.allocate(layout.nbytes), 255)
        shard = Shard(layout, buffer)
        Builder(segment, [layout], Staging(gpu, max(room, 1000)), room, likely_scoring(segment)).fill(shard)
    return {name: read(gpu, part).tolist() for name, part in shard.parts.items()}


def packet_at(parts, number):
    """A packet's six (slot, quantised impact) pairs."""
    halves = parts["packets"][2 * number : 2 * number + 2]
    shifts = list(zip(SLOT_SHIFTS, QUANTISED_SHIFTS, strict=True))
    return [(half >> slot & 16_383, half >> impact & 255) for half in halves for slot, impact in shifts]


def impacts_in(parts, layout, term):
    """The (document, quantised impact) of each of a term's postings."""
    sublist, offsets = int(layout.terms[term, 0]), parts["offsets"]
    is_sparse = sublist < layout.sparse_lists
    for tile in range(1 if is_sparse else layout.tiles):
        for number in range(offsets[sublist + tile], offsets[sublist + tile + 1]):
            first = layout.docs.start + (parts["packet_tiles"][number] if is_sparse else tile)
            yield from ((first + slot * layout.tiles, impact) for slot, impact in packet_at(parts, number) if impact)


@pytest.mark.parametrize("room", [1, 1 << 30], ids=["in steps", "at once"])
def test_a_shard_has_a_bound_of_each_weight_in_its_lists_and_the_weight_in_its_rows(tmp_path, room):
    """With the least room, a list of over 1,024 postings is sent in several steps."""
    collection = random_collection(2, 2600, terms=3, weights=[1, 255, 256, 1023, 1024, 70_000])
    [segment] = open_index(write_index(tmp_path, collection)).segments
    layout = lay_out(segment, range(7, 2590), tile_size=1024, dense_lists=2)
    assert max(layout.lists["size"]) > 1024
    parts = built(segment, layout, room)
    assert parts["tie_ranks"][: len(layout.docs)] == segment.tie_ranks[7:2590].tolist()
    names = segment.terms.tolist()
    for term, name in enumerate(names):
        expected = {doc: collection[doc][1][name] for doc in layout.docs if name in collection[doc][1]}
        impacts, largest = sorted(impacts_in(parts, layout, term)), max(expected.values())
        assert [doc for doc, _ in impacts] == list(expected)
        assert all(0 <= impact - 252 * expected[doc] / largest < 4 for doc, impact in impacts)
    starts, terms, weights = Rows(layout.row_format, layout.row_starts, np.reshape(parts["rows"], (-1, 2))).unpacked()
    entries = [(names[term], weight) for term, weight in zip(terms, weights, strict=True)]
    rows = [sorted(entries[start:stop]) for start, stop in pairwise(starts)]
    assert rows == [sorted(vector.items()) for _, vector in collection[7:2590]]


def test_the_postings_of_one_step_are_in_different_banks(tmp_path):
    """Each of the 32 banks has six of these documents or fewer, which a warp can add in six steps with no repeat."""
    [segment] = open_index(
        write_index(tmp_path, [(str(doc), {"x": 1} if doc % 32 < 25 else {"y": 1}) for doc in range(190)])
    ).segments
    layout = lay_out(segment, range(190), tile_size=1024)
    parts = built(segment, layout, 1 << 30)
    packets = [packet_at(parts, number) for number in range(layout.offsets[1])]
    assert [len({slot % 32 for slot, _ in column}) for column in zip(*packets, strict=True)] == [25] * 6
