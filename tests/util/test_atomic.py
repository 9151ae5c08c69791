"""Kills, full disks, rival writers and bad output paths: a final name holds whole output, or what it held before."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, Run, convert_index, export_index, update_index
from support.commands import as_an_ordinary_user, call, disk_full_after, run_python, search_flags, spawn
from support.indexes import TOY, write_index
from support.lucene import build_lucene_index
from support.sources import as_jsonl, as_objects, read_collection, snapshot

OTHER = [("other", {"w": 1})]
LARGE = [(f"d{number}", {f"t{number % 2}": 1, "x": 1}) for number in range(3000)]


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def write(path, text):
    path.write_text(text, "utf-8")
    return path


@pytest.mark.slow
def test_a_conversion_killed_at_any_step_leaves_the_old_index_or_the_new(tmp_path, out):
    """Forks convert, and each is killed one change to the file system later than the last."""
    script = """
import itertools, os, signal, sys
from pathlib import Path
from gpusparse_pyserini import GpuImpactSearcher, convert_index

old, new, output = map(Path, sys.argv[1:])
convert_index(new, output)  # so that the forks have nothing to load
for steps in itertools.count():
    convert_index(old, output)
    assert [path.name for path in output.parent.iterdir()] == [output.name]
    assert not [path for path in output.glob(".*") if set(os.listdir(path)) - {"lock"}]
    if not os.fork():
        left = itertools.count(steps, -1)
        def count_down(event, arguments):
            is_write = event == "open" and arguments[1] in ("a", "w")
            if (is_write or event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir")) and next(left) == 0:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(count_down)
        convert_index(new, output)
        os._exit(0)
    status = os.wait()[1]
    print(GpuImpactSearcher(output, device="cpu").num_docs, end="", flush=True)
    if not os.WIFSIGNALED(status):
        sys.exit(status)
"""
    sources = write(tmp_path / "old", as_jsonl(OTHER)), write(tmp_path / "new", as_jsonl(TOY))
    done = run_python("-c", script, *sources, out / "index", timeout=300)
    assert done.returncode == 0, done.stderr
    old, new = done.stdout.count("1"), done.stdout.count("4")
    assert done.stdout == "1" * old + "4" * new
    assert min(old, new) > 5


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_a_stopped_search_keeps_the_earlier_run_and_the_next_one_clears_up(toy_index, tmp_path, out, how):
    run = write(out / "run", "earlier")
    command = [sys.executable, "-m", "gpusparse_pyserini.search", *search_flags(toy_index, "-", run), "--quiet"]

    def heed_interrupts():  # a background job ignores them
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=heed_interrupts) as child:
        child.stdin.write(
            b"".join(b"%d\tx\n" % qid for qid in range(200)) + b" " * (1 << 23)
        )  # returns once it is past the first topics
        child.stdin.flush()
        child.send_signal(how)
        assert child.wait(120) == (-how if how == signal.SIGKILL else 128 + how)
        assert child.stderr.read() == b""
    assert (run.read_text(), len(names(out))) == ("earlier", 2 if how == signal.SIGKILL else 1)
    call("search", *search_flags(toy_index, write(tmp_path / "topics", "1\tz"), run))
    assert (run.read_text("utf-8"), names(out)) == ("1 Q0 é 1 300.000000 Anserini\n", ["run"])


@pytest.mark.parametrize("command", ["convert", "search"])
def test_a_full_disk_is_named_and_keeps_the_earlier_output(tmp_path, out, command):
    if command == "convert":
        flags = ["--vectors", write(tmp_path / "vectors", as_jsonl(LARGE)), "--output", out / "result"]
    else:
        index, topics = write_index(tmp_path / "index", LARGE), write(tmp_path / "topics", "1\tt0")
        flags = search_flags(index, topics, out / "result")
    call(command, *flags)
    before = snapshot(out)
    for size in (1000, 20_000):
        with pytest.raises(GpuSparseError, match=f"Cannot write {out}/result: .* free space"), disk_full_after(size):
            call(command, *flags)
        assert snapshot(out) == before


@pytest.mark.slow
def test_a_conversion_that_starts_during_another_leaves_it_alone(tmp_path, out):
    os.mkfifo(tmp_path / "pipe")
    command = [sys.executable, "-m", "gpusparse_pyserini.convert", "--vectors", tmp_path / "pipe", "--output"]
    with subprocess.Popen([*command, out / "index"]) as slower, (tmp_path / "pipe").open("wb") as pipe:
        convert_index(write(tmp_path / "vectors", as_jsonl(OTHER)), out / "index")
        assert read_collection(out / "index") == OTHER
        pipe.write(as_jsonl(TOY).encode())
    assert (slower.returncode, read_collection(out / "index"), names(out)) == (0, TOY, ["index"])


def test_only_the_files_that_the_manifest_lists_are_ours(out):
    convert_index(as_objects(TOY), out, store=True)
    mine = [write(out / name, "precious") for name in ("lengths.bin", ".DS_Store", "notes.txt")]
    update_index(out, delete=["9"])
    convert_index(OTHER, out, overwrite=True)
    assert (read_collection(out), [path.read_text() for path in mine]) == (OTHER, ["precious"] * 3)
    assert len(names(out)) == 5


def test_the_folder_itself_stays_so_it_may_be_the_working_one_or_a_mount_point(tmp_path, out, monkeypatch):
    vectors, inode = write(tmp_path / "vectors", as_jsonl(TOY)), out.stat().st_ino
    (out / "lost+found").mkdir()
    monkeypatch.chdir(out)
    parent_changed = tmp_path.stat().st_mtime_ns
    for _ in range(2):
        call("convert", "--vectors", vectors, "--output", ".")
    call("update", "--index", ".", "--add", vectors)
    assert (read_collection(Path()), out.stat().st_ino, tmp_path.stat().st_mtime_ns) == (TOY, inode, parent_changed)
    assert not list(out.glob(".*"))


@pytest.mark.parametrize("what", ["new index", "index", "run"])
def test_all_is_on_the_disk_before_it_gets_its_name_and_the_name_is_afterwards(out, monkeypatch, what):
    events, fsync, rename = [], os.fsync, os.rename

    def note_sync(descriptor):
        events.append(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    def note_rename(source, target):
        rename(source, target)
        events.extend([] if ".partial" in str(target) else ["rename"])

    if what == "index":
        convert_index(OTHER, out / "result")
    monkeypatch.setattr(os, "fsync", note_sync)
    monkeypatch.setattr(os, "rename", note_rename)
    monkeypatch.setattr(os, "replace", note_rename)
    Run({"1": {"a": 1}}).save(out / "result") if what == "run" else convert_index(TOY, out / "result")
    files = [path for path in out.rglob("*") if path.is_file()]
    assert {path.stat().st_ino for path in files} <= set(events[: events.index("rename")])
    assert events[-1] == (out / "result" if what == "index" else out).stat().st_ino


def test_only_work_that_this_machine_abandoned_for_this_name_is_cleared(tmp_path, out):
    """To us, another machine's work is a folder with another owner in its name, and a lock that we cannot see."""
    os.mkfifo(tmp_path / "pipe")
    name, vectors = "x" * 60, write(tmp_path / "vectors", as_jsonl(TOY))
    command = [sys.executable, "-m", "gpusparse_pyserini.convert", "--vectors", tmp_path / "pipe", "--output"]
    with subprocess.Popen([*command, out / name]) as child, (tmp_path / "pipe").open("w"):
        child.kill()
    (ours,) = out.iterdir()
    owner = ours.name.split(".")[2]
    elsewhere = shutil.copytree(ours, ours.with_name(ours.name.replace(owner, "0" * len(owner))))
    without_owner = shutil.copytree(ours, out / f".{name[:50]}.0000000a.partial")
    convert_index(vectors, out / f"{name}-other")
    assert ours.exists()
    convert_index(vectors, out / name)
    assert set(out.glob(".*")) == {elsewhere, without_owner}


@pytest.mark.slow
def test_an_index_that_is_being_converted_again_opens_as_the_old_or_the_new(out):
    index, found = write_index(out / "index", TOY), set()
    with ThreadPoolExecutor(1) as pool:
        converting = pool.submit(lambda: [write_index(index, each) for each in [OTHER, TOY] * 100])
        while not converting.done():
            searcher = GpuImpactSearcher(index, min_idf=-1, device="cpu")
            found.add(searcher.search("w z")[0].docid)
    assert converting.result()
    assert found == {"other", "é"}


def test_a_read_only_run_is_not_replaced(toy_index, tmp_path, out):
    write(out / "run", "precious").chmod(0o444)
    flags = search_flags(toy_index, write(tmp_path / "topics", "1\tx"), out / "run")
    assert "run is read-only" in spawn("search", *flags, preexec_fn=as_an_ordinary_user).stderr
    assert (out / "run").read_text() == "precious"


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("mine", "holds notes.txt, and is not a converted index"),
        ("lookalike", "holds docs.bin, and is not a converted index"),
        ("mine/notes.txt", "is a file"),
        ("loop/index", "Cannot write .* symbolic links"),
        ("mine/notes.txt/index", "Cannot write .*: Not a directory"),
    ],
)
def test_convert_replaces_nothing_but_an_index(tmp_path, out, output, message):
    (out / "loop").symlink_to("loop")
    for name in ("mine/notes.txt", "lookalike/docs.bin"):
        (out / name).parent.mkdir(exist_ok=True)
        write(out / name, "precious")
    before = snapshot(out)
    with pytest.raises(GpuSparseError, match=message):
        convert_index(write(tmp_path / "vectors", as_jsonl(OTHER)), out / output)
    assert snapshot(out) == before


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (".", "is a folder"),
        ("topics", "would replace the topics"),
        ("link", "would replace the topics"),
        ("topics/run", "Cannot write .*: Not a directory"),
        ("loop/run", "Cannot write .* symbolic links"),
    ],
)
def test_a_bad_output_path_shows_before_the_index_is_opened(out, output, message):
    (out / "link").symlink_to(write(out / "topics", "1\tx"))
    (out / "loop").symlink_to("loop")
    before = snapshot(out)
    with pytest.raises(GpuSparseError, match=message):
        call("search", *search_flags(out / "no-such-index", out / "topics", out / output))
    assert snapshot(out) == before


@pytest.mark.parametrize("kind", ["converted", pytest.param("lucene", marks=pytest.mark.pyserini)])
def test_a_run_may_lie_beside_an_index_but_replaces_none_of_it(toy_index, tmp_path, out, kind):
    index = out / "index"
    (write_index if kind == "converted" else build_lucene_index)(index, TOY)
    topics, before = write(tmp_path / "topics", "1\tz"), snapshot(out)
    for path in set(index.iterdir()) - {index / "write.lock"}:
        with pytest.raises(GpuSparseError, match="is part of an index"):
            call("search", *search_flags(index, topics, path))
        with pytest.raises(GpuSparseError, match="is part of an index"):
            export_index(toy_index, ciff=path)
    assert snapshot(out) == before
    call("search", *search_flags(index, topics, write(index / "run.txt", "earlier")))
    assert (index / "run.txt").read_text("utf-8").startswith("1 Q0 é 1 300")


def test_output_goes_through_a_link_keeps_its_mode_and_gets_its_folders(toy_index, tmp_path, out):
    write(out / "private", "earlier").chmod(0o600)
    (out / "link").symlink_to("private")
    for name in ("link", "new/folders/run"):
        call("search", *search_flags(toy_index, write(tmp_path / "topics", "1\tz"), out / name))
        assert (out / name).read_text("utf-8") == "1 Q0 é 1 300.000000 Anserini\n"
    assert (out / "link").is_symlink()
    assert (out / "private").stat().st_mode & 0o777 == 0o600
