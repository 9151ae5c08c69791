"""Helpers that know nothing about search: errors, argument checks, threads, progress and atomic writes."""

from typing import TypeVar

Named = TypeVar("Named")


def public(thing: Named) -> Named:
    """Make pickles, tracebacks and `help` name a class or function after the package, and not its private module."""
    thing.__module__ = "gpusparse_pyserini"
    return thing
