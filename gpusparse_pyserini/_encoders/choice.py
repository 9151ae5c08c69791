"""Choosing the encoder that `query_encoder` names."""

import importlib
import json
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._util.errors import InputError, import_optional
from .base import DocumentEncoder, EncoderOptions, TableEncoder
from .onnx import OnnxEncoder
from .tokens import TokenCounter

_log = logging.getLogger(__name__)

_SPARSE_ENCODER, _TABLE = "sparse-encoder", "table"
_FOR_DOCUMENTS = ("splade", "unicoil", _SPARSE_ENCODER)
_FAMILIES = ("unicoil", "splade", "slideon", "slim")  # in the order in which Pyserini looks for them in a name
_CLASSES = {
    "unicoil": ("unicoil", "UniCoilEncoder"),
    "splade": ("masked_lm", "SpladeEncoder"),
    "slideon": ("slideon", "SlideOnEncoder"),
    "slim": ("masked_lm", "SlimEncoder"),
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
        kind, name = _kind_and_name(os.fspath(encoder))
        if kind is None:
            raise InputError(f"Unknown query encoder {name!r}. {_ACCEPTED}")
        return TableEncoder(Path(name)) if kind == _TABLE else _model_encoder(kind, name, options)
    if _is_sparse_encoder(encoder):
        return _model_encoder(_SPARSE_ENCODER, encoder, options)
    if not hasattr(encoder, "encode"):
        raise InputError(f"Unknown query encoder {encoder!r}. {_ACCEPTED}")
    return encoder


def document_encoder_loader(encoder: Any, max_length: int | None) -> Callable[[], tuple[DocumentEncoder, str | None]]:
    """Check that `encoder` can encode documents. Return a function that loads it, and gives a name to reload it by."""
    kind, model, name = _SPARSE_ENCODER if _is_sparse_encoder(encoder) else None, encoder, None
    if isinstance(encoder, str | os.PathLike):
        kind, model = _kind_and_name(name := os.fspath(encoder))
        if os.path.isdir(model):  # noqa: PTH112 - Path raises on a name that is too long
            name = f"{kind}:{Path(model).absolute()}"  # the prefix overrides any family name in the path
    if kind is None or kind not in _FOR_DOCUMENTS:
        raise InputError(
            f"Cannot encode documents with {encoder!r}. Give a model or folder with splade or unicoil in its name, or "
            f"any other as splade:NAME or unicoil:NAME; or a SparseEncoder, its folder, or {_SPARSE_ENCODER}:NAME."
        )
    return lambda: (_model_encoder(kind, model, EncoderOptions("cpu", max_length)), name)


def _is_sparse_encoder(encoder: Any) -> bool:
    return isinstance(encoder, getattr(sys.modules.get("sentence_transformers"), "SparseEncoder", ()))


def _kind_and_name(name: str) -> tuple[str | None, str]:
    """An encoder's kind, or None, and its name without a prefix. A prefix such as `splade:` beats Pyserini's rules."""
    kind, _, rest = name.partition(":")
    if rest and kind.lower() in _CLASSES and not os.path.lexists(name):
        return kind.lower(), os.path.expanduser(rest)  # noqa: PTH111 - a model's name is not always a path
    if os.path.isfile(name) or name.endswith((".jsonl", ".jsonl.gz")):  # noqa: PTH113 - Path raises on a name that is too long
        return _TABLE, name
    family = next((family for family in _FAMILIES if family in name.lower()), None)
    if _config(Path(name, "config_sentence_transformers.json")).get("model_type") != "SparseEncoder":
        return family, name
    if not family or "model_type" not in _config(Path(name, "config.json")):  # then Pyserini could not load it
        return _SPARSE_ENCODER, name
    _log.warning(
        f"{name} holds a SparseEncoder, and is loaded as {family} because of its name, as in Pyserini. "
        f"To choose, give {family}:{name} or {_SPARSE_ENCODER}:{name}."
    )
    return family, name


def _model_encoder(kind: str, model: Any, options: EncoderOptions) -> Any:
    """Make the encoder of one of the kinds in _CLASSES. Its module is imported only now, since it imports torch."""
    for package in ("torch", "sentence_transformers" if kind == _SPARSE_ENCODER else "transformers"):
        import_optional(package, f"A {kind} model")
    module, class_name = _CLASSES[kind]
    return getattr(importlib.import_module(f".{module}", __package__), class_name)(model, options)


def _config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
