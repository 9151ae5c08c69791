"""Lowering the package's limits and block sizes, so that small inputs reach their edges."""

import os

import pytest

_PLACES = {
    "check_block": ["_index.index._CHECK_BLOCK"],
    "checksum_block": ["_index.manifest._CHECKSUM_BLOCK_BYTES"],
    "ciff_block": ["_formats.ciff.protobuf.BLOCK_BYTES"],
    "ciff_write": ["_formats.ciff.writer.POSTINGS_PER_WRITE", "_formats.ciff.writer._DOCUMENTS_PER_WRITE"],
    "dense_block": ["_util.matrices._DENSE_BLOCK"],
    "encoder_batch": ["_encoders.workers.BATCH_TOKENS"],
    "encoder_chunk": ["_ingest.indexer.encoding.CHUNK_DOCUMENTS"],
    "export_pass": ["_formats.vectors.writer.POSTINGS_PER_PASS", "_formats.vectors.writer._PACKED_VECTORS_PER_WRITE"],
    "json_block": ["_formats.json_objects._CHARACTERS_PER_CUT"],
    "line_characters": ["_formats.text.MAX_LINE_CHARACTERS"],
    "matrix_batch": ["_ingest.sources._POSTINGS_PER_BATCH", "_ingest.memory.POSTINGS_PER_TASK"],
    "merge_task": ["_ingest.indexer.merging.POSTINGS_PER_TASK", "_index.strings._COMPARISONS_PER_TASK"],
    "objects_batch": ["_formats.corpus.objects.POSTINGS_PER_BATCH"],
    "record_lines": ["_formats.text.MAX_RECORD_LINES"],
    "row_pace": ["_index.forward._COUNTING", "_index.forward._FILLING"],
    "row_task": [
        "_index.forward._VECTORS_PER_TASK",
        "_index.forward._PAIRS_PER_TASK",
        "_index.forward._FEWEST_TASK_STEPS",
    ],
    "run_block": ["_formats.runs.plain.BLOCK_BYTES"],
    "sorted_run": ["_ingest.indexer.transposer.RUN_POSTINGS"],
    "store_block": ["_index.store.BLOCK_CHARACTERS"],
    "texts_batch": ["_formats.corpus.roles.CHARACTERS_PER_BATCH"],
    "token_cache_bits": ["_formats.vectors.parser.CACHE_BITS"],
    "vectors_batch": ["_formats.vectors.reader._BYTES_PER_BATCH"],
}


def lower(monkeypatch, **limits):
    for name, value in limits.items():
        for place in _PLACES[name]:
            monkeypatch.setattr(f"gpusparse_pyserini.{place}", value)


def cores_and_memory(groups, cores):
    """What the package would use on a machine with so many cores, and with the control groups in this folder."""
    from gpusparse_pyserini._util import machine

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "_MEMBERSHIP", groups / "membership")
        patch.setattr(machine, "_GROUPS", groups)
        patch.setattr(machine, "_core_quotas", machine._core_quotas.__wrapped__)
        patch.setattr(os, "sched_getaffinity", lambda _: range(cores))
        return machine.core_count(), machine.memory_bytes()
