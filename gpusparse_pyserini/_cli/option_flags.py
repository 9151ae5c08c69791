"""The flags that the search, serve and verify commands share, and the options of a call that they describe."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._analysis.queries import WHITESPACE, Recipe, recipe_for
from .._encoders.base import EncoderOptions
from .._encoders.choice import load_encoder
from .._formats.stopwords import read_stopwords
from .._formats.text import input_path
from .._java.catalogue import could_be_a_name, fetch_corpus
from .._query.similarity import Bm25, Qld
from .._search.feedback.methods import Rm3, Rocchio
from .._search.opening import Kind
from .._search.options import Feedback, SearchOptions
from .._search.slim import SlimReranker
from .._util.arguments import Coefficient, Count, Number, Share, checked
from .._util.errors import InputError
from .flags import Group, positive_integer

_log = logging.getLogger(__name__)

IMPACT_FLAGS = (
    *("--encoder", "--onnx-encoder", "--encoded-corpus", "--min-idf"),
    *("--fractional-weights", "--max-query-length", "--exact-encoding", "--allow-other-model"),
)
TEXT_FLAGS = ("--bm25", "--k1", "--b", "--bm25qs", "--qld", "--fields", "--language", "--stopwords")

_PLAIN, _EXPANDED = ("", "-slim", "-full"), (".d2q-t5", ".d2q-t5-docvectors")
# The k1 and b that Pyserini's search command picks by the name in --index. Its server does not.
_TUNED = {
    "msmarco-passage": Bm25(0.82, 0.68),
    "msmarco-v1-passage-d2q-t5": Bm25(2.18, 0.86),
    **{f"msmarco-v1-passage{ending}": Bm25(0.82, 0.68) for ending in _PLAIN},
    **{f"msmarco-v1-passage{ending}": Bm25(2.18, 0.86) for ending in _EXPANDED},
    **{f"msmarco-v1-doc{ending}": Bm25(4.46, 0.82) for ending in _PLAIN},
    **{f"msmarco-v1-doc{ending}": Bm25(4.68, 0.87) for ending in _EXPANDED},
    **{f"msmarco-v1-doc-segmented{ending}": Bm25(2.16, 0.61) for ending in _PLAIN},
    **{f"msmarco-v1-doc-segmented{ending}": Bm25(2.56, 0.59) for ending in _EXPANDED},
}

# Each method's settings, named as the arguments of `set_rm3` and `set_rocchio`.
_SETTINGS: dict[str, dict[str, tuple[Any, str]]] = {
    "rm3": {
        "fb_terms": (Count, "terms to add (default: 10)"),
        "fb_docs": (Count, "first hits to take them from (default: 10)"),
        "original_query_weight": (Share, "the query's own share (default: 0.5)"),
    },
    "rocchio": {
        "top_fb_terms": (Count, "terms to add (default: 10)"),
        "top_fb_docs": (Count, "first hits to take them from (default: 10)"),
        "bottom_fb_terms": (Count, "terms to move away from (default: 10)"),
        "bottom_fb_docs": (Count, "last hits to take those from (default: 10)"),
        "alpha": (Coefficient, "the weight of the query (default: 1)"),
        "beta": (Coefficient, "the weight of the first hits (default: 0.75)"),
        "gamma": (Coefficient, "the weight of the last hits (default: 0.15)"),
    },
}
_OF_THE_LAST_HITS = ("bottom_fb_terms", "bottom_fb_docs", "gamma")


def add_feedback_flags(parser: argparse.ArgumentParser) -> Group:
    """Add the flags for feedback that Pyserini has."""
    group = parser.add_argument_group("feedback")
    add = group.add_argument
    add("--rm3", action="store_true", help="expand queries with RM3")
    add("--rocchio", action="store_true", help="expand queries with Rocchio")
    add("--rocchio-use-negative", action="store_true", help="with --rocchio, move away from the last hits too")
    return group


def add_feedback_settings(group: Group) -> None:
    group.add_argument("--rm3-no-term-filter", action="store_true", help="add any term, not only those of a-z and 0-9")
    for method, settings in _SETTINGS.items():
        for name, (kind, help) in settings.items():
            group.add_argument(
                _flag(method, name), type=_number(kind), metavar="N" if kind is Count else "X", help=help
            )


def feedback(args: argparse.Namespace, analyzer: Recipe | None = None) -> Feedback | None:
    """With both methods, Rocchio replaces RM3, as in Pyserini. A setting that would have no effect is an error."""
    rm3, rocchio = (_given(args, method) for method in _SETTINGS)
    flags = [_flag("rm3", name) for name in rm3]
    if getattr(args, "rm3_no_term_filter", False):
        rm3["filter_terms"], flags = False, [*flags, "--rm3-no-term-filter"]
    if flags and (args.rocchio or not args.rm3):
        raise InputError(f"{flags[0]} is a setting of RM3. Give it with --rm3, and without --rocchio.")
    for name in rocchio:
        if not args.rocchio or (name in _OF_THE_LAST_HITS and not args.rocchio_use_negative):
            needed = "--rocchio" + " --rocchio-use-negative" * (name in _OF_THE_LAST_HITS)
            raise InputError(f"{_flag('rocchio', name)} has no effect without {needed}. Add that, or leave it out.")
    if args.rocchio_use_negative:
        rocchio = {"gamma": 0.15, "use_negative": True} | rocchio
    method = Rocchio(**rocchio) if args.rocchio else Rm3(**rm3) if args.rm3 else None
    return None if method is None else Feedback(method, analyzer, args.rm3)


def _given(args: argparse.Namespace, method: str) -> dict[str, Any]:
    values = {name: getattr(args, f"{method}_{name}", None) for name in _SETTINGS[method]}
    return {name: value for name, value in values.items() if value is not None}


def _flag(method: str, name: str) -> str:
    return f"--{method}-{name.replace('_', '-')}"


def _number(kind: Any) -> Callable[[str], float]:
    def number(text: str) -> float:
        try:
            return checked("it", int(text) if kind is Count else float(text), kind)
        except ValueError:
            raise argparse.ArgumentTypeError(f"it must be {kind.__metadata__[0].description}, not {text!r}.") from None

    return number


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
    add("--pretokenized", action="store_true", help="only split queries at whitespace")


def given_flags(parser: argparse.ArgumentParser, args: argparse.Namespace, flags: tuple[str, ...]) -> list[str]:
    """The flags among these that have another value than their default."""
    names = {flag: flag.removeprefix("--").replace("-", "_") for flag in flags}
    defaults = {name: [parser.get_default(name)] for name in names.values()}
    defaults |= {"language": [None, "en"], "min_idf": [None, 0]}  # scripts pass Pyserini's own defaults
    return [flag for flag, name in names.items() if getattr(args, name) not in defaults[name]]


def chosen_kind(
    parser: argparse.ArgumentParser, args: argparse.Namespace, of_impact: tuple[str, ...], of_text: tuple[str, ...]
) -> Kind | None:
    """The kind of search that the flags ask for, if they ask for one. Both together are an error."""
    for_impact, for_text = given_flags(parser, args, of_impact), given_flags(parser, args, of_text)
    if for_impact and for_text:
        raise InputError(f"{for_impact[0]} is for impact search, and {for_text[0]} for text search. Give one of them.")
    return "impact" if for_impact else "text" if for_text else None


def text_options(args: argparse.Namespace, is_tokenized: bool = False, tunes_by_name: bool = True) -> SearchOptions:
    similarity, fields = Qld() if args.qld else _bm25(args, tunes_by_name), _boosts(args.fields or [])
    query_side = Bm25(args.k1 or 0.9, args.b or 0.4) if args.bm25qs else None  # as in Pyserini, even for a 0
    analyzer = of_language = recipe_for(args.language) if args.language else None
    if args.stopwords:
        analyzer = Recipe(stopwords=read_stopwords(input_path(args.stopwords)))
    elif args.pretokenized or is_tokenized:
        analyzer = WHITESPACE
    # Pyserini sets feedback up before it replaces the language's analyzer.
    expansion = feedback(args, of_language)
    return SearchOptions(
        similarity=similarity, fields=fields, query_side=query_side, analyzer=analyzer, feedback=expansion
    )


def _bm25(args: argparse.Namespace, tunes_by_name: bool) -> Bm25:
    if (args.k1 is None) != (args.b is None):
        raise InputError("Give both --k1 and --b, or neither. Their defaults are 0.9 and 0.4.")
    if args.k1 is not None:
        return Bm25(args.k1, args.b)
    if tuned := _TUNED.get(args.index) if tunes_by_name else None:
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


def add_impact_flags(parser: argparse.ArgumentParser) -> Group:
    """Add the flags for impact search that Pyserini has."""
    group = parser.add_argument_group("impact search (with no encoder, a query's weight is a count of repeats)")
    add = group.add_argument
    add("--encoder", metavar="NAME", help="a SPLADE, uniCOIL or SLIM model, splade:NAME and the like, or a table")
    add("--onnx-encoder", metavar="NAME", help="one of Anserini's, such as SpladePlusPlusEnsembleDistil")
    add("--encoded-corpus", metavar="DIR", help="rerank with SLIM's token vectors, by folder or name")
    add("--tokenizer", metavar="NAME", help="first split each query with this Hugging Face tokenizer, for BM25 too")
    add_min_idf(group)
    return group


def add_min_idf(group: Group | argparse.ArgumentParser) -> None:
    default = "0 for an index from Lucene, CIFF or JSON vectors, as in Pyserini; otherwise all terms count"
    group.add_argument(
        "--min-idf",
        type=float,
        metavar="IDF",
        help=f"drop query terms whose idf is not above this (default: {default})",
    )


def add_encoder_options(group: Group) -> None:
    add = group.add_argument
    add("--fractional-weights", action=argparse.BooleanOptionalAction,
        help="score all weights as floats, or none (default: truncate a table's, as Pyserini does)")  # fmt: skip
    add("--max-query-length", type=positive_integer, metavar="N", help="tokens that --encoder reads of a query")
    add("--exact-encoding", action=argparse.BooleanOptionalAction, default=True,
        help="give a query Pyserini's weights, as is the default, or be faster and let a few move by one")  # fmt: skip
    add("--allow-other-model", action="store_true", help="accept an --encoder other than the documents' own")


def check_encoders(args: argparse.Namespace) -> None:
    if args.encoder and args.onnx_encoder:
        raise InputError("Give either --encoder or --onnx-encoder, not both.")
    if args.pretokenized and args.tokenizer is not None:
        raise InputError("Give either --pretokenized or --tokenizer, not both.")
    if args.encoded_corpus and args.onnx_encoder:
        raise InputError("--encoded-corpus needs a SLIM model. Name one with --encoder.")


def impact_options(args: argparse.Namespace) -> SearchOptions:
    """Loads the encoder. Do so before the engine opens, which then sees how much GPU memory a model has left."""
    of_encoder = EncoderOptions(args.device, args.max_query_length, args.exact_encoding)
    encoder = load_encoder(
        args.encoder or args.onnx_encoder or None, "onnx" if args.onnx_encoder else "pytorch", of_encoder
    )
    reranker = None
    if args.encoder and (corpus := args.encoded_corpus) is not None:
        reranker = SlimReranker(Path(fetch_corpus(corpus) if could_be_a_name(corpus) else corpus))
    return SearchOptions(
        feedback=feedback(args),
        encoder=encoder,
        is_pretokenized=args.pretokenized or args.tokenizer is not None,
        min_idf=min_idf(args),
        fractional_weights=args.fractional_weights,
        follows_anserini=bool(args.onnx_encoder),
        reranker=reranker,
    )


def min_idf(args: argparse.Namespace) -> float | None:
    return None if args.min_idf is None else checked("min_idf", args.min_idf, Number)
