"""Time search, feedback, `score` and filters, beside an earlier release if one is given, and check that both agree.

The collections are synthetic, the queries are real, and k is 1000. Each version runs the cases of release_cases.py
in a process of its own, one after the other, on the same files. To get a release:

    mkdir DIR && git archive COMMIT | tar -x -C DIR

Its dependencies must be installed, and its extensions built if it has any.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import synthetic
from gpu_setup import Results, arguments, collections

import gpusparse_pyserini

QUERY_COUNTS = {"splade-pp": None, "splade-v3": 500, "unicoil": 500, "bright": None}  # None is all

Rows = dict[str, dict[str, Any]]  # by the name of the case


def main(args: argparse.Namespace) -> None:
    roots = {"current": Path(gpusparse_pyserini.__file__).parents[1]}
    if args.release:
        if not (args.release / "gpusparse_pyserini/__init__.py").is_file():
            raise SystemExit(f"{args.release} does not hold the package gpusparse_pyserini. Give a checkout's root.")
        roots["release"] = args.release
    indexes = collections(args, [("independent", args.docs), ("topical", args.docs)])
    measured, problems = {}, []
    with tempfile.TemporaryDirectory() as scratch:
        write_queries(args.topics_dir, Path(scratch))
        for version, root in roots.items():
            print(f"The {version} version:", flush=True)
            measured[version], is_complete = run_version(root, indexes, Path(scratch))
            if not is_complete:
                problems.append(f"The {version} version failed before its last case.")
                break
    problems += [f"The versions disagree on: {case}" for case in save(measured, Results(args.output))]
    if problems:
        raise SystemExit("\n".join(problems))


def write_queries(topics_dir: Path, folder: Path) -> None:
    for model, count in QUERY_COUNTS.items():
        queries = synthetic.read_queries(topics_dir, model, count)
        (folder / f"{model}.jsonl").write_text("".join(json.dumps(query) + "\n" for query in queries))


def run_version(root: Path, indexes: list[Path], scratch: Path) -> tuple[Rows, bool]:
    """The rows that the package in `root` gives, and whether it gave them all."""
    output = scratch / "rows"
    output.write_text("")
    path = os.pathsep.join(filter(None, [str(root.resolve()), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, Path(__file__).with_name("release_cases.py"), root, *indexes, scratch, output]
    status = subprocess.call(command, env={**os.environ, "PYTHONPATH": path})
    return {row["case"]: row for row in map(json.loads, output.read_text().splitlines())}, status == 0


def save(measured: dict[str, Rows], results: Results) -> list[str]:
    """Save a row for each case with every version's figures. Return the cases in which their answers differ."""
    differing = []
    for case, current in measured["current"].items():
        rows = {version: cases[case] for version, cases in measured.items() if case in cases}
        digests = {f"{version}_digest": row["digest"] for version, row in rows.items() if "digest" in row}
        values = {version: row["value"] for version, row in rows.items()}
        results.add(case=case, unit=current["unit"], **values, **digests)
        if len(set(digests.values())) > 1:
            differing.append(case)
    return differing


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--release", type=Path, help="a checkout of an earlier commit")
    main(parser.parse_args())
