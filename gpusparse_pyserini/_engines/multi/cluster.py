"""An engine on a Ray cluster: one actor for each shard, which reads only its part of a segment."""

import ctypes
import logging
import os
import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import cycle
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..._index.folder import is_index
from ..._index.manifest import SegmentEntry
from ..._index.opening import read_index
from ..._index.segments.forward import DocumentRows, join_rows
from ..._index.segments.segment import Segment
from ..._query.batch import QueryBatch
from ..._query.keys import merge_keys
from ..._util.arrays import ceil_div, split_range
from ..._util.errors import GpuSparseError, import_optional
from ..base import Engine
from ..placement import Placement

_log = logging.getLogger(__name__)
_RETRIES = 3
_PING_AFTER_SECONDS = 10
_SILENCE_SECONDS = 120  # Ray itself would wait for ever for a node to restart an actor on
_LOOPBACK_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Even so, Ray asks the clouds' metadata services where it is. A proxy with no host stops that before it connects.
    "http_proxy": "http://",
    "no_proxy": "127.0.0.1,localhost",
}


class _ShardActor:
    """Searches one shard. It loads on first use, so an actor that Ray has restarted needs no preparing."""

    def __init__(self, folder: Path, entry: SegmentEntry, open_engine: Callable[[Segment], Engine]) -> None:
        self._folder, self._entry, self._open_engine = folder, entry, open_engine
        self._engine: Engine | None = None
        self._lock = threading.Lock()

    def ping(self) -> int:
        return os.getpid()

    def load(self) -> None:
        with self._lock:
            if self._engine is not None:
                return
            segment = read_index(self._folder).segments[0] if is_index(self._folder) else None
            if segment is None or segment.entry != self._entry:
                raise GpuSparseError(
                    f"{os.uname().nodename} does not have the same index in {self._folder}. "
                    "Put it on storage that every node has under one path. If it was merged since, call `refresh`."
                )
            self._engine = self._open_engine(segment)

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        return self._loaded().search(queries, k)

    def rows(self, docs: np.ndarray) -> DocumentRows:
        return self._loaded().rows(docs)

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        return self._loaded().score(queries, starts, docs)

    def _loaded(self) -> Engine:
        self.load()
        assert self._engine is not None
        return self._engine


class RayEngine(Engine):
    def __init__(self, segment: Segment, address: str, placement: Placement, open_shard: Callable[..., Engine]) -> None:
        """Each actor opens its engine with `open_shard(segment, docs, placement)`."""
        self._ray = _connection.join(address)
        self._actors: list[Any] = []
        self._stop = weakref.finalize(self, _stop_actors, self._ray, self._actors)  # when no commit needs it any more
        self._stop.atexit = False
        self._lock = threading.Lock()  # one search at a time, which leaves each actor a thread to answer pings
        try:
            self._start_actors(segment, placement, open_shard)
            self._ask_all("load")
        except BaseException:
            self.close()
            raise

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        return merge_keys(self._ask_all("search", self._ray.put(queries), k))

    def rows(self, docs: np.ndarray) -> DocumentRows:
        return join_rows(self._ask_all("rows", self._ray.put(docs)))

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        return np.sum(self._ask_all("score", *map(self._ray.put, (queries, starts, docs))), axis=0)

    def leaves_room(self) -> bool:
        return False

    def close(self) -> None:
        self._stop()

    def __str__(self) -> str:
        return f"{len(self._actors)} Ray actors"

    def _start_actors(self, segment: Segment, placement: Placement, open_shard: Callable[..., Engine]) -> None:
        gpus = 0 if placement.device_names == "cpu" else int(self._ray.cluster_resources().get("GPU", 0))
        if not gpus and placement.device is None:
            _log.warning("The Ray cluster has no GPU, so the search runs on its CPUs.")
        elif not gpus and placement.device_names != "cpu":
            raise GpuSparseError("The Ray cluster has no GPU. Add a node that has one, or use the device cpu.")
        nodes = [node["NodeID"] for node in self._ray.nodes() if node["Alive"]]
        shards = split_range(range(segment.num_docs), placement.shards or gpus or len(nodes))
        sharing_a_gpu = ceil_div(len(shards), gpus) if gpus else 1
        actor_class = self._ray.remote(
            num_cpus=0.01,  # Ray places an actor that reserves nothing at random
            num_gpus=10_000 // sharing_a_gpu / 10_000 if gpus else 0,  # Ray counts to four places
            max_concurrency=2,
            max_restarts=-1,
            max_task_retries=_RETRIES,
        )(_ShardActor)
        on_node = Placement("cuda" if gpus else "cpu", placement.budget and placement.budget // sharing_a_gpu)
        assert segment.folder  # a searcher in memory refuses a cluster
        folder, entry = segment.folder.resolve(), segment.entry
        prefer_node = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        for docs, node in zip(shards, cycle(nodes)):
            # Actors that reserve no GPU would all fit on one node.
            strategy = "SPREAD" if gpus else prefer_node(node, soft=True)
            open_engine = partial(open_shard, docs=docs, placement=on_node)
            self._actors.append(actor_class.options(scheduling_strategy=strategy).remote(folder, entry, open_engine))

    def _ask_all(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of every actor, and return all of their answers. If one is missing, raise an error."""
        ray = self._ray
        try:
            with self._lock:
                calls = [getattr(actor, method).remote(*arguments) for actor in self._actors]
                while ray.wait(calls, num_returns=len(calls), timeout=_PING_AFTER_SECONDS)[1]:
                    ray.get([actor.ping.remote() for actor in self._actors], timeout=_SILENCE_SECONDS)
                return ray.get(calls)
        except ray.exceptions.RayTaskError as error:
            raise GpuSparseError(f"A shard failed on the Ray cluster, so there is no result: {error.cause}") from error
        except ray.exceptions.RayError as error:
            raise GpuSparseError(
                "A shard's actor died or never started, and Ray could not bring it back, so there is no result. "
                f"Check the cluster with `ray status`. Ray says: {str(error).splitlines()[0]}"
            ) from error


def _stop_actors(ray: ModuleType, actors: list[Any]) -> None:
    for actor in actors if ray.is_initialized() else ():
        ray.kill(actor)
    _connection.leave()


class _Connection:
    """Counts the searchers that use Ray, and disconnects after the last, unless the user made the connection."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the collector may stop an engine at any point
        self._users = 0
        self._our_address: str | None = None

    def join(self, address: str) -> ModuleType:
        with self._lock:
            with loopback_only() if address == "local" else nullcontext():
                ray = import_optional("ray", "Searching on a Ray cluster")
                if not ray.is_initialized():
                    _connect(ray, address)
                    self._our_address = address
            if self._our_address not in (None, address):
                raise GpuSparseError(
                    f"This process uses the Ray cluster {self._our_address}. Close its searchers first."
                )
            self._users += 1
            return ray

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and self._our_address is not None:
                with keeping_fault_handlers():
                    import_optional("ray", "Searching on a Ray cluster").shutdown()
                self._our_address = None


@contextmanager
def loopback_only() -> Iterator[None]:
    """The environment in which to import and start Ray, so that it talks to this machine alone."""
    earlier = {name: os.environ[name] for name in _LOOPBACK_ENVIRONMENT if name in os.environ}
    os.environ.update(_LOOPBACK_ENVIRONMENT)
    try:
        yield
    finally:
        for name in _LOOPBACK_ENVIRONMENT:
            del os.environ[name]
        os.environ.update(earlier)


def _connect(ray: ModuleType, address: str) -> None:
    options = {"include_dashboard": False} if address == "local" else {}
    try:
        with keeping_fault_handlers():  # Ray replaces them as it starts, and removes them as it stops
            ray.init(address, logging_level=logging.WARNING, **options)
    except (OSError, RuntimeError, ValueError) as error:
        raise GpuSparseError(
            f"Cannot reach a Ray cluster at {address}: {error} Give the HOST:PORT that `ray start --head` printed."
        ) from error


_connection = _Connection()


_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_SIGACTION_BYTES = 512  # more than C's `struct sigaction` takes anywhere


@contextmanager
def keeping_fault_handlers() -> Iterator[None]:
    """Undo what the block does to them. A JVM causes such faults on purpose, and dies without its own handlers."""
    sigaction = ctypes.CDLL(None).sigaction
    saved = {number: ctypes.create_string_buffer(_SIGACTION_BYTES) for number in _FAULTS}
    for number, action in saved.items():
        sigaction(number, None, action)
    try:
        yield
    finally:
        for number, action in saved.items():
            sigaction(number, action, None)
