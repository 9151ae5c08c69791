"""The flags and the parsing that commands share."""

import argparse
import logging
from collections.abc import Callable, Sequence
from typing import Any

from .. import __version__
from .._engines.placement import Placement
from .._formats.corpus.roles import QUOTINGS
from .._query.where import from_json
from .._query.where import parse as parse_where
from .._util.arguments import checked_positive
from .._util.errors import InputError
from .._util.progress import show_progress

Group = argparse._ArgumentGroup  # noqa: SLF001 - argparse has no public name for it


def new_parser(command: str, description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(prog=f"python -m gpusparse_pyserini.{command}", description=description)


def parse(parser: argparse.ArgumentParser, argv: list[str], pyserini_flags: Sequence[str] = ()) -> argparse.Namespace:
    """Add --quiet and --version, parse the command line, and act on those two.

    An abbreviation that Pyserini accepts for one of `pyserini_flags` keeps its meaning beside our own flags.
    """
    parser.add_argument("--quiet", action="store_true", help="print no progress or notes, only warnings and errors")
    parser.add_argument("--version", action="version", version=f"gpusparse_pyserini {__version__}")
    args = parser.parse_args([_spelled_out(word, pyserini_flags, flags_of(parser)) for word in argv])
    if args.quiet:
        logging.getLogger("gpusparse_pyserini").setLevel(logging.WARNING)
        show_progress(False)
    return args


def _spelled_out(word: str, pyserini_flags: Sequence[str], all_flags: Sequence[str]) -> str:
    start, equals, value = word.partition("=")
    matches = [flag for flag in pyserini_flags if flag.startswith(start)]
    if start.startswith("--") and start not in all_flags and len(matches) == 1:
        return matches[0] + equals + value
    return word


def flags_of(parser: argparse.ArgumentParser) -> list[str]:
    return list(parser._option_string_actions)  # noqa: SLF001 - argparse has no public list of them


def positive_integer(text: str) -> int:
    """The argparse type of a flag that counts something."""
    try:
        return checked_positive("it", text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


class _Where(argparse.Action):
    """A flag that is given twice means both filters, so that neither is dropped."""

    def __call__(self, parser: object, namespace: object, values: Any, option_string: str | None = None) -> None:
        try:
            parse_where(where := from_json(values))
        except InputError as error:
            raise InputError(f"{option_string}: {error}") from None
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, {"$and": [earlier, where]} if earlier else where)


def add_where_flag(add: Callable[..., object], flag: str, purpose: str) -> None:
    add(flag, action=_Where, metavar="JSON", help=f"""{purpose}, such as '{{"year": {{"$gte": 2020}}}}'""")


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `placement` reads."""
    group = parser.add_argument_group("where to search")
    group.add_argument(
        "--device", help="cpu, cuda, cuda:1, cuda:0,cuda:1 or all (default: a GPU; `search` skips it for a small job)"
    )
    group.add_argument("--gpu-memory", metavar="SIZE", help="the most to use on each GPU, such as 8G")
    group.add_argument("--shards", type=positive_integer, metavar="N", help="cut the index into N ranges")
    group.add_argument("--ray-address", metavar="ADDRESS", help="search on this Ray cluster; local starts one")


def placement(args: argparse.Namespace) -> Placement:
    return Placement(args.device, args.gpu_memory, args.shards, args.ray_address)


def add_corpus_flags(parser: argparse.ArgumentParser) -> Group:
    group = parser.add_argument_group("reading a corpus (a field is a name, or a column's number from 1)")
    add = group.add_argument
    add("--id-field", metavar="NAME", help="the field of each document's id (default: id, _id, docid and the like)")
    add("--text-fields", nargs="+", metavar="NAME", help="the fields to index (default: contents, or title and text)")
    add("--quoting", choices=QUOTINGS, help="whether a table's quotes mark cells or are text (default: as it shows)")
    return group


def corpus_keywords(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("id_field", "text_fields", "quoting")}
