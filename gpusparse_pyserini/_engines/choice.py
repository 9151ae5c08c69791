"""Opening the engine that the user's options describe."""

from .._core.index import Index
from .base import Engine
from .cluster import RayEngine
from .local import open_local_engine
from .placement import Placement


def open_engine(index: Index, placement: Placement) -> Engine:
    if placement.ray_address is not None:
        return RayEngine(index, placement.ray_address, placement)
    return open_local_engine(index, range(index.num_docs), placement)
