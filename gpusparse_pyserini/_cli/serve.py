"""The serve command."""

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from .._engines.placement import Placement
from .._formats.corpus.roles import Reading
from .._index.writer import IndexWriter
from .._ingest.cache import load_index, recorded_method
from .._ingest.corpus_store import read_corpus_store
from .._ingest.options import Options
from .._ingest.sources import open_collection
from .._java.bridge import collect_java_garbage_early
from .._java.catalogue import index_folder
from .._pyserini.impact import GpuImpactSearcher
from .._pyserini.lucene import GpuLuceneSearcher
from .._pyserini.searcher import Searcher, engine_name, index_of
from .._search.topics_to_run import token_splitter
from .._server.limits import Limits
from .._util.cleanup import cleaning_up
from .._util.errors import InputError, import_optional
from .feedback_flags import add_feedback_flags, add_feedback_settings, feedback_settings
from .flags import (
    add_corpus_flags,
    add_device_flags,
    corpus_keywords,
    device_options,
    new_parser,
    parse,
    positive_integer,
)
from .impact_flags import (
    IMPACT_FLAGS,
    add_encoder_options,
    add_impact_flags,
    check_encoders,
    open_impact,
    query_encoder,
)
from .text_flags import TEXT_FLAGS, add_text_flags, chosen_kind, text_settings

_KEY_VARIABLE = "GPUSPARSE_API_KEY"
_LIMITS = {
    "max_body_bytes": "the size of a request's body",
    "max_queries": "queries in a request",
    "max_query_size": "characters in a query, or terms in one of weights",
    "max_k": "hits for a query",
    "max_total_hits": "a request's queries times its k",
    "max_waiting": "requests whose answers are not yet sent",
    "client_timeout": "seconds for a client to send its headers, or its body, or to take a megabyte of its answer",
}


def main(argv: list[str]) -> None:
    parser = _parser()
    args = parse(parser, argv)
    for_impact, for_text = chosen_kind(parser, args, ("--impact", *IMPACT_FLAGS), TEXT_FLAGS)
    check_encoders(args)
    feedback_settings(args)  # so that a wrong one shows before the index loads
    api_key = _api_key(args)
    for module in ("fastapi", "uvicorn", "httptools"):
        import_optional(module, "The server")
    from .._server.guard import Access
    from .._server.server import bind, serve
    from .._server.service import Service

    with bind(args.host, args.port, has_key=api_key is not None) as listener:
        collect_java_garbage_early()
        folder = Path(index_folder(args.index, "text" if for_text else "impact"))
        is_text = for_text or (not for_impact and load_index(folder, verify=False).holds_text)
        split = None if args.tokenizer is None else token_splitter(args.tokenizer)
        searcher, options = (_open_text if is_text else _open_impact)(args, folder)
        with searcher:
            limits = Limits(**{name: getattr(args, name) for name in _LIMITS})
            name = os.path.basename(os.path.abspath(args.index))  # noqa: PTH100, PTH119 - a link keeps its own name
            service = Service(name, searcher, limits, options, split, args.pretokenized, _texts(args, searcher))
            service.warm_up()
            serve(service, listener, Access(api_key, [args.host, *args.allowed_hosts]), engine_name(searcher))


def _api_key(args: argparse.Namespace) -> str | None:
    key = os.environ.get(_KEY_VARIABLE) if args.api_key is None else args.api_key
    if key is not None and not key.strip():
        raise InputError(f"The API key is empty. Give one, or leave out --api-key and unset {_KEY_VARIABLE}.")
    return key and key.strip()


def _open_text(args: argparse.Namespace, folder: Path) -> tuple[GpuLuceneSearcher, dict[str, Any]]:
    settings = text_settings(args, recorded_method(folder), args.tokenizer is not None, tunes_by_name=False)
    recipe, searcher = settings.recipe(), GpuLuceneSearcher(folder, **device_options(args))
    settings.apply(searcher, recipe)
    return searcher, {"query_generator": settings.query_side, "fields": settings.fields}


def _open_impact(args: argparse.Namespace, folder: Path) -> tuple[GpuImpactSearcher, dict[str, Any]]:
    return open_impact(args, folder, query_encoder(args), Placement(**device_options(args))), {}


def _texts(args: argparse.Namespace, searcher: Searcher) -> Callable | None:
    """The stored fields of documents by number, from --corpus. Their temporary files stay mapped, with no name."""
    if args.corpus is None:
        return None
    index, options = index_of(searcher), Options(reading=Reading.of(**corpus_keywords(args)))
    corpus = open_collection(args.corpus, options, may_be_texts=True)
    scratch = tempfile.TemporaryDirectory(prefix="gpusparse-")
    with cleaning_up(scratch.cleanup):
        writer = IndexWriter(Path(scratch.name))
        return read_corpus_store(corpus, options, index.docids, index.deleted, writer).fields_of


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 1 << 16):
        raise argparse.ArgumentTypeError(f"it must be a number from 0 to 65535, not {text!r}.")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("serve", "Serve an index over HTTP, to Pyserini's REST clients and Search-R1's.")
    add = parser.add_argument
    add("--index", required=True, help="a converted index, a Lucene one to convert once, or a prebuilt one's name")
    add("--host", default="127.0.0.1", help="any address but loopback needs an API key (default: 127.0.0.1)")
    add("--port", type=_port, default=8081, metavar="N", help="0 takes a free one (default: 8081)")
    add("--api-key", metavar="KEY", help=f"that clients must send (default: {_KEY_VARIABLE}, which ps does not show)")
    add(
        "--allowed-hosts", nargs="+", default=[], metavar="NAME", help="with no API key, a proxy's names for the server"
    )
    add("--corpus", metavar="PATH", help="the texts of an index that stores none; read at each start, unlike convert's")
    add("--impact", action="store_true", help="impact search (default: BM25 for an index of text)")
    group = parser.add_argument_group("limits")
    for limit in fields(Limits):
        flag, help = f"--{limit.name.replace('_', '-')}", f"{_LIMITS[limit.name]} (default: {limit.default:,})"
        group.add_argument(flag, type=positive_integer, default=limit.default, metavar="N", help=help)
    add_corpus_flags(parser)
    add_encoder_options(add_impact_flags(parser))
    add_text_flags(parser)
    add_feedback_settings(add_feedback_flags(parser))
    add_device_flags(parser)
    return parser
