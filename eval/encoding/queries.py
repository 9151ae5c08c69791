"""How fast our SPLADE encoding is, exact and in plain batches, beside Pyserini's, and how many weights differ.

    python -m eval.encoding.queries --topics queries.tsv --model naver/splade-v3
    python -m eval.encoding.queries --topics queries.tsv --tokenizer FOLDER     # a BERT-base of random weights

Pyserini encodes one query at a time on the CPU. It need not be installed: `OneAtATime` takes the same steps. With
--word-pieces, the topics are uniCOIL's encoded ones, and each query is rebuilt from its tokens.
"""

import argparse
import copy
import statistics
import tempfile
from itertools import cycle
from pathlib import Path

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer, BertConfig, BertForMaskedLM

from eval.common.real_text import query_texts
from eval.common.timing import clocked, summary
from gpusparse_pyserini._encoders.base import EncoderOptions
from gpusparse_pyserini._encoders.masked_lm import SpladeEncoder
from gpusparse_pyserini._formats.topics.reader import stream_topics

TERMS_PER_QUERY = 44  # as in SPLADE++'s MS MARCO dev queries
TUNING_QUERIES, ERROR_QUERIES, ERROR_BATCH = 8, 500, 250


class OneAtATime:
    """Pyserini inverts the vocabulary for each query and records gradients. With `tuned`, this does neither."""

    def __init__(self, model):
        self.model, self.tokenizer = AutoModelForMaskedLM.from_pretrained(model), AutoTokenizer.from_pretrained(model)
        self.words = self.invert_vocabulary()

    def invert_vocabulary(self):
        return {number: word for word, number in self.tokenizer.get_vocab().items()}

    def logits(self, text):
        ids = self.tokenizer([text], max_length=256, truncation=True, return_tensors="pt")["input_ids"]
        return self.model(ids).logits[0]

    def encode(self, text, tuned):
        with torch.set_grad_enabled(not tuned):
            weights = torch.log(1 + self.logits(text).relu()).amax(0).detach().numpy()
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
    """Mean seconds a query in each run. Each run takes the next texts until its time is up."""
    means, waiting = [], cycle(texts)
    for _ in range(runs):
        times = []
        while sum(times) < seconds / runs:
            times.append(clocked(lambda: baseline.encode(next(waiting), tuned))[0])
        means.append(statistics.mean(times))
    return means


def report(label, seconds):
    times = summary([1e3 * each for each in seconds])
    print(label + ": {median:.3f} ms a query (median of {runs}; {min:.3f} to {max:.3f})".format_map(times))
    return times["median"]


def report_differences(label, vectors, expected):
    """A term that only one side has differs too, even with a weight of 0."""
    counts = [
        sum(vector.get(term) != wanted.get(term) for term in vector.keys() | wanted.keys())
        for vector, wanted in zip(vectors, expected, strict=True)
    ]
    print(
        f"{label}: {sum(counts):,} of {sum(map(len, expected)):,} weights differ, "
        f"in {sum(map(bool, counts)):,} of {len(counts):,} queries"
    )


@torch.no_grad()
def report_errors(baseline, texts, device):
    """How far a batch's largest logit for each word is from that of the query alone, at each query's worst word."""
    model, errors = copy.deepcopy(baseline.model).to(device), []
    for start in range(0, len(texts), ERROR_BATCH):
        some = texts[start : start + ERROR_BATCH]
        inputs = baseline.tokenizer(some, padding=True, return_tensors="pt").to(device)
        logits = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"]).logits
        largest = logits.masked_fill_(inputs["attention_mask"][..., None] == 0, -torch.inf).amax(1).cpu()
        errors += [
            (row - baseline.logits(text).amax(0)).abs().max().item() for row, text in zip(largest, some, strict=True)
        ]
    print(f"A query's largest error in a logit: median {statistics.median(errors):.1e}, most {max(errors):.1e}")


def compare(model, texts, args):
    baseline = OneAtATime(model)
    plain, exact = (SpladeEncoder(model, EncoderOptions(args.device, exact=each)) for each in (False, True))
    print("Batches run on", torch.cuda.get_device_name(plain.device) if plain.device != "cpu" else "the CPU")
    report_errors(baseline, texts[:ERROR_QUERIES], plain.device)
    expected, times, alone = [baseline.encode(text, True) for text in texts], {}, []
    print(f"{len(texts):,} queries of {statistics.mean(map(len, expected)):.0f} terms on average")
    with exact.model.register_forward_hook(lambda _, __, output: alone.append(len(output.logits) == 1)):
        report_differences("Exact", exact.encode_all(texts), expected)
    print(f"Exact: {sum(alone) / len(texts):.1%} of the queries are encoded again, alone")
    report_differences("Plain batches", plain.encode_all(texts), expected)
    for label, encoder in (("Plain batches", plain), ("Exact", exact)):
        passes = [clocked(lambda: encoder.encode_all(texts))[0] for _ in range(args.runs)]
        times[label] = report(label, [each / len(texts) for each in passes])

    means = time_baseline(baseline, texts, False, args.runs, args.seconds / 2)
    theirs = report(f"As Pyserini does it, CPU, {torch.get_num_threads()} threads", means)
    torch.set_num_threads(fastest_thread_count(baseline, texts))
    means = time_baseline(baseline, texts, True, args.runs, args.seconds / 2)
    tuned = report(f"One at a time and tuned, CPU, {torch.get_num_threads()} threads", means)
    for label, ours in times.items():
        print(f"{label}: {theirs / ours:.1f} times as fast as Pyserini's way, and {tuned / ours:.1f} as the tuned one")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--topics", type=Path, required=True, help="queries as text")
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument("--model", help="a masked-language model")
    model.add_argument("--tokenizer", help="build a BERT-base of random weights for this tokenizer")
    parser.add_argument("--word-pieces", action="store_true", help="rebuild the queries from uniCOIL's tokens")
    parser.add_argument("--device", help="where the batches run (default: a GPU if there is one)")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=12, help="the time for the two baselines (default: 12)")
    args = parser.parse_args()

    texts = query_texts(args.topics) if args.word_pieces else [topic.query for topic in stream_topics(args.topics)]
    with tempfile.TemporaryDirectory() as folder:
        if not args.model:
            print("Synthetic model: BERT-base with random weights")
            save_random_model(folder, args.tokenizer, texts)
        compare(args.model or folder, texts, args)


if __name__ == "__main__":
    main()
