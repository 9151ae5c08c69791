"""What every command does: the list of them, --version, --quiet and signals."""

import itertools
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import gpusparse_pyserini
from gpusparse_pyserini import convert_index
from support.commands import call, run_python, search_flags, spawn, wait_until
from support.indexes import TOY, write_topics
from support.sources import as_jsonl

COMMANDS = ["convert", "eval", "export", "index", "info", "search", "serve", "update", "verify"]
VERSION = f"gpusparse_pyserini {gpusparse_pyserini.__version__}\n"


@pytest.mark.slow
def test_the_package_lists_its_commands_and_runs_them(toy_index):
    assert set(COMMANDS) <= set(run_python("-m", "gpusparse_pyserini").stdout.split())
    assert run_python("-m", "gpusparse_pyserini", "--version").stdout == VERSION
    assert "invalid choice: 'serch'" in run_python("-m", "gpusparse_pyserini", "serch").stderr
    script = subprocess.run(
        [Path(sys.executable).with_name("gpusparse"), "info", "--index", toy_index], capture_output=True, text=True
    )
    assert script.stdout.split()[:2] == ["Index", str(toy_index)]


@pytest.mark.parametrize("command", COMMANDS)
def test_version(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        call(command, "--version")
    assert capsys.readouterr().out == VERSION


def test_an_abbreviation_of_trec_evals_keeps_its_meaning_beside_our_flags(score):
    assert score("--qu -m map") == score("-q -m map")


@pytest.mark.slow
def test_quiet_leaves_only_warnings(toy_index, tmp_path):
    flags = search_flags(toy_index, write_topics(tmp_path / "topics", {"1": {"z": 1}, "2": {}}), tmp_path / "run")
    assert "Wrote the run" in spawn("search", *flags).stderr
    assert spawn("search", *flags, "--quiet").stderr == "Warning: 1 of 2 queries have no hits.\n"


def test_progress_bars_can_be_turned_off(tmp_path, monkeypatch, capsys):
    (tmp_path / "vectors").write_text(as_jsonl(TOY), "utf-8")
    monkeypatch.setattr("tqdm.std.time", itertools.count(0, 9).__next__)  # a bar appears only after a second
    for shown in (False, True):
        gpusparse_pyserini.show_progress(shown)
        convert_index(tmp_path / "vectors", tmp_path / "index")
        assert ("Reading" in capsys.readouterr().err) == shown


@pytest.mark.slow
def test_ctrl_c_at_any_moment_leaves_no_traceback_and_no_file(toy_index, tmp_path):
    """The command can never end by itself, since its topics come from a pipe. Its first moments are Python's own."""
    (tmp_path / "out").mkdir()
    command = [
        sys.executable,
        "-m",
        "gpusparse_pyserini.search",
        *search_flags(toy_index, "-", tmp_path / "out/run"),
        "--quiet",
    ]
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.default_int_handler)  # a background job ignores them
    for mapped in ("python", "numpy", "pyarrow", str(toy_index)):  # how far the command has come
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            preexec_fn=heed_interrupts,
            bufsize=0,
        ) as child:
            if mapped == str(toy_index):  # which it opens only after it has seen enough topics to tell their format
                child.stdin.write(b"".join(b"%d\tx\n" % qid for qid in range(200_000)))
            wait_until(partial(catches, child.pid, signal.SIGTERM))
            wait_until(partial(has_mapped, child.pid, mapped))
            child.send_signal(signal.SIGINT)
            assert (child.wait(60), child.stderr.read()) == (130, b"")
        assert not list((tmp_path / "out").iterdir())


def has_mapped(process, name):
    return name in Path(f"/proc/{process}/maps").read_text()


def catches(process, number):
    caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process}/status").read_text())[1]
    return int(caught, 16) >> (number - 1) & 1
