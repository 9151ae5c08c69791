"""Importing Pyserini on whichever Java is at hand."""

import importlib
import os
from types import ModuleType

from .._lucene.java import start_jvm


def import_pyserini(module: str) -> ModuleType:
    os.environ.setdefault("OPENAI_API_KEY", "unused")  # 1.6 builds a client on import
    start_jvm()
    return importlib.import_module(f"pyserini.{module}")
