"""The verify command."""

import argparse
import heapq
import math
import random
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

from .._encoders.base import EncoderOptions
from .._encoders.choice import load_encoder
from .._eval.references import ImpactSides, Queries, Sides, TextSides
from .._eval.verification import Comparison, compare, find_lucene_source
from .._formats.topics.reader import Topic
from .._index.index import Index
from .._ingest.cache import load_index
from .._java.catalogue import index_folder
from .._pyserini.impact import GpuImpactSearcher
from .._pyserini.lucene import GpuLuceneSearcher
from .._search.hits import Hit
from .._search.inputs import open_topics
from .._util.errors import InputError
from .feedback_flags import add_feedback_flags
from .flags import add_device_flags, device_options, flags_of, new_parser, parse, positive_integer
from .impact_flags import add_min_idf
from .text_flags import TEXT_FLAGS, add_text_flags, chosen_kind, text_settings

_IMPACT_FLAGS = ("--impact", "--min-idf", "--encoder", "--onnx-encoder")
_TEXT_FLAGS = (*TEXT_FLAGS, "--pretokenized", "--rm3", "--rocchio")


def main(argv: list[str]) -> int:
    parser = _parser()
    first_flags = [*flags_of(parser), "--quiet"]
    add_text_flags(parser)
    add_feedback_flags(parser)
    args = parse(parser, _with_b_spelled_out(argv), first_flags)
    for_impact, for_text = chosen_kind(parser, args, _IMPACT_FLAGS, _TEXT_FLAGS)
    queries = _sample(open_topics(args.topics).topics, args.sample, args.seed)
    if name := args.encoder or args.onnx_encoder:
        encoder = load_encoder(name, "pytorch" if args.encoder else "onnx", EncoderOptions(args.device))
        queries = {qid: encoder.encode(query) for qid, query in queries.items()}

    folder = Path(index_folder(args.index, "text" if for_text else "impact"))
    index = load_index(folder, verify=False, needs_lengths=for_text)  # the searcher will verify it
    with ExitStack() as stack:
        is_text = for_text or (index.holds_text and not for_impact)
        sides = (_text_sides if is_text else _impact_sides)(args, folder, index, stack)
        lucene = None if args.brute_force else args.lucene or find_lucene_source(index)
        comparisons = compare(sides, lucene, queries, args.hits)
    if not any(comparison.hits or comparison.differences for comparison in comparisons):
        raise InputError(
            f"No sampled query of {args.topics} has a hit, so nothing was verified. "
            "Give the topics that belong to this index, or name their --encoder."
        )
    for comparison in comparisons:
        _print(comparison)
    return int(any(comparison.differences for comparison in comparisons))


def _with_b_spelled_out(argv: list[str]) -> list[str]:
    """With no number after it, --b is short for --brute-force."""
    pairs = zip_longest(argv, argv[1:], fillvalue="--")
    return ["--brute-force" if word == "--b" and after.startswith("--") else word for word, after in pairs]


def _impact_sides(args: argparse.Namespace, folder: Path, index: Index, stack: ExitStack) -> Sides:
    min_idf = -math.inf if args.onnx_encoder else args.min_idf  # Pyserini does not filter those queries
    searcher = stack.enter_context(GpuImpactSearcher(folder, None, min_idf, **device_options(args)))
    return ImpactSides(searcher, index)


def _text_sides(args: argparse.Namespace, folder: Path, index: Index, stack: ExitStack) -> Sides:
    settings = text_settings(args, index.method)
    return TextSides(stack.enter_context(GpuLuceneSearcher(folder, **device_options(args))), index, settings)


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
    add_device_flags(parser)
    return parser
