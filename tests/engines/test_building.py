"""What the GPU packs, read back in plain Python."""

from collections import Counter

import pytest

from gpusparse_pyserini._core.index import open_index
from gpusparse_pyserini._engines.gpu.layout import lay_out
from gpusparse_pyserini._engines.gpu.packing import SLOT_SHIFTS
from support.engines import DEVICE
from support.indexes import random_collection, write_index

pytestmark = pytest.mark.gpu if DEVICE.type == "cuda" else pytest.mark.slow


def built(index, layout, room):
    import torch

    from gpusparse_pyserini._engines.gpu.building import Builder
    from gpusparse_pyserini._engines.gpu.shard import Shard

    shard = Shard(layout, torch.full([layout.nbytes], 255, dtype=torch.uint8, device=DEVICE))
    Builder(index, [layout], DEVICE, room).fill(shard)
    return {name: part.tolist() for name, part in shard.parts.items()}


def vector_at(parts, number):
    """Its six (slot, weight) pairs."""
    halves = parts["vectors"][2 * number : 2 * number + 2]
    return [
        (half >> shift & 8191, half >> 8 * place & 255) for half in halves for place, shift in enumerate(SLOT_SHIFTS)
    ]


def weights_in(parts, layout, term):
    weights, offsets = Counter(), parts["offsets"]
    for entry in layout.lists[layout.term_lists[term] : layout.term_lists[term + 1]]:
        segment, is_sparse = int(entry["segment"]), entry["segment"] < layout.sparse_lists
        for tile in range(1 if is_sparse else layout.tiles):
            for number in range(offsets[segment + tile], offsets[segment + tile + 1]):
                first = layout.docs.start + (parts["vector_tiles"][number] if is_sparse else tile)
                for slot, weight in vector_at(parts, number):
                    weights[first + slot * layout.tiles] += weight << int(entry["shift"])
    return +weights


@pytest.mark.parametrize("room", [1, 1 << 30], ids=["in steps", "at once"])
def test_a_shard_holds_exactly_its_postings(tmp_path, room):
    """With the least room, a list of over 1,024 postings is sent in several steps."""
    collection = random_collection(2, 2600, terms=3, weights=[1, 255, 256, 1023, 1024, 70_000])
    index = open_index(write_index(tmp_path, collection))
    layout = lay_out(index, range(7, 2590), tile_size=1024, dense_lists=3)
    assert max(layout.lists["stop"] - layout.lists["start"]) > 1024
    parts = built(index, layout, room)
    assert parts["tie_ranks"][: len(layout.docs)] == index.tie_ranks[7:2590].tolist()
    for term, name in enumerate(index.terms.tolist()):
        expected = {doc: collection[doc][1][name] for doc in layout.docs if name in collection[doc][1]}
        assert weights_in(parts, layout, term) == expected


def test_the_postings_of_one_step_are_in_different_banks(tmp_path):
    """Each of the 32 banks has six of these documents or fewer, which a warp can add in six steps with no repeat."""
    index = open_index(
        write_index(tmp_path, [(str(doc), {"x": 1} if doc % 32 < 25 else {"y": 1}) for doc in range(190)])
    )
    layout = lay_out(index, range(190))
    parts = built(index, layout, 1 << 30)
    vectors = [vector_at(parts, number) for number in range(layout.offsets[1])]
    assert [len({slot % 32 for slot, _ in column}) for column in zip(*vectors, strict=True)] == [25] * 6
