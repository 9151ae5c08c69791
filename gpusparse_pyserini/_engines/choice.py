"""Opening the engine that the user's options describe."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from .._index.index import Index
from .._index.segments.segment import Segment
from .._util.arrays import even_ranges, round_up, split_range
from .._util.devices import named_gpus, unless_unusable
from .._util.threads import in_background, side_by_side
from .base import Engine
from .cpu.engine import CpuEngine
from .multi.groups import SplitDocuments, SplitQueries
from .multi.segments import SplitSegments
from .placement import Placement

if TYPE_CHECKING:
    from .gpu.load.layout import Layout
    from .gpu.runtime.gpu import Gpu

_ON_CPU = Placement("cpu")
_POSTINGS_WORTH_A_GPU = 1 << 21  # the CPU searches a smaller segment in the time that a GPU takes to start on it
_POSTINGS_OF_OVERHEAD = 1 << 24  # whose memory a segment needs for loading and searching. A term takes that of eight


def open_engine(mapped: Index, verified: Callable[[], Index], placement: Placement) -> SplitSegments:
    """An engine for all of an index, which is verified while CUDA starts. That may give another, of one segment."""
    placements = _placements(mapped, placement)
    with in_background(verified) as loaded:
        first = _open(lambda: loaded.result().segments[0], placements[0])
    index = loaded.result()
    later = [_open(partial(index.segments.__getitem__, at), placements[at]) for at in range(1, len(index.segments))]
    return SplitSegments(index, [first, *later], placements)


def next_engine(earlier: SplitSegments, index: Index, placement: Placement, may_load: bool = True) -> SplitSegments:
    """An engine for a later, verified commit. Unless it `may_load` them, the CPU searches its new segments."""
    engines, placements = [], []
    for segment, wanted in zip(index.segments, _placements(index, placement), strict=True):
        engine = _by_segment(earlier).get((segment, wanted))
        placements.append(wanted if engine or may_load else _ON_CPU)
        engines.append(engine or _open(partial(lambda own: own, segment), placements[-1]))
    return SplitSegments(index, engines, placements)


def is_in_the_way(earlier: SplitSegments, index: Index, placement: Placement) -> bool:
    """Whether an engine that a later commit will not use must go before that commit's own can be loaded."""
    wanted = set(zip(index.segments, _placements(index, placement), strict=True))
    return not all(key in wanted or engine.leaves_room() for key, engine in _by_segment(earlier).items())


def is_placed(engine: SplitSegments, placement: Placement) -> bool:
    return list(engine.placements) == _placements(engine.index, placement)


def cpu_engine(index: Index) -> SplitSegments:
    return SplitSegments(index, [CpuEngine(segment, range(segment.num_docs)) for segment in index.segments])


def _by_segment(engine: SplitSegments) -> dict[tuple[Segment, Placement], Engine]:
    return dict(zip(zip(engine.index.segments, engine.placements, strict=False), engine.engines, strict=False))


def _placements(index: Index, placement: Placement) -> list[Placement]:
    """Where each segment goes. The first and the large ones share the user's placement, and its memory by their sizes.

    Ray's actors reserve their GPUs, so only the first segment goes to a cluster.
    """
    counts = [segment.entry.posting_count for segment in index.segments]
    later = [at for at in range(1, len(counts)) if counts[at] >= _POSTINGS_WORTH_A_GPU and not placement.ray_address]
    shares = {at: counts[at] + _POSTINGS_OF_OVERHEAD + 8 * index.segments[at].term_count for at in [0, *later]}
    placements, budget = [_ON_CPU] * len(counts), placement.budget
    for at, share in shares.items():
        own_budget = budget and max(1, budget * share // sum(shares.values()))
        placements[at] = replace(placement, gpu_memory=own_budget)
    return placements


def _open(get_segment: Callable[[], Segment], placement: Placement) -> Engine:
    if placement.ray_address is None:
        return _open_local_engine(get_segment, None, placement)
    from .multi.cluster import RayEngine

    return RayEngine(get_segment(), placement.ray_address, placement, open_local_engine)


def open_local_engine(segment: Segment, docs: range, placement: Placement) -> Engine:
    """An engine for some documents of a segment that is verified."""
    return _open_local_engine(lambda: segment, docs, placement)


def _open_local_engine(get_segment: Callable[[], Segment], docs: range | None, placement: Placement) -> Engine:
    def with_docs() -> tuple[Segment, range]:
        segment = get_segment()
        return segment, range(segment.num_docs) if docs is None else docs

    with unless_unusable(placement.device, "search"):
        if numbers := named_gpus(placement.device):
            from .gpu.load.memory import lay_out_shards
            from .gpu.runtime.gpu import Gpu

            with in_background(partial(side_by_side, Gpu, numbers)) as gpus:
                layouts = lay_out_shards(*with_docs(), placement.shards or 1)
            return open_gpu_engine(get_segment(), layouts, gpus.result(), placement)
    segment, own_docs = with_docs()
    engines = [CpuEngine(segment, part) for part in split_range(own_docs, placement.shards or 1)]
    return engines[0] if len(engines) == 1 else SplitDocuments(engines)


def open_gpu_engine(segment: Segment, layouts: list["Layout"], gpus: list["Gpu"], placement: Placement) -> Engine:
    """Copy the shards to each GPU if they fit there, and otherwise give each its share of the documents."""
    from .gpu.engine import GpuEngine, share_memory
    from .gpu.load.memory import lay_out_shards

    budget = placement.budget
    if len(gpus) == 1:
        return GpuEngine(segment, layouts, gpus[0], budget)
    if placement.shards is None:
        needed = sum(layout.nbytes for layout in layouts)
        if all(needed <= share_memory(gpu, needed, budget)[0] for gpu in gpus):
            return SplitQueries(side_by_side(lambda gpu: GpuEngine(segment, layouts, gpu, budget), gpus))
        count = round_up(len(layouts), len(gpus))
        layouts = lay_out_shards(segment, range(layouts[0].docs.start, layouts[-1].docs.stop), count)
    shares = [layouts[start:stop] for start, stop in even_ranges(len(layouts), len(gpus))]
    return SplitDocuments(side_by_side(lambda at: GpuEngine(segment, shares[at], gpus[at], budget), range(len(shares))))
