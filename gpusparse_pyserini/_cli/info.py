"""The info command."""

from pathlib import Path

import numpy as np

from .._engines.gpu.load.memory import gpu_bytes_needed
from .._index.folder import current, own_files
from .._index.index import Index
from .._index.manifest import Method
from .._ingest.cache import load_index
from .flags import new_parser, parse


def main(argv: list[str]) -> None:
    parser = new_parser("info", "Check an index, and print its counts, its source and the GPU memory that it needs.")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("folder", nargs="?", type=Path, metavar="INDEX", help="a converted index, or a Lucene one to convert once")
    add("--index", type=Path, metavar="DIR", help="the same")
    args = parse(parser, argv)
    facts = _describe(load_index(args.folder or args.index))
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:{width}}  {value}")


def _describe(index: Index) -> dict[str, str]:
    assert index.path  # it was loaded from a folder
    gpu_bytes, row_bytes = map(sum, zip(*map(gpu_bytes_needed, index.segments), strict=True))
    terms = np.concatenate([index.counted_terms(name) for name in index.fields])
    stored_bytes = sum(segment.stored_bytes for segment in index.segments)
    return {
        "Index": str(index),
        "Source": index.source.kind + (f", {index.source.path}" if index.source.path else ""),
        "Format": str(index.manifest.version),
        "Commit": index.commit,
        "Segments": str(len(index.segments)),
        "Documents": f"{index.num_live_docs:,}",
        "Deleted documents": f"{len(index.deleted):,}",
        "Terms": f"{len(terms):,}",
        "Postings": f"{index.postings.live_sizes(terms).sum():,}",
        "Largest weight": f"{index.postings.largest_weight():,}",
        **_fields(index),
        **_method(index.method),
        **({"Stored documents": _size(stored_bytes)} if index.traits.has_store else {}),
        "Size on disk": _size(sum(current(index.path / name).stat().st_size for name in own_files(index.path) or ())),
        "GPU memory needed": _size(gpu_bytes),
        "With rows on the host": _size(gpu_bytes - row_bytes),
    }


def _fields(index: Index) -> dict[str, str]:
    if not index.has_lengths:
        return {"Kind": "weights with no document lengths, for impact search only"}
    return {"Kind": "text, for BM25" if index.holds_text else "weights, for impact search"} | {
        f"Field {name}": f"{len(index.counted_terms(name)):,} terms, {field.token_count:,} tokens, "
        f"in {field.doc_count:,} documents"
        for name, field in index.fields.items()
    }


def _method(method: Method) -> dict[str, str]:
    facts = {"Scale": method.scale and f"{method.scale:g}", "Language": method.language and method.description}
    if model := method.model:
        limit = f", on {model.max_length} tokens" if model.max_length else ""
        facts["Scale"] = facts["Scale"] or (model.scale and f"{model.scale:g}")
        facts["Model"] = (model.name or "a SparseEncoder") + limit + ", in fp16" * model.fp16
    return {name: value for name, value in facts.items() if value}


def _size(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{count / size:.1f} {unit} ({count:,} bytes)"
    return f"{count:,} bytes"
