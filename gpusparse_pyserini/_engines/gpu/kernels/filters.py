"""The kernel that turns filters' lists of documents into bits."""

import triton
import triton.language as tl


@triton.jit
def flip_bits(
    docs: tl.tensor,
    numbers: tl.tensor,
    count: tl.tensor,
    words: tl.tensor,
    tiles: tl.tensor,
    tile_words: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Flip each document's bit in the filter with its number. `words` is [filters, tiles, tile_words]."""
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    doc, number = tl.load(docs + place, place < count, 0), tl.load(numbers + place, place < count, 0)
    tile, slot = doc % tiles, doc // tiles
    word = (number.to(tl.int64) * tiles + tile) * tile_words + slot // 32
    tl.atomic_xor(words + word, 1 << slot % 32, place < count, "relaxed")
