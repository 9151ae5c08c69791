"""How much each stage of building or exporting an index handles at a time. No run depends on these sizes."""

from typing import NamedTuple


class StepSizes(NamedTuple):
    # Reading a collection.
    text_characters: int = 1 << 20
    vector_bytes: int = 1 << 19  # of JSON
    token_cache_bits: int = 18  # the parser of JSON vectors remembers 2 ** this many tokens
    object_postings: int = 1 << 16  # of Python objects
    matrix_postings: int = 1 << 18
    column_postings: int = 1 << 17  # of a matrix whose columns are copied as posting lists
    ciff_bytes: int = 1 << 22

    # Encoding.
    chunk_documents: int = 1 << 15  # a chunk's documents are sorted by length, and then cut into batches
    batch_tokens: int | None = None  # by default, what suits the device

    # Writing.
    run_postings: int = 1 << 23  # that are sorted in memory
    pack_postings: int = 1 << 19
    merge_postings: int = 1 << 20
    store_block_bytes: int = 1 << 10  # a larger block is smaller on disk, and slower to take one document from
    store_batch_bytes: int = 1 << 22  # of blocks that one core compresses. The first batch trains the dictionary
    metadata_docs: int = 1 << 18  # in a chunk of columns, which one core filters
    metadata_bytes: int = 1 << 27  # of memory, at which a chunk ends sooner

    # Updating. A segment is merged with all later ones if one of these holds.
    merge_ratio: float = 3  # it is at most this many times their size
    small_segment_bytes: int = 1 << 20  # it is smaller than this, and is not the first
    most_deleted: float = 0.1  # a larger share of its documents is deleted

    # Exporting.
    forward_postings: int = 1 << 25  # how much of the forward index is built at a time
    written_postings: int = 1 << 20


STEP_SIZES = StepSizes()
