"""Pyserini's `pyclass`: Java's classes, through pyjnius. Using one starts Java, and needs Pyserini's jar."""

import importlib
from typing import Any

from ._java.bridge import java_class as autoclass

__all__ = ["autoclass", "cast"]

_CLASSES = {
    "JArrayList": "java.util.ArrayList",
    "JFloat": "java.lang.Float",
    "JHashMap": "java.util.HashMap",
    "JInt": "java.lang.Integer",
    "JList": "java.util.List",
    "JPath": "java.nio.file.Path",
    "JPaths": "java.nio.file.Paths",
    "JString": "java.lang.String",
}


def cast(name: str, instance: Any) -> Any:
    """A Java object as one of the class with this name."""
    return importlib.import_module("jnius").cast(name, instance)


def __getattr__(name: str) -> Any:
    if name not in _CLASSES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return autoclass(_CLASSES[name])
