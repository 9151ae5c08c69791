"""The search command's flags: all of Pyserini's, and a few of our own."""

import argparse

from .._eval.inputs import QRELS_FORMS
from .._formats.runs.writer import RUN_FORMATS
from .._formats.topics.reader import TOPICS_FORMATS
from .._util.errors import InputError
from .flags import add_device_flags, add_where_flag, flags_of, new_parser, parse, positive_integer
from .option_flags import (
    IMPACT_FLAGS,
    TEXT_FLAGS,
    add_encoder_options,
    add_feedback_flags,
    add_feedback_settings,
    add_impact_flags,
    add_text_flags,
    check_encoders,
    feedback,
    given_flags,
)

_REFUSED = {
    "is for dense search. Leave it out, or use Pyserini.": "--dense --hnsw --flat --ef-search",
    "is not supported, since its scores are no sum over a query's terms. Use Pyserini.": "--dismax --dismax.tiebreaker",
}


class _Refused(argparse.Action):
    def __call__(self, parser: object, namespace: object, values: object, option_string: str | None = None) -> None:
        raise InputError(f"{option_string} {self.const}")


def parse_flags(argv: list[str]) -> argparse.Namespace:
    parser = new_parser("search", "Search an index, and write the run that pyserini.search.lucene would.")
    _add_job_flags(parser)
    add_text_flags(parser)
    impact_group, feedback_group = add_impact_flags(parser), add_feedback_flags(parser)
    _add_flags_for_hits(parser)
    pyserini_flags = flags_of(parser)
    add_encoder_options(impact_group)
    add_feedback_settings(feedback_group)
    _add_own_flags(parser)
    args = parse(parser, argv, pyserini_flags)
    _check_kind(parser, args)
    _check(args)
    check_encoders(args)
    feedback(args)  # so that a wrong one shows before the index loads
    return args


def _check_kind(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Pyserini would ignore a flag of the other kind of search, and write a run that was not meant."""
    if args.impact and (flags := given_flags(parser, args, TEXT_FLAGS)):
        raise InputError(f"{flags[0]} is for BM25 and other text search. Leave out either that or --impact.")
    if not args.impact and (flags := given_flags(parser, args, IMPACT_FLAGS)):
        raise InputError(f"{flags[0]} is for impact search. Add --impact, or leave it out for BM25.")


def _check(args: argparse.Namespace) -> None:
    problems = {
        f"--topics-format {args.topics_format} is for dense search. Use Pyserini for that.": (
            args.topics_format not in TOPICS_FORMATS
        ),
        "--prcl needs a vectorizer. Name one with --prcl.vectorizer.": args.prcl and not args.vectorizer,
        "--qrels cannot score a KILT run. Choose another --output-format.": args.qrels and args.output_format == "kilt",
        "--prcl takes at most two classifiers.": len(args.prcl) > 2,
    }
    for problem, is_present in problems.items():
        if is_present:
            raise InputError(problem)


def _add_job_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--index", required=True, help="a converted index, a Lucene one to convert once, or a prebuilt one's name")
    add("--topics", required=True, help="a file (id, tab and query, or others), a Pyserini name or an ir_datasets id")
    add("--topics-format", choices=[*TOPICS_FORMATS, "multimodal", "mbeir"], default="default", metavar="FORMAT",
        help=", ".join(TOPICS_FORMATS))  # fmt: skip
    add("--output", metavar="FILE", help="the run, or - for standard output (default: run.TOPICS.bm25.txt)")
    add("--output-format", choices=RUN_FORMATS, default="trec", help="the format of the run (default: trec)")
    add("--impact", action="store_true", help="impact search, as for SPLADE or uniCOIL (default: BM25)")
    add("--hits", type=positive_integer, default=1000, metavar="N", help="hits per query (default: 1000)")
    add("--batch-size", type=int, metavar="N", help="accepted; batches are sized to the device")
    add("--threads", type=int, metavar="N", help="accepted; all cores are used")


def _add_flags_for_hits(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("classifier feedback").add_argument
    add("--prcl", choices=["lr", "svm"], nargs="+", default=[], help="rescore with Pyserini's classifiers")
    add(
        "--prcl.vectorizer",
        dest="vectorizer",
        choices=["TfidfVectorizer", "BM25Vectorizer"],
        help="the documents' features",
    )
    add("--prcl.r", dest="r", type=positive_integer, default=10, help="positive examples (default: 10)")
    add("--prcl.n", dest="n", type=positive_integer, default=100, help="negative examples (default: 100)")
    add("--prcl.alpha", dest="alpha", type=float, default=0.5, help="the classifier's share (default: 0.5)")

    add = parser.add_argument_group("after the search").add_argument
    add("--remove-query", action="store_true", help="drop the hit whose docid is the query's id")
    add("--remove-duplicates", action="store_true", help="keep the first hit with each docid")
    add("--max-passage", action="store_true", help="keep each document's best passage")
    add("--max-passage-hits", type=positive_integer, default=100, metavar="N", help="documents to keep (default: 100)")
    add("--max-passage-delimiter", default="#", metavar="TEXT", help="what ends a document's id (default: #)")

    for reason, flags in _REFUSED.items():
        for flag in flags.split():
            _refuse(parser, flag, reason)


def _add_own_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("beyond Pyserini").add_argument
    add("--qrels", help=f"print the run's measures against {QRELS_FORMS}")
    add_where_flag(add, "--where", "search only the documents whose fields match")
    add_device_flags(parser)
    for flag in ("--rm3", "--rocchio"):  # not among Pyserini's above, since 1.6 lacks them and accepts --rm
        _refuse(parser, f"{flag}-py", f"is not supported: it is Pyserini's own feedback, not Anserini's. Use {flag}.")


def _refuse(parser: argparse.ArgumentParser, flag: str, reason: str) -> None:
    parser.add_argument(flag, action=_Refused, nargs="*", const=reason, help=argparse.SUPPRESS)
