"""The flags for text search, which the search, verify and serve commands share."""

import argparse
import logging

from .._analysis.queries import PRETOKENIZED
from .._eval.text_settings import TextSettings, tuned_bm25
from .._formats.text import input_path
from .._index.manifest import Method
from .._query.similarity import Bm25
from .._util.errors import InputError
from .feedback_flags import feedback_settings

_log = logging.getLogger(__name__)

TEXT_FLAGS = ("--bm25", "--k1", "--b", "--bm25qs", "--qld", "--fields", "--language", "--stopwords")


def add_text_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("text search, without --impact").add_argument
    add("--bm25", action="store_true", help="score with BM25, as is the default")
    add("--k1", type=float, help="with --b (default: 0.9; `search` has Pyserini's for prebuilt MS MARCO indexes)")
    add("--b", type=float, help="with --k1 (default: 0.4, with the same exception)")
    add("--bm25qs", action="store_true", help="weigh the query's terms with BM25 too")
    add("--qld", action="store_true", help="score by query likelihood, with Dirichlet smoothing")
    add("--fields", nargs="+", metavar="NAME=BOOST", help="the fields to search (default: contents=1)")
    add("--language", metavar="CODE", help="analyse queries as this language, such as zh (default: the index's, or en)")
    add("--stopwords", metavar="FILE", help="analyse queries as English with these stop words, one on each line")
    add("--pretokenized", action="store_true", help="only split queries at whitespace, which needs no Java")


def given_flags(parser: argparse.ArgumentParser, args: argparse.Namespace, flags: tuple[str, ...]) -> list[str]:
    """Those of some flags that do not have their default."""
    names = {flag: flag.removeprefix("--").replace("-", "_") for flag in flags}
    defaults = {name: [parser.get_default(name)] for name in names.values()}
    defaults |= {"language": [None, "en"], "min_idf": [None, 0]}  # scripts pass Pyserini's own defaults
    return [flag for flag, name in names.items() if getattr(args, name) not in defaults[name]]


def chosen_kind(
    parser: argparse.ArgumentParser, args: argparse.Namespace, of_impact: tuple[str, ...], of_text: tuple[str, ...]
) -> tuple[bool, bool]:
    """Whether the flags ask for impact search, and whether for text search. Both together are an error."""
    for_impact, for_text = given_flags(parser, args, of_impact), given_flags(parser, args, of_text)
    if for_impact and for_text:
        raise InputError(f"{for_impact[0]} is for impact search, and {for_text[0]} for text search. Give one of them.")
    return bool(for_impact), bool(for_text)


def text_settings(
    args: argparse.Namespace, method: Method, is_tokenized: bool = False, tunes_by_name: bool = True
) -> TextSettings:
    """Pyserini's search command picks k1 and b by the index's name, and its server does not."""
    return TextSettings(
        bm25=None if args.qld else _bm25(args, tunes_by_name),
        query_side=Bm25(args.k1 or 0.9, args.b or 0.4) if args.bm25qs else None,  # as in Pyserini, even for a 0
        fields=_boosts(args.fields or []),
        language=args.language or method.language or "en",
        is_pretokenized=args.pretokenized or is_tokenized or (args.language or method.language) == PRETOKENIZED,
        stopwords=input_path(args.stopwords) if args.stopwords else None,
        feedback=feedback_settings(args),
    )


def _bm25(args: argparse.Namespace, tunes_by_name: bool) -> Bm25:
    if (args.k1 is None) != (args.b is None):
        raise InputError("Give both --k1 and --b, or neither. Their defaults are 0.9 and 0.4.")
    if args.k1 is not None:
        return Bm25(args.k1, args.b)
    if tuned := tuned_bm25(args.index) if tunes_by_name else None:
        _log.info("Using k1 = %s and b = %s, as Pyserini does for %s.", tuned.k1, tuned.b, args.index)
    return tuned or Bm25()


def _boosts(pairs: list[str]) -> dict[str, float]:
    boosts = {}
    for pair in pairs:
        name, _, boost = pair.partition("=")
        try:
            boosts[name] = float(boost)
        except ValueError:
            raise InputError(f"--fields cannot read {pair!r}. Give pairs such as contents=1 title=0.5.") from None
    return boosts
