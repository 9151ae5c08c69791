"""How much faster our batched SPLADE encoding is than Pyserini's, and how often it moves a rounded weight.

    python eval/encoders.py --topics queries.tsv --model naver/splade-v3
    python eval/encoders.py --topics queries.tsv --tokenizer FOLDER     # a BERT-base of random weights

Pyserini encodes one query at a time on the CPU. It need not be installed: `OneAtATime` takes the same steps.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import torch
from timing import clocked, repeated, summary
from transformers import AutoModelForMaskedLM, AutoTokenizer, BertConfig, BertForMaskedLM

from gpusparse_pyserini._encoders.base import EncoderOptions
from gpusparse_pyserini._encoders.splade import SpladeEncoder
from gpusparse_pyserini._formats.topics.reader import stream_topics

TERMS_PER_QUERY = 44  # as in SPLADE++'s MS MARCO dev queries
TUNING_QUERIES = 8


class OneAtATime:
    """Pyserini inverts the vocabulary for each query and records gradients. With `tuned`, this does neither."""

    def __init__(self, model):
        self.model, self.tokenizer = AutoModelForMaskedLM.from_pretrained(model), AutoTokenizer.from_pretrained(model)
        self.words = self.invert_vocabulary()

    def invert_vocabulary(self):
        return {number: word for word, number in self.tokenizer.get_vocab().items()}

    def encode(self, text, tuned):
        with torch.set_grad_enabled(not tuned):
            ids = self.tokenizer([text], max_length=256, truncation=True, return_tensors="pt")["input_ids"]
            weights = torch.log(1 + self.model(ids).logits[0].relu()).amax(0).detach().numpy()
        words = self.words if tuned else self.invert_vocabulary()
        return {words[number]: round(float(weights[number]) / 5 * 256) for number in weights.nonzero()[0]}


def save_random_model(folder, tokenizer_name, texts, terms=TERMS_PER_QUERY):
    """The output bias is lowered until a text has about as many terms as SPLADE gives it."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_name)
    model = BertForMaskedLM(BertConfig(vocab_size=len(tokenizer))).eval()
    with torch.no_grad():
        inputs = tokenizer(texts[:32], padding=True, return_tensors="pt")
        logits = model(**inputs).logits.masked_fill(inputs["attention_mask"][..., None] == 0, -torch.inf).amax(1)
        model.get_output_embeddings().bias -= logits.flatten().topk(terms * len(logits)).values[-1]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def fastest_thread_count(baseline, texts):
    def seconds_with(threads):
        torch.set_num_threads(threads)
        return statistics.median(clocked(lambda: baseline.encode(text, True))[0] for text in texts[:TUNING_QUERIES])

    most = torch.get_num_threads()
    return min({most, max(1, most // 2), max(1, most // 4)}, key=seconds_with)


def time_baseline(baseline, texts, tuned, runs, seconds):
    """Mean seconds a query in each run, and the vectors. Runs go on through the texts until their time is up."""
    means, vectors = [], []
    for run in range(runs):
        times = []
        while len(vectors) < len(texts) * (run + 1) // runs and sum(times) < seconds / runs:
            elapsed, vector = clocked(lambda: baseline.encode(texts[len(vectors)], tuned))
            times.append(elapsed)
            vectors.append(vector)
        means.append(statistics.mean(times))
    return means, vectors


def report(label, seconds):
    times = summary([1e3 * each for each in seconds])
    print(label + ": {median:.3f} ms a query (median of {runs}; {min:.3f} to {max:.3f})".format_map(times))
    return times["median"]


def report_rounding(vectors, expected):
    moves = [
        [abs(vector.get(term, 0) - wanted.get(term, 0)) for term in vector.keys() | wanted.keys()]
        for vector, wanted in zip(vectors, expected, strict=False)
    ]
    weights = [move for query in moves for move in query]
    print(
        f"Rounding: {sum(map(bool, weights)):,} of {len(weights):,} weights moved, by at most {max(weights)}, "
        f"in {sum(map(any, moves)):,} of {len(moves):,} queries"
    )


def compare(model, texts, args):
    ours, baseline = SpladeEncoder(model, EncoderOptions(args.device)), OneAtATime(model)
    where = torch.cuda.get_device_name(ours.device) if ours.device != "cpu" else "CPU"
    first, vectors = clocked(lambda: ours.encode_all(texts))
    terms = statistics.mean(map(len, vectors))
    print(f"{len(texts):,} queries of {terms:.0f} terms on average; the first, cold call took {first:.2f} s")
    passes = repeated(lambda: ours.encode_all(texts), args.runs, args.runs)
    batched = report(f"Batched, {where}", [each / len(texts) for each in passes])

    means, _ = time_baseline(baseline, texts, False, args.runs, args.seconds / 4)
    plain = report(f"As Pyserini does it, CPU, {torch.get_num_threads()} threads", means)
    torch.set_num_threads(fastest_thread_count(baseline, texts))
    means, expected = time_baseline(baseline, texts, True, args.runs, args.seconds * 3 / 4)
    tuned = report(f"One at a time and tuned, CPU, {torch.get_num_threads()} threads", means)
    print(f"Ratio: {plain / batched:.1f} to Pyserini's way, {tuned / batched:.1f} to the tuned one")
    report_rounding(vectors, expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--topics", type=Path, required=True, help="queries as text")
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument("--model", help="a masked-language model")
    model.add_argument("--tokenizer", help="build a BERT-base of random weights for this tokenizer")
    parser.add_argument("--device", help="where the batches run (default: a GPU if there is one)")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=12, help="the time for the two baselines (default: 12)")
    args = parser.parse_args()

    texts = [topic.query for topic in stream_topics(args.topics)]
    if len(texts) < args.runs:
        parser.error("give at least as many queries as runs")
    with tempfile.TemporaryDirectory() as folder:
        if not args.model:
            print("Synthetic model: BERT-base with random weights")
            save_random_model(folder, args.tokenizer, texts)
        compare(args.model or folder, texts, args)


if __name__ == "__main__":
    main()
