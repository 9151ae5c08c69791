"""Opening the engine that the user's options describe."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from .._index.index import Index
from .._util.arrays import even_ranges, round_up, split_range
from .._util.devices import named_gpus, unless_unusable
from .._util.threads import in_background, side_by_side
from .base import Engine
from .cpu.engine import CpuEngine
from .multi.groups import SplitDocuments, SplitQueries
from .placement import Placement

if TYPE_CHECKING:
    from .gpu.load.layout import Layout
    from .gpu.runtime.gpu import Gpu


def open_engine(load_index: Callable[[], Index], placement: Placement) -> tuple[Index, Engine]:
    """An index and an engine for all of it. The index is loaded while CUDA starts."""
    if placement.ray_address is not None:
        from .multi.cluster import RayEngine

        index = load_index()
        return index, RayEngine(index, placement.ray_address, placement, open_local_engine)
    with in_background(load_index) as loaded:
        engine = _open_local_engine(loaded.result, None, placement)
    return loaded.result(), engine


def open_local_engine(index: Index, docs: range, placement: Placement) -> Engine:
    """An engine for some documents of an index that is loaded."""
    return _open_local_engine(lambda: index, docs, placement)


def _open_local_engine(get_index: Callable[[], Index], docs: range | None, placement: Placement) -> Engine:
    def with_docs() -> tuple[Index, range]:
        index = get_index()
        return index, range(index.num_docs) if docs is None else docs

    with unless_unusable(placement.device, "search"):
        if numbers := named_gpus(placement.device):
            from .gpu.load.memory import lay_out_shards
            from .gpu.runtime.gpu import Gpu

            with in_background(partial(side_by_side, Gpu, numbers)) as gpus:
                layouts = lay_out_shards(*with_docs(), placement.shards or 1)
            return open_gpu_engine(get_index(), layouts, gpus.result(), placement)
    index, own_docs = with_docs()
    engines = [CpuEngine(index, part) for part in split_range(own_docs, placement.shards or 1)]
    return engines[0] if len(engines) == 1 else SplitDocuments(engines)


def open_gpu_engine(index: Index, layouts: list["Layout"], gpus: list["Gpu"], placement: Placement) -> Engine:
    """Copy the shards to each GPU if they fit there, and otherwise give each its share of the documents."""
    from .gpu.engine import GpuEngine, share_memory
    from .gpu.load.memory import lay_out_shards

    budget = placement.budget
    if len(gpus) == 1:
        return GpuEngine(index, layouts, gpus[0], budget)
    if placement.shards is None:
        needed = sum(layout.nbytes for layout in layouts)
        if all(needed <= share_memory(gpu, needed, budget)[0] for gpu in gpus):
            return SplitQueries(side_by_side(lambda gpu: GpuEngine(index, layouts, gpu, budget), gpus))
        count = round_up(len(layouts), len(gpus))
        layouts = lay_out_shards(index, range(layouts[0].docs.start, layouts[-1].docs.stop), count)
    shares = [layouts[start:stop] for start, stop in even_ranges(len(layouts), len(gpus))]
    return SplitDocuments(side_by_side(lambda at: GpuEngine(index, shares[at], gpus[at], budget), range(len(shares))))
