"""The flags for RM3 and Rocchio."""

import argparse
from collections.abc import Callable
from typing import Any

from .._eval.text_settings import FeedbackSettings
from .._util.arguments import Coefficient, Count, Share, checked
from .._util.errors import InputError
from .flags import Group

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
        "beta": (Coefficient, "that of the first hits (default: 0.75)"),
        "gamma": (Coefficient, "that of the last hits (default: 0.15)"),
    },
}
_OF_THE_LAST_HITS = ("bottom_fb_terms", "bottom_fb_docs", "gamma")


def add_feedback_flags(parser: argparse.ArgumentParser) -> Group:
    """Those that Pyserini has."""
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


def feedback_settings(args: argparse.Namespace) -> FeedbackSettings:
    """A setting that would have no effect is an error."""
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
    return FeedbackSettings(rm3 if args.rm3 else None, rocchio if args.rocchio else None)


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
