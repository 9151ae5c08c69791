"""Choosing the encoder that `query_encoder` names."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from .._util.errors import InputError
from .._util.optional import import_optional
from .base import BatchEncoder, EncoderOptions
from .onnx import OnnxEncoder
from .table import TableEncoder
from .tokens import TokenCounter

_SPARSE_ENCODER_PREFIX = "sparse-encoder:"
_ACCEPTED = (
    "Give a model or folder with splade, unicoil or slim in its name; a JSONL file of `contents` and `vector`; "
    f"a sentence-transformers SparseEncoder, its folder, or {_SPARSE_ENCODER_PREFIX}NAME; an object with "
    "`encode`; or none, for queries that are encoded already."
)


def load_encoder(encoder: Any, encoder_type: str, options: EncoderOptions) -> Any:
    if encoder_type == "onnx":
        return OnnxEncoder(encoder)
    if encoder_type != "pytorch":
        raise InputError(f"Unknown encoder_type {encoder_type!r}. Give 'pytorch' or 'onnx'.")
    if encoder is None:
        return TokenCounter()
    if isinstance(encoder, str | os.PathLike):
        return _named_encoder(os.fspath(encoder), options)
    if isinstance(encoder, getattr(sys.modules.get("sentence_transformers"), "SparseEncoder", ())):
        return _sentence_encoder(encoder, options)
    if not hasattr(encoder, "encode"):
        raise InputError(f"Unknown query encoder {encoder!r}. {_ACCEPTED}")
    return encoder


def _named_encoder(name: str, options: EncoderOptions) -> BatchEncoder:
    """Pyserini's rules, in its order, come before any of ours that could match the same name."""
    if name.startswith(_SPARSE_ENCODER_PREFIX):
        return _sentence_encoder(name.removeprefix(_SPARSE_ENCODER_PREFIX), options)
    if os.path.isfile(name) or name.endswith((".jsonl", ".jsonl.gz")):  # noqa: PTH113 - any string is safe here
        return TableEncoder(Path(name))
    if family := next((family for family in ("unicoil", "splade", "slim") if family in name.lower()), None):
        import_optional("transformers", f"The encoder {name}")
        from . import slim, splade, unicoil

        classes = {"unicoil": unicoil.UniCoilEncoder, "splade": splade.SpladeEncoder, "slim": slim.SlimEncoder}
        return classes[family](name, options)
    if _holds_sparse_encoder(Path(name)):
        return _sentence_encoder(name, options)
    raise InputError(f"Unknown query encoder {name!r}. {_ACCEPTED}")


def _holds_sparse_encoder(folder: Path) -> bool:
    try:
        config = json.loads((folder / "config_sentence_transformers.json").read_bytes())
        return config["model_type"] == "SparseEncoder"
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _sentence_encoder(model: Any, options: EncoderOptions) -> BatchEncoder:
    import_optional("sentence_transformers", "A SparseEncoder")
    from .sentence import SentenceEncoder

    return SentenceEncoder(model, options)
