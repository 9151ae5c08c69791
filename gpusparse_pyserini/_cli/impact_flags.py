"""The flags for impact search, which the search and serve commands share, and the searcher that they describe."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .._encoders.base import EncoderOptions
from .._encoders.choice import load_encoder
from .._engines.placement import Placement
from .._java.catalogue import could_be_a_name, fetch_corpus
from .._pyserini.impact import GpuImpactSearcher
from .._pyserini.slim import SlimSearcher
from .._util.errors import InputError
from .feedback_flags import feedback_settings
from .flags import Group, positive_integer

IMPACT_FLAGS = (
    *("--encoder", "--onnx-encoder", "--encoded-corpus", "--min-idf"),
    *("--fractional-weights", "--max-query-length", "--exact-encoding", "--allow-other-model"),
)


def add_impact_flags(parser: argparse.ArgumentParser) -> Group:
    """Those that Pyserini has."""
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


def query_encoder(args: argparse.Namespace) -> Any:
    options = EncoderOptions(args.device, args.max_query_length, args.exact_encoding)
    return load_encoder(args.encoder or args.onnx_encoder or None, _encoder_type(args), options)


def open_impact(args: argparse.Namespace, folder: str | Path, encoder: Any, placement: Placement) -> GpuImpactSearcher:
    options = {
        "index_dir": folder,
        "query_encoder": encoder,
        "encoder_type": _encoder_type(args),
        "min_idf": args.min_idf,
        "fractional_weights": args.fractional_weights,
        "allow_other_model": args.allow_other_model,
        **asdict(placement),
    }
    searcher: GpuImpactSearcher
    if args.encoder and (corpus := args.encoded_corpus) is not None:
        searcher = SlimSearcher(fetch_corpus(corpus) if could_be_a_name(corpus) else corpus, **options)
    else:
        searcher = GpuImpactSearcher(**options)
    feedback_settings(args).apply(searcher)
    return searcher


def _encoder_type(args: argparse.Namespace) -> str:
    return "onnx" if args.onnx_encoder else "pytorch"
