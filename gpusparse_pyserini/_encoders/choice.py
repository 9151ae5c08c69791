"""Choosing the encoder that `query_encoder` names."""

import importlib
import json
import logging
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

_log = logging.getLogger(__name__)

_SPARSE_ENCODER = "sparse-encoder"
_FAMILIES = ("unicoil", "splade", "slideon", "slim")  # in the order in which Pyserini looks for them in a name
_CLASSES = {
    "unicoil": ("unicoil", "UniCoilEncoder"),
    "splade": ("splade", "SpladeEncoder"),
    "slideon": ("slideon", "SlideOnEncoder"),
    "slim": ("slim", "SlimEncoder"),
    _SPARSE_ENCODER: ("sentence", "SentenceEncoder"),
}
_ACCEPTED = (
    "Give a model or folder with splade, unicoil, slim or slideon in its name, or any other as splade:NAME and the "
    "like; a JSONL file of `contents` and `vector`; a sentence-transformers SparseEncoder, its folder, or "
    f"{_SPARSE_ENCODER}:NAME; an object with `encode`; or none, for queries that are encoded already."
)


def load_encoder(encoder: Any, encoder_type: str, options: EncoderOptions) -> Any:
    if encoder_type == "onnx":
        return encoder if isinstance(encoder, OnnxEncoder) else OnnxEncoder(encoder)
    if encoder_type != "pytorch":
        raise InputError(f"Unknown encoder_type {encoder_type!r}. Give 'pytorch' or 'onnx'.")
    if encoder is None:
        return TokenCounter()
    if isinstance(encoder, str | os.PathLike):
        return _named_encoder(os.fspath(encoder), options)
    if isinstance(encoder, getattr(sys.modules.get("sentence_transformers"), "SparseEncoder", ())):
        return _model_encoder(_SPARSE_ENCODER, encoder, options)
    if not hasattr(encoder, "encode"):
        raise InputError(f"Unknown query encoder {encoder!r}. {_ACCEPTED}")
    return encoder


def _named_encoder(name: str, options: EncoderOptions) -> BatchEncoder:
    """The encoder for a name. A prefix such as `splade:` decides; without one, Pyserini's rules come first."""
    kind, _, rest = name.partition(":")
    if rest and kind.lower() in _CLASSES and not os.path.lexists(name):
        return _model_encoder(kind.lower(), os.path.expanduser(rest), options)  # noqa: PTH111 - it may be no path
    if os.path.isfile(name) or name.endswith((".jsonl", ".jsonl.gz")):  # noqa: PTH113 - any string is safe here
        return TableEncoder(Path(name))
    family = next((family for family in _FAMILIES if family in name.lower()), None)
    is_sparse_encoder = _holds_sparse_encoder(Path(name))
    if family and is_sparse_encoder:
        _log.warning(
            f"{name} holds a SparseEncoder, and is loaded as {family} because of its name, as in Pyserini. "
            f"To choose, give {family}:{name} or {_SPARSE_ENCODER}:{name}."
        )
    if not family and not is_sparse_encoder:
        raise InputError(f"Unknown query encoder {name!r}. {_ACCEPTED}")
    return _model_encoder(family or _SPARSE_ENCODER, name, options)


def _model_encoder(kind: str, model: Any, options: EncoderOptions) -> BatchEncoder:
    """Make the encoder of one of the kinds in _CLASSES. Its module is imported only now, since it imports torch."""
    import_optional("sentence_transformers" if kind == _SPARSE_ENCODER else "transformers", f"A {kind} model")
    module, class_name = _CLASSES[kind]
    return getattr(importlib.import_module(f".{module}", __package__), class_name)(model, options)


def _holds_sparse_encoder(folder: Path) -> bool:
    try:
        config = json.loads((folder / "config_sentence_transformers.json").read_bytes())
        return config["model_type"] == "SparseEncoder"
    except (OSError, ValueError, KeyError, TypeError):
        return False
