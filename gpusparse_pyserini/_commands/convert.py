"""The convert command."""

import argparse
import logging
import time
from pathlib import Path

from .._anserini.bridge import size_java_for_indexing
from .._building.convert import convert_index
from .._core.index import open_index
from .._util.errors import InputError
from .flags import new_parser, parse, positive_integer

_log = logging.getLogger(__name__)

_FIRST_FLAGS = ("--index", "--vectors", "--ciff", "--output", "--scale")


def main(argv: list[str]) -> None:
    args, start = _parse_flags(argv), time.perf_counter()
    size_java_for_indexing()
    keywords = ("scale", "encoder", "bm25", "language", "store", "device", "max_length", "fp16")
    source = next(name for name in (args.index, args.vectors, args.ciff, args.corpus) if name is not None)
    convert_index(source, args.output, **{name: getattr(args, name) for name in keywords})
    _log.info(f"Wrote {size_of(args.output)} to {args.output} in {time.perf_counter() - start:.1f} s.")


def size_of(folder: Path) -> str:
    index = open_index(folder, verify=False)
    return f"{index.num_live_docs:,} documents, {len(index.terms):,} terms and {len(index.docs):,} postings"


def _parse_flags(argv: list[str]) -> argparse.Namespace:
    parser = new_parser(
        "convert", "Make an index for searching. The source's format is told by its content, and it may be compressed."
    )
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--index", metavar="DIR", help="a Lucene index of text or impact weights")
    add("--vectors", metavar="PATH", help="a JsonVectorCollection file or folder")
    add("--ciff", metavar="FILE", help="a CIFF file")
    add("--corpus", metavar="PATH", help="texts: JSONL, TSV or Parquet, a folder of those, or an ir_datasets id")
    add = parser.add_argument
    add("--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    add("--scale", type=float, help="for vectors with fractional weights: store round(weight * SCALE)")
    add("--store", action="store_true", help="keep the documents, so that a hit's text needs no Java")

    add = parser.add_argument_group("a corpus for BM25").add_argument
    add("--bm25", action="store_true", help="count words with Lucene's analyzer; with --ciff, keep its lengths")
    add("--language", metavar="CODE", help="the analyzer's language, such as zh (default: en)")

    add = parser.add_argument_group("a corpus for impact search").add_argument
    add("--encoder", metavar="MODEL", help="a SPLADE or uniCOIL model, a SparseEncoder, or splade:NAME and the like")
    add("--device", help="cpu, cuda, cuda:1, cuda:0,cuda:1 or all (default: a GPU if there is one)")
    add("--max-length", type=positive_integer, metavar="N", help="tokens to read of a document (default: 256)")
    add("--fp16", action="store_true", help="run the model in half precision, which is faster and moves some weights")

    args = parse(parser, argv, _FIRST_FLAGS)
    if args.corpus is not None and args.encoder is None and not args.bm25:
        raise InputError("Say how to weigh the corpus's texts: add --encoder MODEL or --bm25.")
    if args.vectors is not None and (args.encoder is not None or args.bm25):
        raise InputError("--vectors have their weights already. Leave out --encoder and --bm25, or give --corpus.")
    return args
