"""The serve command."""

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path

from .._engines.placement import Placement
from .._formats.corpus.roles import Reading
from .._index.index import Index
from .._index.writer import IndexWriter
from .._ingest.corpus_store import CorpusStore, read_corpus_store
from .._ingest.options import Options
from .._ingest.sources import open_collection
from .._java.bridge import collect_java_garbage_early
from .._java.catalogue import index_folder
from .._search.impact_model import check_encoder
from .._search.job import token_splitter
from .._search.opening import Kind, map_index
from .._search.refresh import refresh
from .._server.following import following
from .._server.limits import Limits
from .._server.service import Service
from .._util.cleanup import cleaning_up
from .._util.errors import InputError, import_optional
from .flags import (
    add_corpus_flags,
    add_device_flags,
    corpus_keywords,
    new_parser,
    parse,
    placement,
    positive_integer,
)
from .option_flags import (
    IMPACT_FLAGS,
    TEXT_FLAGS,
    add_encoder_options,
    add_feedback_flags,
    add_feedback_settings,
    add_impact_flags,
    add_text_flags,
    check_encoders,
    chosen_kind,
    feedback,
    impact_options,
    text_options,
)

_KEY_VARIABLE = "GPUSPARSE_API_KEY"
_LIMITS = {
    "max_body_bytes": "the size of a request's body",
    "max_queries": "queries in a request",
    "max_query_size": "characters in a query, or terms in one of weights",
    "max_k": "hits for a query",
    "max_total_hits": "a request's queries times its k",
    "max_filter_bytes": "the size of a request's `where`",
    "max_comparisons": "comparisons in a filter",
    "max_waiting": "requests whose answers are not yet sent",
    "client_timeout": "seconds for a client to send its headers, or its body, or to take a megabyte of its answer",
}


def main(argv: list[str]) -> None:
    parser = _parser()
    args = parse(parser, argv)
    kind = chosen_kind(parser, args, ("--impact", *IMPACT_FLAGS), TEXT_FLAGS)
    check_encoders(args)
    feedback(args)  # so that a wrong one shows before the index loads
    api_key = _api_key(args)
    for module in ("fastapi", "uvicorn", "httptools"):
        import_optional(module, "The server")
    from .._server.guard import Access
    from .._server.server import bind, serve

    with bind(args.host, args.port, has_key=api_key is not None) as listener:
        collect_java_garbage_early()
        folder, devices = Path(index_folder(args.index, kind or "impact")), placement(args)
        service, check = _open(args, folder, kind, devices)
        take_up = partial(refresh, lambda: service.pipeline, service.use, folder, devices, check)
        try:
            with following(folder, take_up, partial(setattr, service, "is_stale")):
                serve(service, listener, Access(api_key, [args.host, *args.allowed_hosts]))
        finally:
            service.pipeline.close()


def _open(
    args: argparse.Namespace, folder: Path, kind: Kind | None, devices: Placement
) -> tuple[Service, Callable[[Index], None]]:
    """The service, and the check that each later commit must pass. Neither holds on to the first commit."""
    mapped = map_index(folder, kind)
    split, is_text = None if args.tokenizer is None else token_splitter(args.tokenizer), mapped.kind == "text"
    options = text_options(args, split is not None, tunes_by_name=False) if is_text else impact_options(args)

    def check(index: Index) -> None:
        if kind is None and index.holds_text != is_text:
            raise InputError(f"{index} has become another kind of index. Start the server again.")
        if not args.allow_other_model:
            check_encoder(options.encoder, index)

    check(mapped.index)
    pipeline, limits = mapped.open(devices), Limits(**{name: getattr(args, name) for name in _LIMITS})
    name = os.path.basename(os.path.abspath(args.index))  # noqa: PTH100, PTH119 - a link keeps its own name
    return Service(name, pipeline, options, limits, split, _corpus(args, pipeline.index)), check


def _api_key(args: argparse.Namespace) -> str | None:
    key = os.environ.get(_KEY_VARIABLE) if args.api_key is None else args.api_key
    if key is not None and not key.strip():
        raise InputError(f"The API key is empty. Give one, or leave out --api-key and unset {_KEY_VARIABLE}.")
    return key and key.strip()


def _corpus(args: argparse.Namespace, index: Index) -> CorpusStore | None:
    """The documents of --corpus. Their temporary files stay mapped, with no name."""
    if args.corpus is None:
        return None
    options = Options(reading=Reading.of(**corpus_keywords(args)))
    corpus = open_collection(args.corpus, options, may_be_texts=True)
    scratch = tempfile.TemporaryDirectory(prefix="gpusparse-")
    with cleaning_up(scratch.cleanup):
        writer = IndexWriter(Path(scratch.name))
        return read_corpus_store(corpus, options, index.docids.whole(), index.deleted, writer)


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
