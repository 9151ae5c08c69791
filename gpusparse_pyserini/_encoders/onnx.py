"""Anserini's own ONNX encoders, which run in Java on the CPU."""

from typing import Any

from .._java.bridge import java_class, java_errors
from .._java.jvm import refuse_after_fork
from .._query.batch import Vector
from .._util.errors import GpuSparseError, InputError
from .._util.threads import parallel_map
from .base import BatchEncoder
from .tokens import count_tokens

_NAMES = "SpladePlusPlusEnsembleDistil, SpladePlusPlusSelfDistil, SpladeV3 or UniCoil"


class OnnxEncoder(BatchEncoder):
    def __init__(self, name: Any) -> None:
        unknown = InputError(f"Unknown ONNX encoder {name!r}. Give one of Anserini's: {_NAMES}.")
        if not isinstance(name, str) or not name.isalnum() or name in ("Sparse", "Splade"):  # abstract classes
            raise unknown
        self._flatten = java_class("io.anserini.encoder.sparse.SparseEncoder").flatten
        try:
            with java_errors(name):
                encoder_class = java_class(f"io.anserini.encoder.sparse.{name}Encoder")
        except GpuSparseError:
            raise unknown from None
        with java_errors(f"Cannot load the ONNX encoder {name}, which Anserini downloads on first use"):
            self._name, self._encoder = name, encoder_class()

    def __reduce__(self) -> tuple:
        return type(self), (self._name,)

    def _encode_texts(self, texts: list[str], max_length: int | None) -> list[Vector]:
        refuse_after_fork()
        with java_errors("The ONNX encoder failed"):
            return parallel_map(self._encode_text, texts)

    def _encode_text(self, text: str) -> Vector:
        # Anserini also searches by way of repeated tokens, which leaves out the weights of 0.
        return count_tokens(self._flatten(self._encoder.encode(text)))
