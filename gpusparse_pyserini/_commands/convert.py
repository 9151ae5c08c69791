"""The convert command."""

import logging
import time
from functools import partial
from pathlib import Path

from .._building.convert import convert_index
from .._core.index import open_index
from .flags import new_parser, parse

_log = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    parser = new_parser(
        "convert", "Make an index for searching. The source's format is told by its content, and it may be compressed."
    )
    add_source = partial(parser.add_mutually_exclusive_group(required=True).add_argument, dest="source")
    add_source("--index", metavar="DIR", help="a Lucene index of text or impact weights")
    add_source("--vectors", metavar="PATH", help="a JsonVectorCollection file or folder")
    add_source("--ciff", metavar="FILE", help="a CIFF file")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--scale", type=float, help="for vectors with fractional weights: store round(weight * SCALE)")
    args = parse(parser, argv)

    start = time.perf_counter()
    convert_index(args.source, args.output, scale=args.scale)
    index = open_index(args.output, verify=False)
    _log.info(
        f"Wrote {index.num_live_docs:,} documents, {len(index.terms):,} terms and {len(index.docs):,} postings "
        f"to {args.output} in {time.perf_counter() - start:.1f} s."
    )
