"""How much each stage of building or exporting an index handles at a time. No result depends on these sizes."""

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
    merge_postings: int = 1 << 20
    store_characters: int = 1 << 15  # a larger block is smaller on disk, and slower to take one document from

    # Exporting.
    forward_postings: int = 1 << 25  # how much of the forward index is built at a time
    written_postings: int = 1 << 20


STEP_SIZES = StepSizes()
