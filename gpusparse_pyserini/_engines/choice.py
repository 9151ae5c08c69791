"""Opening the engine that the user's options describe."""

from collections.abc import Callable

from .._core.index import Index
from .base import Engine
from .cluster import RayEngine
from .gathering import GatheringEngine
from .local import load_local_engine
from .placement import Placement


def open_engine(load_index: Callable[[], Index], placement: Placement) -> tuple[Index, Engine]:
    """Load an index, on another thread while a GPU starts, and open an engine for all of it."""
    if placement.ray_address is None:
        return load_local_engine(load_index, placement)
    index = load_index()
    return index, GatheringEngine(RayEngine(index, placement.ray_address, placement))
