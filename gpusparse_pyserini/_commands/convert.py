"""The convert command."""

import argparse
import logging
import time
from pathlib import Path

from .._index.reader import open_index
from .._sources import convert_index

_log = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m gpusparse_pyserini.convert", description="Convert a Lucene impact index for searching."
    )
    parser.add_argument("--index", type=Path, required=True, metavar="DIR", help="the Lucene index")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    args = parser.parse_args(argv)

    start = time.perf_counter()
    convert_index(args.index, args.output)
    index = open_index(args.output, verify=False)
    _log.info(
        f"Wrote {index.num_live_docs:,} documents, {len(index.terms):,} terms and {len(index.docs):,} postings "
        f"to {args.output} in {time.perf_counter() - start:.1f} s."
    )
