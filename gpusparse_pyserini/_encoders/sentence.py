"""A sentence-transformers `SparseEncoder`, with its weights on Pyserini's scale."""

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from sentence_transformers import SparseEncoder

from .._query.batch import Vector
from .._util.errors import InputError
from .base import DocumentEncoder, EncoderOptions, Prepare, Prepared, quantized_vectors, vocabulary_of
from .batches import outputs_alone, scaled_levels, without_tf32
from .models import anchored, checked_length, loading, running_model, torch_device

_BATCH_QUERIES = 64
_NO_LIMIT = 1 << 30


class SentenceEncoder(DocumentEncoder):
    def __init__(self, model: Any, options: EncoderOptions) -> None:
        """`model` is a name to load, or a loaded model, which keeps its device and its length limit."""
        self._made_from = anchored(model) if isinstance(model, str) else model, options
        if isinstance(model, str):
            with loading(model):
                model = SparseEncoder(model, device=str(torch_device(options)))
            if length := checked_length(options.max_length, model.max_seq_length):
                model.max_seq_length = length
        elif options.max_length is not None:
            raise InputError("Set `max_seq_length` on the SparseEncoder itself, and give no other length limit.")
        self.model, self.tokenizer, self.device = model, model.tokenizer, str(model.device)
        self._vocabulary = vocabulary_of(model.tokenizer)
        self.document_length = min(model.max_seq_length or _NO_LIMIT, _NO_LIMIT)
        self._is_exact = options.exact
        self._lock = threading.Lock()  # a fast tokenizer serves one thread at a time

    def __reduce__(self) -> tuple:
        return type(self), self._made_from

    def preparing_documents(self) -> AbstractContextManager[Prepare]:
        return nullcontext(self._count_tokens)

    def _count_tokens(self, texts: list[str]) -> Prepared:
        """Tokenise only for the lengths. The model takes texts, since it may add a prompt or use another tokenizer."""
        token_ids = self.tokenizer(texts, truncation=True, max_length=self.document_length + 1)["input_ids"]
        lengths = np.fromiter(map(len, token_ids), np.int64)
        return Prepared(texts, lengths, int(np.count_nonzero(lengths > self.document_length)))

    def document_weights(self, model: Any, inputs: list[Any]) -> Any:
        return _dense(model.encode_document, inputs)

    def _encode_texts(self, texts: list[str], max_length: int | None) -> list[Vector]:
        if max_length is not None:
            raise InputError("A SparseEncoder has one length limit. Set max_query_length, or its `max_seq_length`.")
        order, vectors = np.argsort(list(map(len, texts)), kind="stable").tolist(), dict[int, Vector]()
        with self._lock, running_model(), without_tf32() if self._is_exact else nullcontext():
            for start in range(0, len(order), _BATCH_QUERIES):
                rows = order[start : start + _BATCH_QUERIES]
                vectors.update(zip(rows, self._encode_batch([texts[row] for row in rows]), strict=True))
        return [vectors[row] for row in range(len(texts))]

    def _encode_batch(self, texts: list[str]) -> list[Vector]:
        """Weights that round to 0 are left out. The model hides its logits, so they cannot be made exact."""
        weights = self._query_weights(texts)
        if self._is_exact and len(texts) > 1:
            alone = outputs_alone(weights, scaled_levels, lambda row: self._query_weights([texts[row]]))
            weights[list(alone)] = torch.cat(list(alone.values()))
        places = scaled_levels(weights.double()).nonzero(as_tuple=True)
        rows, words, found = (each.cpu().numpy() for each in (*places, weights[places]))
        return quantized_vectors(len(texts), rows, words, found, self._vocabulary)

    def _query_weights(self, texts: list[str]) -> torch.Tensor:
        # A model's output may be padded to a round size.
        return _dense(self.model.encode_query, texts)[:, : len(self._vocabulary)].float()


def _dense(encode: Any, texts: list[str]) -> torch.Tensor:
    return encode(texts, batch_size=len(texts), show_progress_bar=False, convert_to_sparse_tensor=False).to_dense()
