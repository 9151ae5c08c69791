"""The update command."""

import logging
import time
from pathlib import Path

from .._formats.text import input_path
from .._ingest.update import update_index
from .._java.bridge import size_java_for_indexing
from .convert import ANALYSIS_KEYWORDS, add_analysis_flags, size_of
from .flags import add_corpus_flags, add_where_flag, corpus_keywords, new_parser, parse

_log = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    parser = new_parser("update", "Delete documents from a converted index and add others, in one step.")
    add = parser.add_argument
    add("--index", type=Path, required=True, metavar="DIR", help="a converted index")
    add("--add", metavar="PATH", help="texts or vectors, as for convert; each replaces any document with its id")
    add("--delete", type=input_path, metavar="FILE", help="docids: one on each line, or records with an id")
    add_where_flag(add, "--delete-where", "delete the documents whose fields match")
    add("--merge", action="store_true", help="rewrite it as one segment, which takes deleted documents off the disk")
    add = parser.add_argument_group("for --add (by default, as the index was made)").add_argument
    add("--scale", type=float, help="for fractional weights or a model's: store round(weight * SCALE)")
    add("--encoder", metavar="MODEL", help="the model that encodes texts")
    add("--allow-other-model", action="store_true", help="accept a model other than the documents' own")
    add("--device", help="where the model runs: cpu, cuda, cuda:1, cuda:0,cuda:1 or all (default: a GPU)")
    add_analysis_flags(parser.add_argument_group("how texts for BM25 were analysed, if the index came from Lucene"))
    add_corpus_flags(parser)
    args, start = parse(parser, argv), time.perf_counter()

    size_java_for_indexing()
    keywords = ("add", "delete", "delete_where", "merge", "scale", "encoder", "device", "allow_other_model")
    given = {name: getattr(args, name) for name in (*keywords, *ANALYSIS_KEYWORDS)}
    commit = update_index(args.index, **given, **corpus_keywords(args))
    _log.info(f"After {time.perf_counter() - start:.1f} s, {args.index} has {size_of(args.index)}, in commit {commit}.")
