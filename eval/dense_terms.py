"""A trial of scoring the densest terms on tensor cores, as Fused3S does, in integers so that scores stay exact.

For the terms that cost the tile kernel most, it times what leaving them out saves, and what the block product costs.
"""

import argparse

import numpy as np
import synthetic
import torch
import triton
import triton.language as tl
from gpu_setup import DEVICE, Results, arguments, batch_of, collection, opened
from timing import timed

from gpusparse_pyserini._search.pipeline import Pipeline

QUERIES = 512


@triton.jit
def _product(blocks, limbs, out, size, TERMS: tl.constexpr, QUERIES: tl.constexpr, STORE: tl.constexpr):
    """Document weights are bytes, less 128 to fit int8, and a query weight is two limbs of 7 bits."""
    doc, term = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, TERMS)
    block = tl.load(blocks + doc[None, :].to(tl.int64) * TERMS + term[:, None], doc[None, :] < size, -128)
    for first in range(0, QUERIES, 64):
        query = first + tl.arange(0, 64)
        at = limbs + query[:, None] * TERMS + term[None, :]
        high = tl.dot(tl.load(at + QUERIES * TERMS), block, out_dtype=tl.int32)
        scores = tl.dot(tl.load(at), block, high << 7, out_dtype=tl.int32)
        if STORE:  # for the tile kernel to start from
            tl.store(out + query[:, None].to(tl.int64) * size + doc[None, :], scores, doc[None, :] < size)
        else:  # as if joining them to the other terms' sums were free
            tl.store(out + tl.program_id(0) * QUERIES + query, tl.max(scores, 1))


def main(args: argparse.Namespace) -> None:
    with opened(collection(args, args.docs)) as pipeline:
        compare(pipeline, synthetic.read_queries(args.topics_dir, "splade-pp")[:QUERIES], Results(args.output))


def compare(pipeline: Pipeline, queries: list[dict], results: Results) -> None:
    index, batch = pipeline.index, batch_of(queries, pipeline.index)
    work = np.bincount(batch.terms, minlength=len(index.terms)) * index.postings.sizes()
    out = torch.empty(QUERIES, index.num_docs, dtype=torch.int32, device=DEVICE)
    results.add(terms=0, tiles_us=timed(lambda: pipeline.engine.search(batch, 1000), 1e6 / QUERIES))
    for count in (32, 128):
        dense = np.argsort(-work)[:count]
        names = [index.terms[term] for term in dense]
        rest = batch_of([{term: query[term] for term in query.keys() - names} for query in queries], index)
        blocks = torch.full([index.num_docs, count], -128, dtype=torch.int8, device=DEVICE)
        for column, term in enumerate(dense):  # the excess of a weight over 255 would stay with the tiles
            docs, impacts = index.postings.of_term(term)
            bytes_ = np.minimum(impacts, 255).astype(np.int16) - 128
            blocks[torch.tensor(docs, device=DEVICE), column] = torch.tensor(bytes_).to(blocks)
        weights = torch.tensor([[query.get(name, 0) for name in names] for query in queries], device=DEVICE)
        limbs = torch.stack([weights & 127, weights >> 7]).to(torch.int8)

        def product(store: bool) -> None:
            _product[(triton.cdiv(index.num_docs, 128),)](blocks, limbs, out, index.num_docs, count, QUERIES, store)

        product(store=True)
        if not torch.equal(out[:, :1000].double(), weights.double() @ blocks[:1000].double().T):
            raise SystemExit("The block product is not exact.")
        results.add(
            terms=count,
            share_of_postings=round(work[dense].sum() / work.sum(), 3),
            block_gigabytes=blocks.nbytes / 1e9,
            tiles_us=timed(lambda: pipeline.engine.search(rest, 1000), 1e6 / QUERIES),
            product_alone_us=timed(lambda: product(store=False), 1e6 / QUERIES),
            product_stored_us=timed(lambda: product(store=True), 1e6 / QUERIES),
        )


if __name__ == "__main__":
    main(arguments(__doc__).parse_args())
