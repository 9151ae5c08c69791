"""Packages that only some features need."""

import importlib
from types import ModuleType

from .errors import GpuSparseError

_PIP_NAMES = {"jnius_config": "pyjnius", "pytrec_eval": "pytrec-eval-terrier"}


def import_optional(module: str, feature: str) -> ModuleType:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        name = _PIP_NAMES.get(package, package.replace("_", "-"))
        raise GpuSparseError(f"{feature} needs {name}. Run `pip install {name}`.") from error
