"""Collections as JSON vectors, and as they come back out of an index."""

import bz2
import gzip
import hashlib
import importlib
import json
import lzma
import random
import sys
from itertools import compress

import numpy as np

from gpusparse_pyserini import convert_index
from gpusparse_pyserini._index.manifest import Analysis
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._index.sizes import StepSizes
from gpusparse_pyserini._ingest.convert import convert
from gpusparse_pyserini._ingest.options import Options
from support.commands import call

NFCORPUS_RUN_SHA256 = "722c4779ecc96e719af6a7f1fa6ad4603210fd7d25e3c528c20e95c46dbef6c8"  # of Pyserini's run


def as_objects(collection):
    return [{"id": docid, "contents": "", "vector": vector} for docid, vector in collection]


def as_jsonl(collection):
    return "".join(json.dumps(document, ensure_ascii=False) + "\n" for document in as_objects(collection))


def read_collection(folder):
    """The (docid, vector) pairs of the live documents of an index, which must be a sound one."""
    index = open_index(folder)
    collection = [(docid, {}) for docid in index.docids.tolist()]
    for number in index.counted_terms():
        docs, weights = (each.tolist() for each in index.postings.of_term(number))
        assert docs == sorted(set(docs))
        assert len(docs) == index.doc_freqs[number] > 0
        for doc, weight in zip(docs, weights, strict=True):
            assert collection[doc][1].setdefault(index.terms[number], weight) is weight
    for segment in index.segments:
        assert not segment.terms.has_repeats()
        assert segment.postings.sizes().all()
    return list(compress(collection, index.is_live))


def content_of(folder):
    """All of a sound index that a search can depend on, in a form that ignores the order of terms and any gaps."""
    index, fields = open_index(folder), {}
    is_counted = index.is_live | index.has_own_statistics
    numbers, docs = np.cumsum(is_counted) - 1, np.flatnonzero(is_counted)
    for name, field in index.fields.items():
        lists = {}
        for term in index.counted_terms(name):
            own_docs, weights = index.postings.of_term(term)
            counts = index.doc_freqs[term], index.total_freqs[term]
            lists[index.terms[term]] = numbers[own_docs].tolist(), weights.tolist(), counts
        norms = index.norms(name)[docs].tolist() if index.has_lengths else []
        fields[name] = lists, field.doc_count, field.token_count, norms
    for segment in index.segments:
        docids = [docid.encode() for docid in segment.docids.tolist()]
        assert segment.tie_order.tolist() == sorted(range(len(docids)), key=docids.__getitem__)
    stored = index.traits.has_store and list(map(index.stored_fields, docs.tolist()))
    return {"docids": index.docids.take(docs).tolist(), "fields": fields, "stored": stored}


def write_jsonl(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    return path


def convert_in_steps(source, output, sizes=None, overwrite=False, **options):
    """`convert_index`, with a dict of lower StepSizes, so that a small input reaches the edges of the steps."""
    if sizes:
        if language := options.pop("language", None):
            options["analysis"] = Analysis(language=language)
        convert(source, output, Options(**options, sizes=StepSizes(**sizes)), overwrite=overwrite)
    else:
        convert_index(source, output, overwrite=overwrite, **options)


def converted(source, tmp_path, sizes=None, **options):
    convert_in_steps(source, tmp_path / "index", sizes, **options)
    return read_collection(tmp_path / "index")


def nfcorpus_run_sha256(shared_data, index):
    topics, run = shared_data / "nfcorpus/topics.splade-v3.tsv.gz", index.with_name("run.txt")
    call("search", "--index", index, "--topics", topics, "--impact", "--output", run, "--device", "cpu")
    return hashlib.sha256(run.read_bytes()).hexdigest()


def snapshot(folder):
    """All that is under a folder, with each file's content and time."""
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def mutations(data, count, alphabet=range(256)):
    """Copies of `data` with a few bytes changed, added or removed. Always the same ones."""
    rng = random.Random(0)
    for _ in range(count):
        mutated = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(mutated))
            mutated[at : at + rng.randint(0, 2)] = rng.choices(alphabet, k=rng.randint(0, 2))
        yield bytes(mutated)


def _zstd(data):
    return importlib.import_module("backports.zstd" if sys.version_info < (3, 14) else "compression.zstd").compress(
        data
    )


PACKINGS = {"plain": bytes, "gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": _zstd}
