"""Opening the engine that the user's options describe. torch is imported only for a GPU."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._index.index import Index
from .._util.arrays import even_ranges, round_up, split_range
from .._util.devices import usable_gpus
from .._util.threads import in_background, side_by_side
from .base import Engine
from .cpu.engine import CpuEngine
from .gpu.load.layout import Layout
from .gpu.load.memory import lay_out_shards
from .gpu.runtime.toolchain import prepare_triton, start_triton
from .multi.groups import SplitDocuments, SplitQueries
from .placement import Placement

if TYPE_CHECKING:
    import torch


def open_engine(load_index: Callable[[], Index], placement: Placement) -> tuple[Index, Engine]:
    """An index and an engine for all of it. While torch starts, other threads load the index and lay it out."""
    if placement.ray_address is not None:
        from .multi.cluster import RayEngine

        index = load_index()
        return index, RayEngine(index, placement.ray_address, placement, open_local_engine)
    if not placement.may_start_a_gpu:
        index = load_index()
        return index, open_local_engine(index, range(index.num_docs), placement)

    def lay_out() -> tuple[Index, list[Layout]]:
        index = load_index()
        return index, lay_out_shards(index, range(index.num_docs), placement.shards or 1)

    with in_background(prepare_triton), in_background(lay_out) as laid_out:
        if not (gpus := _usable_gpus(placement)):
            index = laid_out.result()[0]
            return index, _open_cpu_engine(index, range(index.num_docs), placement)
        importlib.import_module(".gpu.engine", __package__)  # while there is nothing else to do
        index, layouts = laid_out.result()
        return index, open_gpu_engine(index, layouts, gpus, placement)


def open_local_engine(index: Index, docs: range, placement: Placement) -> Engine:
    """An engine for some documents of an index that is loaded."""
    if gpus := _usable_gpus(placement):
        return open_gpu_engine(index, lay_out_shards(index, docs, placement.shards or 1), gpus, placement)
    return _open_cpu_engine(index, docs, placement)


def open_gpu_engine(index: Index, layouts: list[Layout], gpus: list["torch.device"], placement: Placement) -> Engine:
    """Copy the shards to each GPU if they fit there, and otherwise give each its share of the documents."""
    from .gpu.engine import GpuEngine, share_memory

    budget = placement.budget
    if len(gpus) == 1:
        return GpuEngine(index, layouts, gpus[0], budget)
    if placement.shards is None:
        if sum(layout.nbytes for layout in layouts) <= min(share_memory(gpu, budget)[0] for gpu in gpus):
            return SplitQueries(side_by_side(lambda gpu: GpuEngine(index, layouts, gpu, budget), gpus))
        count = round_up(len(layouts), len(gpus))
        layouts = lay_out_shards(index, range(layouts[0].docs.start, layouts[-1].docs.stop), count)
    shares = [layouts[start:stop] for start, stop in even_ranges(len(layouts), len(gpus))]
    return SplitDocuments(side_by_side(lambda at: GpuEngine(index, shares[at], gpus[at], budget), range(len(shares))))


def _open_cpu_engine(index: Index, docs: range, placement: Placement) -> Engine:
    engines = [CpuEngine(index, part) for part in split_range(docs, placement.shards or 1)]
    return engines[0] if len(engines) == 1 else SplitDocuments(engines)


def _usable_gpus(placement: Placement) -> list["torch.device"]:
    return usable_gpus(placement.device, "search", start_triton)
