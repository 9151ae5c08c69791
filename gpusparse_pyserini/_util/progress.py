"""Progress bars, on standard error."""

from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

from tqdm import tqdm

from . import public

Item = TypeVar("Item")

_settings: dict[str, Any] = {}


@public
def show_progress(shown: bool) -> None:
    """Turn this package's progress bars on or off, for the whole process. They start on."""
    _settings["disable"] = not shown


def is_progress_shown() -> bool:
    return not _settings.get("disable")


def progress_bar(task: str, total: int | None, unit: str) -> tqdm:
    """A bar that appears only if the task takes more than a second."""
    return tqdm(desc=task, total=total, unit=f" {unit}", unit_scale=True, delay=1, mininterval=0.5, **_settings)


def counted(task: str, items: Iterable[Item], size: Callable[[Item], int], unit: str) -> Generator[Item]:
    """The items, with a bar for the sum of their sizes."""
    with progress_bar(task, None, unit) as progress:
        for item in items:
            yield item
            progress.update(size(item))
