"""The convert command."""

import argparse
import logging
import time
from contextlib import nullcontext
from pathlib import Path

from .._index.folder import is_index
from .._index.opening import read_index
from .._ingest.convert import convert_index
from .._ingest.options import REPEATED_IDS, STEMMERS
from .._java.bridge import size_java_for_indexing
from .._util.errors import InputError
from .._util.threads import brief_turns
from .flags import Group, add_corpus_flags, corpus_keywords, new_parser, parse, positive_integer

_log = logging.getLogger(__name__)

ANALYSIS_KEYWORDS = ("language", "pretokenized", "stemmer", "keep_stopwords", "stopwords")
_FIRST_FLAGS = ("--index", "--vectors", "--ciff", "--output", "--scale")


def main(argv: list[str]) -> None:
    args, start = _parse_flags(argv), time.perf_counter()
    size_java_for_indexing()
    keywords = ("scale", "encoder", "bm25", "store", "device", "max_length", "fp16", "repeated_ids", "overwrite")
    options = {name: getattr(args, name) for name in (*keywords, *ANALYSIS_KEYWORDS)}
    source, *corpus = (
        name for name in (args.index, args.vectors, args.ciff, args.corpus, args.empty) if name is not None
    )
    with brief_turns() if args.bm25 else nullcontext():
        convert_index(source, args.output, corpus=corpus[0] if corpus else None, **options, **corpus_keywords(args))
    _log.info(f"Wrote {size_of(args.output)} to {args.output} in {time.perf_counter() - start:.1f} s.")


def size_of(folder: Path) -> str:
    index = read_index(folder)
    if len(index.segments) > 1:  # counting their terms would take longer than a small update
        return f"{index.num_live_docs:,} documents in {len(index.segments)} segments"
    terms = index.segments[0].term_count
    return f"{index.num_live_docs:,} documents, {terms:,} terms and {len(index.postings):,} postings"


def add_analysis_flags(group: Group) -> None:
    """The flags of ANALYSIS_KEYWORDS."""
    add = group.add_argument
    add("--language", metavar="CODE", help="the analyzer's language, such as en or zh")
    add("--pretokenized", action="store_true", help="only split texts at whitespace")
    add("--stemmer", choices=STEMMERS, help="for English, whose usual one is porter")
    add("--keep-stopwords", action="store_true", help="for English: index stop words too")
    add("--stopwords", metavar="FILE", help="for English: other stop words than Lucene's, one on each line")


def _parse_flags(argv: list[str]) -> argparse.Namespace:
    parser = new_parser(
        "convert", "Make an index for searching. The source's format is told by its content, and it may be compressed."
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--index", metavar="DIR", help="a Lucene index of text or impact weights, or a converted one to upgrade")
    add("--vectors", metavar="PATH", help="a JsonVectorCollection file or folder")
    add("--ciff", metavar="FILE", help="a CIFF file")
    add("--empty", action="store_const", const=(), help="no documents yet: add them with the update command")
    add = parser.add_argument
    add("--corpus", metavar="PATH", help="texts in a file, folder or tar archive, or an ir_datasets id. Beside "
        "--index or --ciff, they are stored as its documents")  # fmt: skip
    add("--output", type=Path, metavar="DIR", help="the folder to write (default for an upgrade: the same)")
    add("--scale", type=float, help="for fractional weights or a model's: store round(weight * SCALE)")
    add("--store", action="store_true", help="keep the documents, so that a hit's text needs no Java")
    add("--overwrite", action="store_true", help="replace an index even if it has been updated since it was converted")
    add_corpus_flags(parser).add_argument(
        "--repeated-ids",
        choices=REPEATED_IDS,
        help="of documents with one id, keep the last, or all as Anserini does",
    )

    group = parser.add_argument_group("a corpus for BM25")
    group.add_argument("--bm25", action="store_true", help="count words as Lucene does; with --ciff, keep its lengths")
    add_analysis_flags(group)

    add = parser.add_argument_group("a corpus for impact search").add_argument
    add("--encoder", metavar="MODEL", help="a SPLADE or uniCOIL model, a SparseEncoder, or splade:NAME and the like")
    add("--device", help="cpu, cuda, cuda:1, cuda:0,cuda:1 or all (default: a GPU if there is one)")
    add("--max-length", type=positive_integer, metavar="N", help="tokens to read of a document (default: 256)")
    add("--fp16", action="store_true", help="run the model in half precision, which is faster and moves some weights")

    args = parse(parser, argv, _FIRST_FLAGS)
    is_indexed = args.index is not None or args.ciff is not None
    if not is_indexed and [args.vectors, args.corpus, args.empty].count(None) != 2:
        parser.error("give one of --index, --vectors, --ciff, --corpus and --empty")
    if args.output is None and (args.index is None or not is_index(Path(args.index))):
        parser.error("the following arguments are required: --output")
    args.output = args.output or Path(args.index)
    if not is_indexed and args.corpus is not None and args.encoder is None and not args.bm25:
        raise InputError("Say how to weigh the corpus's texts: add --encoder MODEL or --bm25.")
    if args.vectors is not None and (args.encoder is not None or args.bm25):
        raise InputError("--vectors have their weights already. Leave out --encoder and --bm25, or give --corpus.")
    return args
