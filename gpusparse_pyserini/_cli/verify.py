"""The verify command."""

import argparse
import heapq
import math
import random
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from .._encoders.base import EncoderOptions
from .._encoders.choice import load_encoder
from .._encoders.tokens import TokenCounter
from .._eval.inputs import open_topics
from .._eval.references import ImpactReferences, Queries, References, TextReferences
from .._eval.verification import Comparison, compare, find_lucene_source
from .._formats.text import input_path
from .._formats.topics.reader import Topic
from .._java.catalogue import index_folder
from .._search.hits import Hit
from .._search.opening import map_index
from .._search.options import SearchOptions
from .._util.errors import InputError
from .flags import add_device_flags, new_parser, parse, placement, positive_integer
from .option_flags import (
    TEXT_FLAGS,
    add_feedback_flags,
    add_min_idf,
    add_text_flags,
    chosen_kind,
    min_idf,
    text_options,
)

_IMPACT_FLAGS = ("--impact", "--min-idf", "--encoder", "--onnx-encoder")
_TEXT_FLAGS = (*TEXT_FLAGS, "--pretokenized", "--rm3", "--rocchio")


def main(argv: list[str]) -> int:
    parser = _parser()
    args = parse(parser, argv)
    kind = chosen_kind(parser, args, _IMPACT_FLAGS, _TEXT_FLAGS)
    queries = _sample(open_topics(args.topics).topics, args.sample, args.seed)
    if name := args.encoder or args.onnx_encoder:
        encoder = load_encoder(name, "pytorch" if args.encoder else "onnx", EncoderOptions(args.device))
        queries = {qid: encoder.encode(query) for qid, query in queries.items()}

    where, mapped = placement(args), map_index(Path(index_folder(args.index, kind or "impact")), kind)
    if mapped.kind == "text":
        options, stopwords = text_options(args), input_path(args.stopwords) if args.stopwords else None
        references: Callable[..., References] = partial(TextReferences, language=args.language, stopwords=stopwords)
    else:
        least_idf = -math.inf if args.onnx_encoder else min_idf(args)  # Pyserini does not filter those queries
        options, references = SearchOptions(encoder=TokenCounter(), min_idf=least_idf), ImpactReferences
    with closing(mapped.open(where)) as pipeline:
        lucene = None if args.brute_force else args.lucene or find_lucene_source(pipeline.index)
        comparisons = compare(
            pipeline, options.replace(k=args.hits), references(pipeline.index, options), lucene, queries
        )
    if not any(comparison.hits or comparison.differences for comparison in comparisons):
        raise InputError(
            f"No sampled query of {args.topics} has a hit, so nothing was verified. "
            "Give the topics that belong to this index, or name their --encoder."
        )
    for comparison in comparisons:
        _print(comparison)
    return int(any(comparison.differences for comparison in comparisons))


def _sample(topics: Iterable[Topic], size: int, seed: int) -> Queries:
    """`size` topics, chosen at random by `seed`. Only they are held, since encoded topics can run to gigabytes."""
    return dict(heapq.nsmallest(size, topics, key=lambda topic: random.Random(f"{seed} {topic.qid}").random()))


def _print(comparison: Comparison) -> None:
    name, queries = comparison.reference, comparison.queries
    identical = queries - len(comparison.differences)
    print(f"{identical:,} of {queries:,} queries are identical to {name} ({comparison.hits:,} hits).")
    for qid, rank, ours, theirs in comparison.differences[:1]:
        print(f"The first difference is in query {qid}, at rank {rank}:")
        print(f"  gpusparse: {_described(ours)}\n  {name}: {_described(theirs)}")
    our_speed, their_speed = queries / comparison.our_seconds, queries / comparison.their_seconds
    print(f"Queries a second: gpusparse {our_speed:,.1f}, {name} {their_speed:,.1f}.")


def _described(hit: Hit | None) -> str:
    return "no hit" if hit is None else f"docid {hit.docid!r} (number {hit.lucene_docid}), score {hit.score!r}"


def _parser() -> argparse.ArgumentParser:
    parser = new_parser(
        "verify", "Check that a sample of queries gets Pyserini's hits, bit for bit. Exits with 1 if not."
    )
    add = parser.add_argument
    add("--index", required=True, help="a converted index, a Lucene one, or a prebuilt one's name")
    add("--topics", required=True, help="as for the search command")
    add("--sample", type=positive_integer, default=100, metavar="N", help="queries to check (default: 100)")
    add("--seed", type=int, default=0, help="chooses the sample")
    add("--hits", type=positive_integer, default=1000, metavar="N", help="hits per query (default: 1000)")
    add_min_idf(parser)
    add("--impact", action="store_true", help="impact search (default: BM25 for an index of text)")

    add = parser.add_mutually_exclusive_group().add_argument
    add("--encoder", metavar="NAME", help="encode each query once, for both sides")
    add("--onnx-encoder", metavar="NAME", help="the same, with one of Anserini's encoders")

    add = parser.add_mutually_exclusive_group().add_argument
    add("--lucene", type=Path, metavar="DIR", help="the index for Pyserini (default: the one that was converted)")
    add("--brute-force", action="store_true", help="compare with plain NumPy even if Pyserini is at hand")
    add_text_flags(parser)
    add_feedback_flags(parser)
    add_device_flags(parser)
    return parser
