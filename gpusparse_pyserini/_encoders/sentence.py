"""A sentence-transformers `SparseEncoder`, with its weights on Pyserini's scale."""

import threading
from typing import Any

from sentence_transformers import SparseEncoder

from .._core.batch import Vector
from .._util.errors import InputError
from .base import BatchEncoder, EncoderOptions, quantized_vectors, vocabulary_of
from .models import checked_length, loading, torch_device

_BATCH_QUERIES = 64


class SentenceEncoder(BatchEncoder):
    def __init__(self, model: Any, options: EncoderOptions) -> None:
        """A model that comes loaded is the caller's, and keeps its device and its length limit."""
        if isinstance(model, str):
            with loading(model):
                model = SparseEncoder(model, device=str(torch_device(options)))
            if length := checked_length(options.max_length, model.max_seq_length):
                model.max_seq_length = length
        elif options.max_length is not None:
            raise InputError("Set `max_seq_length` on the SparseEncoder itself, and leave out max_query_length.")
        self.model = model
        self._vocabulary = vocabulary_of(model.tokenizer)
        self._batch_size = 1 if options.exact else _BATCH_QUERIES
        self._lock = threading.Lock()  # a fast tokenizer serves one thread at a time

    def _encode_texts(self, texts: list[str]) -> list[Vector]:
        with self._lock:
            matrix = self.model.encode_query(
                texts, batch_size=self._batch_size, show_progress_bar=False, convert_to_sparse_tensor=True
            )
        matrix = matrix.cpu().coalesce()
        rows, words = matrix.indices().numpy()
        known = words < len(self._vocabulary)  # a model's output may be padded to a round size
        weights = matrix.values().float().numpy()
        return quantized_vectors(len(texts), rows[known], words[known], weights[known], self._vocabulary)
