"""The flags that say how to read a corpus, which the convert, update and serve commands share."""

import argparse
from typing import Any

from .._formats.corpus.roles import QUOTINGS
from .flags import Group


def add_corpus_flags(parser: argparse.ArgumentParser) -> Group:
    group = parser.add_argument_group("reading a corpus (a field is a name, or a column's number from 1)")
    add = group.add_argument
    add("--id-field", metavar="NAME", help="the field of each document's id (default: id, _id, docid and the like)")
    add("--text-fields", nargs="+", metavar="NAME", help="the fields to index (default: contents, or title and text)")
    add("--quoting", choices=QUOTINGS, help="whether a table's quotes mark cells or are text (default: as it shows)")
    return group


def corpus_keywords(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("id_field", "text_fields", "quoting")}
