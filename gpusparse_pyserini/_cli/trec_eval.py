"""Pyserini's `eval.trec_eval`: the eval command, with what Pyserini prints around it and what its function returns."""

import argparse
import logging
from collections.abc import Sequence
from typing import NoReturn

from .._eval.measures import JUDGED
from .._formats.runs.reader import NO_TAG
from .._util.errors import InputError
from .eval import add_flags, report
from .flags import flags_of, new_parser, parse

_log = logging.getLogger(__name__)

_DESCRIPTION = "Score a run, and print what pyserini.eval.trec_eval prints."


class _RaisingParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"trec_eval: {message}")


def main(argv: list[str]) -> None:
    parser = add_flags(new_parser("eval.trec_eval", _DESCRIPTION))
    _print_report(parse(parser, argv, flags_of(parser)))


def last_values(argv: Sequence[str], needs_queries: bool) -> dict[str, float]:
    """Print the report, and return the last value that it has for each qid and for `all`."""
    args = add_flags(_RaisingParser("trec_eval")).parse_args(_without_program_name(list(map(str, argv))))
    if needs_queries and not args.per_query:
        raise AssertionError("Each query's values need -q. Add it to the arguments, after the first.")
    rows = (line.split("\t") for line in _print_report(args))
    return {qid: float(value) for name, qid, value in rows if name.strip() != "runid"}


def _print_report(args: argparse.Namespace) -> list[str]:
    tag, lines = report(args)
    if tag == NO_TAG:
        print("msmarco run detected. Converting to trec...")
    print("\n".join(lines))
    return lines


def _without_program_name(argv: list[str]) -> list[str]:
    """Pyserini takes out the flags that it adds to trec_eval's, and then drops the first word, whatever that is."""
    if argv[:1] == ["-remove-unjudged"]:
        return argv[:1] + _without_program_name(argv[1:])
    if argv[:1] == ["-m"] and "".join(argv[1:2]).startswith(f"{JUDGED}."):
        return argv[:2] + _without_program_name(argv[2:])
    if argv and argv[0].startswith("-"):
        _log.warning("As in Pyserini, trec_eval ignores its first argument, %s. Put a program's name first.", argv[0])
    return argv[1:]
