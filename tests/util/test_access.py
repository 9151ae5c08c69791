"""Nobody can read what we write who could not read what it replaces, or what it was made from."""

import os

import pytest

from gpusparse_pyserini import GpuImpactSearcher, Run, convert_index, export_index, update_index
from support.indexes import TOY
from support.lucene import build_lucene_index
from support.sources import as_objects, write_jsonl


@pytest.fixture(autouse=True)
def _usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def modes(path):
    return {each.stat().st_mode & 0o777 for each in [path, *path.rglob("*")]}


def set_modes(path, mode):
    for each in [path, *path.rglob("*")]:
        each.chmod(mode if each.is_dir() else mode & 0o666)


def readable_by_others(folder):
    """The files with content that another user could reach from this folder and read."""
    for path in folder.iterdir():
        status = path.stat()
        if path.is_dir() and status.st_mode & 0o011:
            yield from readable_by_others(path)
        elif path.is_file() and status.st_mode & 0o044 and status.st_size:
            yield path


@pytest.mark.parametrize("mode", [0o700, 0o750, 0o775])
def test_an_index_keeps_its_modes(tmp_path, mode):
    convert_index(TOY, index := tmp_path / "index")
    set_modes(index, mode)
    update_index(index, add={"new": {"x": 1}})
    assert modes(index) == {mode, mode & 0o666}
    convert_index(as_objects(TOY), index, store=True, overwrite=True)
    assert modes(index) == {mode, mode & 0o666}


def test_a_private_folder_shows_nothing_at_any_step(tmp_path, monkeypatch):
    (index := tmp_path / "index").mkdir(0o700)
    seen, fsync = [], os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: (seen.append(list(readable_by_others(tmp_path))), fsync(descriptor))
    )
    convert_index(as_objects(TOY), index, store=True)
    update_index(index, add={"new": {"x": 1}})
    assert len(seen) > 5
    assert not any(seen)


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "expected"),
    [(0o755, 0o644, 0o755), (0o755, 0o640, 0o750), (0o755, 0o600, 0o700), (0o700, 0o644, 0o700)],
)
def test_an_index_and_its_export_are_as_private_as_their_source(tmp_path, folder_mode, file_mode, expected):
    source = write_jsonl(tmp_path / "data/vectors", as_objects(TOY))
    source.chmod(file_mode)
    source.parent.chmod(folder_mode)
    convert_index(source, tmp_path / "index")
    export_index(tmp_path / "index", vectors=tmp_path / "exported")
    assert (modes(tmp_path / "index"), modes(tmp_path / "exported")) == (
        {expected, expected & 0o666},
        {expected & 0o666},
    )


@pytest.mark.pyserini
def test_the_cache_follows_its_lucene_index(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSPARSE_CACHE", str(cache := tmp_path / "cache"))
    lucene = build_lucene_index(tmp_path / "lucene", TOY)
    for mode in (0o750, 0o700):
        lucene.chmod(mode)
        GpuImpactSearcher(lucene, device="cpu").search("x")
        assert [modes(entry) for entry in cache.iterdir() if entry.is_dir()] == [{mode, mode & 0o666}]


def test_a_replaced_run_and_an_updated_index_keep_their_owner_and_group(tmp_path):
    others = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getgroups()[-1])
    convert_index(TOY, index := tmp_path / "index")
    (run := tmp_path / "run").touch(0o640)
    for path in (run, *index.iterdir()):
        os.chown(path, *others)
    Run({"1": {"a": 1}}).save(run)
    update_index(index, delete=["9"])
    assert {(path.stat().st_uid, path.stat().st_gid) for path in (run, *index.iterdir())} == {others}
    assert modes(run) == {0o640}
