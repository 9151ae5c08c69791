"""Tokenising a corpus in a child process. In this one it would hold the GIL while the GPU waits for its next kernel."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._util.arrays import ceil_div, starts_of
from .._util.cleanup import cleaning_up
from .._util.errors import GpuSparseError
from .._util.machine import core_count
from .base import Prepare, Prepared

_CHILD_SCRIPT = Path(__file__).with_name("tokenizer_process.py")


@contextmanager
def tokenizing_in_a_child(tokenizer: Any) -> Iterator[Prepare]:
    """Give a function from texts to their token ids. `tokenizer` is of the library `tokenizers`."""
    threads = {"RAYON_NUM_THREADS": str(ceil_div(core_count(), 2))}  # which leaves cores to the GPUs' workers
    environment = {**threads, **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    pickled = pickle.dumps(tokenizer)
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    child: Any = subprocess.Popen([sys.executable, "-P", _CHILD_SCRIPT], env=environment, **pipes)

    def prepare(texts: list[str]) -> Prepared:
        try:
            pickle.dump((pickled, texts), child.stdin)
            child.stdin.flush()
            flat, lengths, cut_count = map(np.asarray, pickle.load(child.stdout))
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise GpuSparseError("The tokenizer's process has stopped. Check the free memory.") from None
        starts = starts_of(lengths).tolist()
        return Prepared(list(map(flat.__getitem__, map(slice, starts, starts[1:]))), lengths, int(cut_count))

    try:
        with cleaning_up(child.kill):
            yield prepare
    finally:
        with suppress(BrokenPipeError), child:  # which closes the pipes, and waits
            pass
