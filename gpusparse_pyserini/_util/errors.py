"""Errors and warnings whose message tells the user what to do. Commands print them without a traceback."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from . import public


@public
class GpuSparseError(Exception):
    """A problem that the caller can fix: bad input, a damaged index, or something missing."""


class InputError(GpuSparseError, ValueError):
    """An argument or a file holds something that cannot be used."""


class Unsupported(GpuSparseError, NotImplementedError):
    """A call asks for something that this package does not do."""


def brief_reason(error: Exception) -> str:
    """Another library's message, cut to fit within one sentence of ours."""
    return str(error).strip().partition("\n")[0].rstrip(".")


def closed_searcher() -> GpuSparseError:
    return GpuSparseError("This searcher is closed. Make a new one.")


class FirstWarnings:
    """Logs only the first warning of each kind, so that a fault on every line does not flood the log."""

    def __init__(self, log: logging.Logger) -> None:
        self._log, self._kinds_given = log, set[str]()

    def __call__(self, kind: str, message: str) -> None:
        if kind not in self._kinds_given:
            self._kinds_given.add(kind)
            self._log.warning(message)


_PIP_NAMES = {"jnius_config": "pyjnius", "pytrec_eval": "pytrec-eval-terrier", "sklearn": "scikit-learn"}


def import_optional(module: str, feature: str) -> ModuleType:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        name = _PIP_NAMES.get(package, package.replace("_", "-"))
        raise GpuSparseError(f"{feature} needs {name}. Run `pip install {name}`.") from error


@contextmanager
def needing_extra(extra: str, package: str) -> Iterator[None]:
    """For an adapter's imports of its framework."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This adapter needs {package}. Run `pip install {package}`, or `pip install ".[{extra}]"` in a clone of '
            "gpusparse_pyserini.",
            name=error.name,
        ) from error
