"""SlideOn, through Pyserini's own class. Its checkpoints bring their own code, which that class runs."""

import threading

from .._java.bridge import import_pyserini
from .._query.batch import Vector
from .._util.errors import GpuSparseError
from .base import BatchEncoder, EncoderOptions
from .models import anchored, loading, running_model, torch_device


class SlideOnEncoder(BatchEncoder):
    def __init__(self, name: str, options: EncoderOptions) -> None:
        their_class = getattr(import_pyserini("encode"), "SlideOnQueryEncoder", None)
        if their_class is None:
            raise GpuSparseError(f"The encoder {name} needs Pyserini 2.5 or newer. Run `pip install -U pyserini`.")
        self._name, self._options = anchored(name), options
        self.device = "cpu" if options.exact else str(torch_device(options))
        with loading(name):
            self._encoder = their_class(name, device=self.device)
        self.model, self.tokenizer = self._encoder.model, self._encoder.tokenizer
        self._lock = threading.Lock()  # a fast tokenizer serves one thread at a time

    def __reduce__(self) -> tuple:
        return type(self), (self._name, self._options)

    def _encode_texts(self, texts: list[str], max_length: int | None) -> list[Vector]:
        with self._lock, running_model():
            return [self._encoder.encode(text, max_length or self._options.max_length) for text in texts]
