"""The search command's flags: all of Pyserini's, and a few of our own."""

import argparse

from .._formats.run_writer import RUN_FORMATS
from .._formats.topics.reader import TOPICS_FORMATS
from .._util.errors import InputError
from .._workflows.inputs import QRELS_FORMS
from .flags import add_device_flags, flags_of, new_parser, parse, positive_integer

_NOT_IMPACT = {
    "BM25 and other lexical search": "--bm25 --bm25qs --k1 --b --qld --fields --dismax --dismax.tiebreaker --stopwords",
    "dense search": "--dense --hnsw --flat --ef-search",
}


class _Refused(argparse.Action):
    def __call__(self, parser: object, namespace: object, values: object, option_string: str | None = None) -> None:
        raise InputError(f"{option_string} {self.const}")


def parse_flags(argv: list[str]) -> argparse.Namespace:
    parser = new_parser("search", "Search an impact index, and write the run that pyserini.search.lucene would.")
    _add_pyserini_flags(parser)
    pyserini_flags = flags_of(parser)
    _add_own_flags(parser)
    args = parse(parser, argv, pyserini_flags)
    _check(args)
    return args


def _check(args: argparse.Namespace) -> None:
    problems = {
        "Only impact search is supported. Add --impact, or use Pyserini for BM25.": not args.impact,
        "--language is for BM25: impact search does not analyse its queries. Leave it out.": args.language != "en",
        f"--topics-format {args.topics_format} is for dense search. Use Pyserini for that.": (
            args.topics_format not in TOPICS_FORMATS
        ),
        "Give either --encoder or --onnx-encoder, not both.": args.encoder and args.onnx_encoder,
        "Give either --pretokenized or --tokenizer, not both.": args.pretokenized and args.tokenizer is not None,
        "--encoded-corpus needs a SLIM model. Name one with --encoder.": args.encoded_corpus and args.onnx_encoder,
        "--prcl needs a vectorizer. Name one with --prcl.vectorizer.": args.prcl and not args.vectorizer,
        "--qrels cannot score a KILT run. Choose another --output-format.": args.qrels and args.output_format == "kilt",
        "--prcl takes at most two classifiers.": len(args.prcl) > 2,
    }
    for problem, is_present in problems.items():
        if is_present:
            raise InputError(problem)


def _add_pyserini_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--index", required=True, help="a converted index, a Lucene one to convert once, or a prebuilt one's name")
    add("--topics", required=True, help="a file (id, tab and query, or others), a Pyserini name or an ir_datasets id")
    add("--topics-format", choices=[*TOPICS_FORMATS, "multimodal", "mbeir"], default="default", metavar="FORMAT",
        help=", ".join(TOPICS_FORMATS))  # fmt: skip
    add("--output", metavar="FILE", help="the run, or - for standard output (default: run.TOPICS.bm25.txt)")
    add("--output-format", choices=RUN_FORMATS, default="trec")
    add("--impact", action="store_true", help="impact search, the only kind here")
    add("--hits", type=positive_integer, default=1000, metavar="N", help="hits per query (default: 1000)")
    add("--min-idf", type=float, default=0, metavar="IDF", help="drop query terms whose idf is not above this")
    add("--batch-size", type=int, metavar="N", help="accepted; batches are sized to the device")
    add("--threads", type=int, metavar="N", help="accepted; all cores are used")
    add("--language", default="en", help=argparse.SUPPRESS)

    add = parser.add_argument_group("encoding (by default, a token's weight is how often it is repeated)").add_argument
    add("--encoder", metavar="NAME", help="a SPLADE, uniCOIL or SLIM model, splade:NAME and the like, or a table")
    add("--onnx-encoder", metavar="NAME", help="one of Anserini's, such as SpladePlusPlusEnsembleDistil")
    add("--encoded-corpus", metavar="DIR", help="rerank with SLIM's token vectors, by folder or name")
    add("--tokenizer", metavar="NAME", help="first split each query with this Hugging Face tokenizer")
    add("--pretokenized", action="store_true", help="accepted; queries are never analysed")

    add = parser.add_argument_group("feedback").add_argument
    add("--rm3", action="store_true", help="expand queries with RM3")
    add("--rocchio", action="store_true", help="expand queries with Rocchio")
    add("--rocchio-use-negative", action="store_true", help="with --rocchio, move away from the last hits too")
    add("--prcl", choices=["lr", "svm"], nargs="+", default=[], help="rescore with Pyserini's classifiers")
    add("--prcl.vectorizer", dest="vectorizer", choices=["TfidfVectorizer", "BM25Vectorizer"])
    add("--prcl.r", dest="r", type=positive_integer, default=10, help="positive examples (default: 10)")
    add("--prcl.n", dest="n", type=positive_integer, default=100, help="negative examples (default: 100)")
    add("--prcl.alpha", dest="alpha", type=float, default=0.5, help="the classifier's share (default: 0.5)")

    add = parser.add_argument_group("after the search").add_argument
    add("--remove-query", action="store_true", help="drop the hit whose docid is the query's id")
    add("--remove-duplicates", action="store_true", help="keep the first hit with each docid")
    add("--max-passage", action="store_true", help="keep each document's best passage")
    add("--max-passage-hits", type=positive_integer, default=100, metavar="N", help="documents to keep (default: 100)")
    add("--max-passage-delimiter", default="#", metavar="TEXT", help="what ends a document's id (default: #)")

    for kind, flags in _NOT_IMPACT.items():
        for flag in flags.split():
            _refuse(parser, flag, f"is for {kind}, and this is impact search. Leave it out, or use Pyserini.")


def _add_own_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("beyond Pyserini").add_argument
    add("--qrels", help=f"print the run's measures against {QRELS_FORMS}")
    add("--fractional-weights", action="store_true", help="score fractional query weights without truncating")
    add("--max-query-length", type=positive_integer, metavar="N", help="tokens that --encoder reads of a query")
    add("--exact-encoding", action="store_true", help="encode one query at a time on the CPU, as Pyserini does")
    add_device_flags(parser)
    for flag in ("--rm3", "--rocchio"):  # not among Pyserini's above, since 1.6 lacks them and accepts --rm
        _refuse(parser, f"{flag}-py", f"does not work with --impact, in Pyserini either. Use {flag}.")


def _refuse(parser: argparse.ArgumentParser, flag: str, reason: str) -> None:
    parser.add_argument(flag, action=_Refused, nargs="*", const=reason, help=argparse.SUPPRESS)
