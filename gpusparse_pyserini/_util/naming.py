"""The module names that pickles, tracebacks and `help` show for what is public."""

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

Named = TypeVar("Named")

_PACKAGE = "gpusparse_pyserini"


def public(thing: Named) -> Named:
    """Name a class or function after the package, and not after its private module."""
    thing.__module__ = _PACKAGE
    return thing


def keep_old_pickles_loading(moves: dict[str, str]) -> None:
    """The first release's pickles name the modules that its classes were in. Point each old name at the new one."""

    def find(module: str, name: str) -> Any:
        if name.startswith("_"):  # tools that scan sys.modules must not set off an import
            raise AttributeError(name)
        return getattr(importlib.import_module(f"{_PACKAGE}.{module}"), name)

    for old, new in moves.items():
        for name in (f"{_PACKAGE}.{old.partition('.')[0]}", f"{_PACKAGE}.{old}"):
            sys.modules[name] = ModuleType(name)
        vars(sys.modules[name])["__getattr__"] = partial(find, new)
