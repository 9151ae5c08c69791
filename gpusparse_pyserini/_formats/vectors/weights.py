"""JSON vectors with fractional weights, as Pyserini's index reader writes and quantises them."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..._index.index import Index
from ..._util.errors import InputError
from ..json_objects import read_plain_objects
from ..output import is_stream, open_output
from ..text import read_lines

_REMEDY = "Give a file such as `dump_documents_BM25` writes."


def write_weights(index: Index, batches: Iterable[tuple[np.ndarray, ...]], path: Path) -> None:
    """Write a line for each document. A batch is some documents, and the starts, terms and weights of their rows."""
    with open_output(path, [index.path] if index.path else []) as write:
        for docs, starts, terms, weights in batches:
            entries = list(zip(index.terms.take(terms).tolist(), weights.tolist(), strict=True))
            vectors = (dict(sorted(entries[start:stop])) for start, stop in pairwise(starts.tolist()))
            lines = zip(index.docids.take(docs).tolist(), vectors, strict=True)
            write(b"".join(_line({"id": docid, "vector": vector}) for docid, vector in lines))


def quantize_file(source: Path, output: Path, bits: int) -> None:
    if is_stream(source):
        raise InputError(f"{source} is no plain file, and quantising reads it twice. {_REMEDY}")
    least, most = math.inf, -math.inf
    for document in _documents(source):
        least, most = min([least, *document["vector"].values()]), max([most, *document["vector"].values()])
    if not least < most:
        raise InputError(f"{source} has no two different weights to spread. {_REMEDY}")
    with open_output(output, [source]) as write:
        for document in _documents(source):
            weights = document["vector"].items()
            vector = {
                term: math.floor((2**bits - 1) * (weight - least) / (most - least)) + 1 for term, weight in weights
            }
            write(_line(document | {"vector": vector}))


def _documents(path: Path) -> Iterator[dict[str, Any]]:
    for number, document in read_plain_objects(path, read_lines(path), _REMEDY):
        vector = document.get("vector")
        if not isinstance(vector, dict) or not all(map(_is_number, vector.values())):
            raise InputError(f"{path}, line {number}: there is no `vector` from terms to numbers. {_REMEDY}")
        yield document


def _is_number(weight: Any) -> bool:
    return type(weight) in (int, float) and abs(weight) < 1e100


def _line(document: dict[str, Any]) -> bytes:
    return f"{json.dumps(document)}\n".encode()
