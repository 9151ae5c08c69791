"""A kill or a full disk at any write leaves the last commit or the new one, and the next writer clears up."""

import errno
import multiprocessing
import os
import shutil
import sys
from itertools import count
from pathlib import Path

import pytest

from gpusparse_pyserini import GpuSparseError, convert_index, update_index
from gpusparse_pyserini._index.folder import own_files
from support.commands import ROOT, disk_full_after, run_python
from support.indexes import random_collection
from support.sources import as_objects, content_of
from support.updates import add_segment

RECORDS = as_objects(each for each in random_collection(0, 300) if each[1])
NEW = [{"id": "new", "contents": "", "vector": {"x": 1}}]
CHANGES = {
    "update": lambda index: update_index(index, add=NEW, delete=[RECORDS[0]["id"]]),
    "merge": lambda index: update_index(index, delete=[RECORDS[0]["id"]], merge=True),
    "convert": lambda index: convert_index(NEW, index, overwrite=True),
    "update of format 3": lambda index: update_index(index, add=NEW),
    "upgrade of format 3": lambda index: convert_index(index, index),
}
WRITES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod")
DONE, UNHARMED, REPORTED, KILLED = range(10, 14)


@pytest.fixture(params=CHANGES)
def change(request, tmp_path):
    """The function that makes a change. `before` and `after` are in tmp_path."""
    if request.param.endswith("format 3"):
        shutil.copytree(ROOT / "tests/data/index-v3/matrix", tmp_path / "before")
    else:
        convert_index(RECORDS[:200], tmp_path / "before", store=True)
        add_segment(tmp_path / "before", add=RECORDS[190:])
    CHANGES[request.param](shutil.copytree(tmp_path / "before", tmp_path / "after"))
    return CHANGES[request.param]


def with_fault(change, index, step, kills):
    """Make the change in a child, where the write with this number is the last or fails. Returns how that ended."""

    def child():
        steps, fsync = count(), os.fsync

        def write():
            if next(steps) == step:
                os._exit(KILLED) if kills else None
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        def audit(event, arguments):
            if event in WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
                write()

        os.fsync = lambda descriptor: write() or fsync(descriptor)
        sys.addaudithook(audit)
        try:
            change(index)
        except GpuSparseError as error:
            os._exit(REPORTED if "Cannot write" in str(error) else 1)
        os._exit(DONE if next(steps) <= step else UNHARMED)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    return process.exitcode


@pytest.mark.slow
@pytest.mark.parametrize("kills", [True, False], ids=["kill", "full disk"])
def test_a_fault_at_each_write(tmp_path, change, kills):
    """In a process of its own, since this one has loaded so much that each fork would take long."""
    [name] = (name for name, each in CHANGES.items() if each is change)
    done = run_python(__file__, tmp_path, name, int(kills), env={"PYTHONPATH": os.pathsep.join(sys.path)})
    assert done.returncode == 0, done.stderr


def try_a_fault_at_each_write(tmp_path, change, kills):
    before, after, index = content_of(tmp_path / "before"), content_of(tmp_path / "after"), tmp_path / "index"
    for step in count():
        shutil.rmtree(index, ignore_errors=True)
        ending = with_fault(change, shutil.copytree(tmp_path / "before", index), step, kills)
        assert ending in (DONE, UNHARMED, REPORTED, KILLED), step
        assert content_of(index) in ([after] if ending in (DONE, UNHARMED) else [before, after]), step
        if ending == DONE:
            break
        change(index)
        assert content_of(index) == after, step
        assert {path.name for path in index.iterdir() if path.is_file()} == own_files(index), step
        assert not list(index.glob("*/new/*")), step
    assert step > 15


def test_a_disk_that_fills_in_the_middle_of_a_write(tmp_path, change):
    before, index = content_of(tmp_path / "before"), tmp_path / "before"
    files = set(index.iterdir())
    for size in (2**power - 1 for power in count(3)):
        try:
            with disk_full_after(size):
                change(index)
            break
        except GpuSparseError as error:
            assert str(error).startswith(f"Cannot write {index}")  # noqa: PT017
            assert (content_of(index), set(index.iterdir())) == (before, files)
    assert size > 100
    assert content_of(index) == content_of(tmp_path / "after")


def test_what_a_commit_needs_is_on_the_disk_before_it_and_it_is_before_anything_goes(tmp_path, change, monkeypatch):
    index, events = tmp_path / "before", []

    def note(name, describe):
        function = getattr(os, name)
        monkeypatch.setattr(
            os, name, lambda *given, **more: events.append(describe(*given)) or function(*given, **more)
        )

    old = set(index.iterdir())
    note("fsync", lambda descriptor: os.fstat(descriptor).st_ino)
    note("replace", lambda _, target: target)
    note("unlink", lambda path: ("unlink", path))
    change(index)
    commit, folder = events.index(index / "gpusparse.json"), index.stat().st_ino
    [segment] = set(index.iterdir()) - old
    assert {segment.stat().st_ino, (index / "gpusparse.json").stat().st_ino} <= set(events[: events.index(segment)])
    assert folder in events[events.index(segment) : commit]
    assert all(events.index(("unlink", path)) > events.index(folder, commit) for path in old - set(index.iterdir()))


if __name__ == "__main__":
    try_a_fault_at_each_write(Path(sys.argv[1]), CHANGES[sys.argv[2]], int(sys.argv[3]))
