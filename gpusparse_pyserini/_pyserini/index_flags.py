"""Anserini's flags for indexing, which the index command and `LuceneIndexer` both take."""

import argparse
import logging
import re
from collections.abc import Iterable
from pathlib import Path

from .._analysis.queries import recipe_for
from .._formats.anserini.documents import CollectionClass, Schema
from .._index.fields import CONTENTS
from .._index.manifest import Analysis
from .._ingest.anserini import Plan
from .._ingest.options import analysis_of
from .._util.errors import InputError

_log = logging.getLogger(__name__)

_GENERATOR = "DefaultLuceneDocumentGenerator"
_SHORT_STEMMERS = {"p": "porter", "k": "krovetz"}
_WITH_PYSERINI = "Build that index with Pyserini. It can be searched here as it is."
# Flags that the help leaves out, each with whether it takes a value.
_WITHOUT_EFFECT = {"memoryBuffer": True, "verbose": False, "shard.current": True}
_WITHOUT_EFFECT |= {"tweet.keepRetweets": False, "tweet.keepUrls": False, "tweet.stemming": False}
_WITHOUT_EFFECT |= {"tweet.maxId": True, "tweet.deletedIdsFile": True}
_UNSUPPORTED = {"whitelist": True, "bm25.accurate": False, "analyzeWithHuggingFaceTokenizer": True}
_UNSUPPORTED |= {"useCompositeAnalyzer": False, "useAutoCompositeAnalyzer": False}


def with_two_dashes(words: Iterable[str]) -> list[str]:
    """Anserini spells a flag with one dash, and Pyserini with one or two."""
    return [f"-{word}" if re.match(r"-[a-z][a-zA-Z]", word) else word for word in words]


def add_index_flags(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    add = parser.add_argument
    add("--collection", required=True, metavar="CLASS", help=", ".join(CollectionClass))
    add("--input", required=True, metavar="DIR", help="the collection's folder")
    add("--index", type=Path, required=True, metavar="DIR", help="the folder to write, which may not hold Lucene's")
    add("--fields", nargs="+", action="extend", default=[], metavar="NAME", help="fields to index beside contents")
    add("--impact", action="store_true", help="index for impact search, with no document lengths")
    add("--uniqueDocid", action="store_true", help="of documents with one id, keep only the last")
    add("--optimize", action="store_true", help="leave documents that --uniqueDocid replaced out of the statistics")
    add("--storeRaw", action="store_true", help="keep each whole record")
    add("--storeContents", action="store_true", help="keep the text of each indexed field")
    add("--overwrite", action="store_true", help="replace an index even if the update command has changed it")
    add("--append", action="store_true", help=argparse.SUPPRESS)
    add("--options", action="help", help=argparse.SUPPRESS)

    group = parser.add_argument_group("analysis")
    add = group.add_argument
    add("--language", default="en", metavar="CODE", help="the analyzer's language, such as zh (default: en)")
    add("--pretokenized", action="store_true", help="only split texts at whitespace")
    add("--stemmer", type=str.lower, metavar="NAME", help="for English: porter (the default), krovetz or none")
    add = group.add_mutually_exclusive_group().add_argument
    add("--keepStopwords", action="store_true", help="for English: index stop words too")
    add("--stopwords", metavar="FILE", help="for English: other stop words than Lucene's, one on each line")

    add = parser.add_argument_group("accepted, with no effect").add_argument
    add("--generator", default=_GENERATOR, metavar="CLASS", help=f"only {_GENERATOR}")
    add("--threads", type=int, metavar="N", help="all cores are used")
    add("--storeDocvectors", action="store_true", help="feedback and document vectors work without it")
    add("--storePositions", action="store_true", help="no positions are kept")
    add("--shard.count", type=int, default=1, help=argparse.SUPPRESS)
    for name, takes_value in (_WITHOUT_EFFECT | _UNSUPPORTED).items():
        add(f"--{name}", action="store" if takes_value else "store_true", help=argparse.SUPPRESS)


def plan_of(args: argparse.Namespace) -> Plan:
    _refuse_unsupported(args)
    names = (name for words in args.fields for name in words.split())
    fields = tuple(name for name in dict.fromkeys(names) if name not in ("id", CONTENTS))
    schema = Schema(CollectionClass(args.collection), fields, args.storeRaw, args.storeContents)
    choices = args.impact, args.uniqueDocid, args.optimize, args.append, args.overwrite
    return Plan(args.index, schema, _analysis(args), *choices)


def _refuse_unsupported(args: argparse.Namespace) -> None:
    if args.collection not in list(CollectionClass):
        raise InputError(
            f"-collection {args.collection} is not supported, only {', '.join(CollectionClass)}. {_WITH_PYSERINI}"
        )
    given = [f"-{name}" for name in _UNSUPPORTED if getattr(args, name)]
    given += [f"-generator {args.generator}"] * (args.generator != _GENERATOR)
    given += ["-shard.count"] * (getattr(args, "shard.count") > 1)
    if given:
        raise InputError(f"{given[0]} is not supported, and would change the index. {_WITH_PYSERINI}")


def _analysis(args: argparse.Namespace) -> Analysis | None:
    """In Anserini, a language other than English overrides -pretokenized, and both override the other flags."""
    stemmer = _SHORT_STEMMERS.get(args.stemmer, args.stemmer)
    if args.language == "en" and not args.pretokenized:
        return analysis_of(None, False, stemmer, args.keepStopwords, args.stopwords)
    recipe_for(args.language)  # refuses an unknown language
    is_english = args.language == "en"
    winner = "-pretokenized" if is_english else f"-language {args.language}"
    for name in ("stemmer", "keepStopwords", "stopwords", *["pretokenized"] * (not is_english)):
        if getattr(args, name):
            _log.warning(f"As in Anserini, -{name} has no effect beside {winner}.")
    return analysis_of(None if is_english else args.language, is_english, None, False, None)
