"""Times `convert --encoder` beside the model's own forward pass, Pyserini's method and sentence-transformers.

    python -m eval.encoding.documents --work-dir DIR --output FILE --docs 100000 [--fp16] [--repeats 3]

The corpus is synthetic, and the model a BERT-base of random weights that gives a passage about 120 terms. Our time is
the whole command's, from start to exit. The others run on a sample in a warm process, and write no index. The forward
pass gets batches that are tokenised, sorted and on the GPU already. Each takes the best of a few batch sizes.
"""

import gc
import json
import shutil
import sys
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SparseEncoder
from transformers import AutoModelForMaskedLM, AutoTokenizer

from eval.common.setup import DEVICE, Results, arguments_without_topics
from eval.common.timing import repeated, run_python, summary
from eval.encoding.queries import save_random_model
from eval.synthetic.corpus import passages, write_corpus
from gpusparse_pyserini._encoders.batches import batches_by_length
from gpusparse_pyserini._encoders.workers import align_wide_layers
from gpusparse_pyserini._index.opening import open_index

TERMS_PER_PASSAGE, MAX_LENGTH = 120, 256
COMPARED_PASSAGES = 512
FORWARD_BATCH_TOKENS, SENTENCE_BATCH_SIZES = (1 << 15, 1 << 16), (64, 256)
PYSERINI_BATCH_SIZES = (64, 128)  # with 256, its gradients fill an H100

Trial = tuple[Callable[[], object], float]  # some work, and how many passages it encodes


def forward_trials(model, tokenizer, texts: list[str], stride: int) -> Iterable[Trial]:
    """A trial runs every `stride`-th batch. Its count of passages is its tokens over the mean passage's."""
    token_ids = tokenizer(texts, max_length=MAX_LENGTH, truncation=True)["input_ids"]
    lengths = np.array(list(map(len, token_ids)))
    for most in FORWARD_BATCH_TOKENS:
        all_rows = batches_by_length(lengths, most)
        chosen = all_rows[min(stride, len(all_rows)) // 2 :: stride]
        batches = [
            tokenizer.pad({"input_ids": [token_ids[row] for row in rows]}, return_tensors="pt").to(DEVICE)
            for rows in chosen
        ]
        run = torch.inference_mode()(lambda: [model(**batch) is None for batch in batches])
        yield run, lengths[np.concatenate(chosen)].sum() / lengths.mean()


def as_pyserini_does(model, tokenizer, texts: list[str], batch_size: int) -> list[str]:
    """The steps of `pyserini.encode` for SPLADE: unsorted batches with gradients, then dicts, then JSON."""

    def weights_of(some: list[str]) -> np.ndarray:
        inputs = tokenizer(some, max_length=MAX_LENGTH, truncation=True, padding=True, return_tensors="pt").to(DEVICE)
        weights = torch.log(1 + model(**inputs).logits.relu()) * inputs["attention_mask"][..., None]
        return weights.max(1).values.detach().cpu().numpy()

    lines = []
    for start in range(0, len(texts), batch_size):
        some = texts[start : start + batch_size]
        words = {number: word for word, number in tokenizer.get_vocab().items()}
        for text, row in zip(some, weights_of(some), strict=True):
            vector = {words[number]: round(float(row[number]) / 5 * 256) for number in row.nonzero()[0].tolist()}
            lines.append(json.dumps({"id": start, "contents": text, "vector": vector}))
    return lines


def best_rate(trials: Iterable[Trial]) -> dict[str, float]:
    """Documents a second in the fastest of the trials, each after a warm-up."""
    rates = []
    for run, count in trials:
        run()
        rates.append([count / each for each in repeated(run, most=3)])
    return summary(max(rates, key=np.median))


def compare_with_pyserinis_weights(folder: Path, lines: list[str]) -> dict[str, int]:
    """Count the weights of the index's first documents that differ from those in Pyserini's `lines`."""
    index, moves = open_index(folder), []
    ours = [dict[str, int]() for _ in lines]
    starts, docs, weights = index.postings.read(np.arange(len(index.terms)))
    for at in np.flatnonzero(docs < len(lines)):
        ours[docs[at]][index.terms[starts.searchsorted(at, "right") - 1]] = int(weights[at])
    for vector, line in zip(ours, lines, strict=True):
        theirs = json.loads(line)["vector"]
        moves += [abs(vector.get(term, 0) - theirs.get(term, 0)) for term in vector.keys() | theirs.keys()]
    return {"weights": len(moves), "moved": int(np.count_nonzero(moves)), "by_at_most": max(moves)}


def time_baselines(folder: Path, tokenizer, texts: list[str], fp16: bool, results: Results) -> list[str]:
    """Time the other ways to encode, and return Pyserini's JSON lines for the first texts."""
    few, model = texts[: max(1, len(texts) // 16)], AutoModelForMaskedLM.from_pretrained(folder).to(DEVICE)
    lines = as_pyserini_does(model, tokenizer, few[:COMPARED_PASSAGES], PYSERINI_BATCH_SIZES[0])
    if not fp16:  # which Pyserini's SPLADE ignores
        runs = (partial(as_pyserini_does, model, tokenizer, few, size) for size in PYSERINI_BATCH_SIZES)
        results.add(system="Pyserini's method", docs_per_second=best_rate((run, len(few)) for run in runs))

    dtype = torch.float16 if fp16 else torch.float32
    sparse_encoder = SparseEncoder(str(folder), device=DEVICE).to(dtype)
    sparse_encoder.max_seq_length = MAX_LENGTH
    runs = (
        partial(sparse_encoder.encode_document, few, batch_size=size, convert_to_sparse_tensor=is_sparse)
        for size in SENTENCE_BATCH_SIZES
        for is_sparse in (True, False)
    )
    results.add(system="sentence-transformers", docs_per_second=best_rate((run, len(few)) for run in runs))
    for system, change in (("forward", lambda _: None), ("forward, aligned", align_wide_layers)):
        change(model.to(dtype))
        results.add(system=system, docs_per_second=best_rate(forward_trials(model, tokenizer, texts, 1 if fp16 else 7)))
    return lines


def main() -> None:
    parser = arguments_without_topics(__doc__)
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased")
    parser.add_argument("--fp16", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sample", type=int, default=32768, help="passages for the forward pass; the others get 1/16")
    args = parser.parse_args()
    results, folder, index = Results(args.output), args.work_dir / "splade", args.work_dir / "encoded"
    tokenizer = AutoTokenizer.from_pretrained(args.tokenizer)
    words = [
        word for word in tokenizer.convert_ids_to_tokens(range(len(tokenizer))) if word.isalpha() and len(word) > 2
    ]
    if not folder.exists():
        save_random_model(folder, args.tokenizer, passages(0, 32, words), TERMS_PER_PASSAGE)

    corpora = {
        size: write_corpus(args.work_dir / f"passages-{size}", size, words) for size in (args.docs // 10, args.docs)
    }
    records = (line for file in sorted(corpora[args.docs].iterdir()) for line in file.read_bytes().splitlines())
    texts = [json.loads(line)["contents"] for line in islice(records, args.sample)]
    lines = time_baselines(folder, tokenizer, texts, args.fp16, results)
    gc.collect()
    torch.cuda.empty_cache()  # the command sizes its batches by the free memory

    for size, corpus in corpora.items():
        flags = ["--corpus", corpus, "--encoder", folder, "--output", index, *["--fp16"] * args.fp16]
        costs = []
        for _ in range(args.repeats if size == args.docs else 1):
            shutil.rmtree(index, ignore_errors=True)
            costs.append(run_python("-m", "gpusparse_pyserini.convert", *flags)[0])
        rates, postings = summary([size / cost.wall_seconds for cost in costs]), len(open_index(index).postings)
        peak_mb = round(max(cost.peak_bytes for cost in costs) / 1e6)
        results.add(system="the command", docs=size, docs_per_second=rates, postings=postings, peak_mb=peak_mb)
    moves = compare_with_pyserinis_weights(index, lines)
    results.add(mean_tokens=np.mean(list(map(len, tokenizer(texts)["input_ids"]))), **moves)
    if moves["by_at_most"] > 1 and not args.fp16:
        sys.exit("A weight differs from Pyserini's by more than one.")


if __name__ == "__main__":
    main()
