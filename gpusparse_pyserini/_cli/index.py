"""The index command, which stands for `python -m pyserini.index.lucene`."""

import logging
import time
from pathlib import Path

from .._ingest.anserini import index_files
from .._java.bridge import size_java_for_indexing
from .._pyserini.index_flags import add_index_flags, plan_of, with_two_dashes
from .._util.errors import InputError
from .convert import size_of
from .flags import new_parser, parse

_log = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    parser = new_parser("index.lucene", "Index a collection as Anserini does. Each flag may have one dash or two.")
    add_index_flags(parser)
    args, start = parse(parser, with_two_dashes(argv)), time.perf_counter()
    if args.append:
        raise InputError(
            "-append is not supported: Pyserini's command ignores it, and replaces the index. To add documents, use "
            "`python -m gpusparse_pyserini.update`, or LuceneIndexer with append=True."
        )
    size_java_for_indexing()
    index_files(Path(args.input), plan_of(args))
    _log.info(f"Wrote {size_of(args.index)} to {args.index} in {time.perf_counter() - start:.1f} s.")
