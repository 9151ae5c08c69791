"""Clean-up that must run even when a command exits at once, on a signal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_pending: list[Callable[[], object]] = []


@contextmanager
def cleaning_up(action: Callable[[], object]) -> Iterator[None]:
    """Call `action` when the block ends, or from `clean_up_now` during it. It must be safe to call twice."""
    _pending.append(action)
    try:
        yield
    finally:
        action()
        _pending.remove(action)


def clean_up_now() -> None:
    """Run the actions of all open blocks, the newest first. Any thread may call this."""
    for action in _pending[::-1]:
        action()
