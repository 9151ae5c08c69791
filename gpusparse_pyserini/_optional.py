"""Packages that only some features need."""

import importlib
from types import ModuleType

from ._errors import GpuSparseError


def import_optional(module: str, feature: str) -> ModuleType:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise GpuSparseError(f"{feature} needs {package}. Run `pip install {package.replace('_', '-')}`.") from error
