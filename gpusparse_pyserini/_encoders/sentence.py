"""A sentence-transformers `SparseEncoder`, with its weights on Pyserini's scale."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from sentence_transformers import SparseEncoder

from .._core.batch import Vector
from .._util.errors import InputError
from .base import DocumentEncoder, EncoderOptions, Prepare, quantized_vectors, vocabulary_of
from .models import anchored, checked_length, loading, running_model, torch_device

_BATCH_QUERIES = 64
_BYTES_PER_TOKEN = 4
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
        self._batch_size = 1 if options.exact else _BATCH_QUERIES
        self._lock = threading.Lock()  # a fast tokenizer serves one thread at a time

    def __reduce__(self) -> tuple:
        return type(self), self._made_from

    def preparing_documents(self) -> AbstractContextManager[Prepare]:
        return nullcontext(self._with_likely_lengths)

    def _with_likely_lengths(self, texts: list[str]) -> tuple[Sequence[Any], np.ndarray]:
        """The model tokenises for itself, since it may add a prompt or have another tokenizer for documents."""
        sizes = np.array([len(text.encode()) for text in texts], np.int64)
        return texts, np.minimum(2 + sizes // _BYTES_PER_TOKEN, self.document_length)

    def document_weights(self, model: Any, inputs: list[Any]) -> Any:
        options = {"batch_size": len(inputs), "show_progress_bar": False, "convert_to_sparse_tensor": False}
        return model.encode_document(inputs, **options).to_dense()

    def _encode_texts(self, texts: list[str], max_length: int | None) -> list[Vector]:
        if max_length is not None:
            raise InputError("A SparseEncoder has one length limit. Set max_query_length, or its `max_seq_length`.")
        with self._lock, running_model():
            matrix = self.model.encode_query(
                texts, batch_size=self._batch_size, show_progress_bar=False, convert_to_sparse_tensor=True
            )
            matrix = matrix.cpu().coalesce()
            (rows, words), weights = matrix.indices().numpy(), matrix.values().float().numpy()
        known = words < len(self._vocabulary)  # a model's output may be padded to a round size
        return quantized_vectors(len(texts), rows[known], words[known], weights[known], self._vocabulary)
