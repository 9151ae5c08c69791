"""Time the searchers' public calls beside an earlier release, and check that both versions give the same answers.

    python -m eval.search.against_release --topics-dir DIR --work-dir DIR --output FILE --release CHECKOUT

The documents are synthetic, and the SPLADE queries are real. Each version runs cases.py in a process of its own, and
the two take turns within each case. A case's line has each version's median turn, half of its interquartile range,
and the ratio of the medians. The exit status is 1 if the answers differ. A slower case is only listed.

The release may be 23fdfbb or any later commit, with its dependencies installed and its extensions built:

    mkdir CHECKOUT && git archive COMMIT | tar -x -C CHECKOUT
    (cd CHECKOUT && python setup.py build_ext --inplace)

A release that cannot read the current format gets copies of the indexes in format 3.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import gpusparse_pyserini
from eval.common.format3 import copy_for
from eval.common.setup import Results, arguments, collection
from eval.common.timing import summary
from eval.synthetic.text import draw_queries, text_collection
from eval.synthetic.vectors import read_queries

MOST_TURNS, LEAST_TURNS = 16, 4
TOLERATED_RATIO = 1.05

Processes = dict[str, subprocess.Popen]  # by version


def main(args: argparse.Namespace) -> None:
    roots = {"current": Path(gpusparse_pyserini.__file__).parents[1]}
    if args.release:
        if not (args.release / "gpusparse_pyserini/__init__.py").is_file():
            raise SystemExit(f"{args.release} does not hold the package gpusparse_pyserini. Give a checkout's root.")
        roots["release"] = args.release.resolve()
    results, differing, slower = Results(args.output), [], []
    with ExitStack() as stack:
        *indexes, queries = write_inputs(args, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        processes = {
            version: stack.enter_context(running_cases(root, [*(copy_for(root, each) for each in indexes), queries]))
            for version, root in roots.items()
        }
        while case := ask(processes, "next")["current"]:
            name, unit = case["name"], case["unit"]
            if not re.search(args.only, name):
                continue
            timed = processes if case["is_public"] else {"current": processes["current"]}
            digests, turns = ask(timed, "check"), take_turns(timed, args.seconds)
            row = {version: summary(values) for version, values in turns.items()}
            row |= {f"{version}_digest": digest for version, digest in digests.items()}
            line = f"{name:<60}{unit:<12}" + "".join(f"{version} {spread(turns[version])}" for version in turns)
            if "release" in turns:
                row["ratio"] = round(statistics.median(turns["current"]) / statistics.median(turns["release"]), 3)
                line += f"ratio {row['ratio']:.3f}"
                if row["ratio"] > TOLERATED_RATIO:
                    slower.append(name)
                if row["current_digest"] != row["release_digest"]:
                    differing.append(name)
            print(line, flush=True)
            results.save(case=name, unit=unit, **row)
    if args.release:
        print(f"Cases with a ratio above {TOLERATED_RATIO}: {len(slower)}", *slower, sep="\n  ")
    if differing:
        raise SystemExit("\n".join(f"The versions disagree on: {name}" for name in differing))


def write_inputs(args: argparse.Namespace, scratch: Path) -> list[Path]:
    """The impact index, the text index, and the folder `scratch` with a MODEL.jsonl of queries for each model."""
    with ThreadPoolExecutor() as threads:
        text = threads.submit(text_collection, args.work_dir, args.docs)
        impact = collection(args, args.docs)
    query_sets = {
        "splade-pp": read_queries(args.topics_dir, "splade-pp"),
        "unicoil": read_queries(args.topics_dir, "unicoil", 500),
        "bright": read_queries(args.topics_dir, "bright"),
    }
    query_sets["text"] = [list(Counter(query).elements()) for query in draw_queries(len(query_sets["splade-pp"]))]
    for model, queries in query_sets.items():
        (scratch / f"{model}.jsonl").write_text("".join(json.dumps(query) + "\n" for query in queries))
    return [impact, text.result(), scratch]


@contextmanager
def running_cases(root: Path, inputs: list[Path]) -> Iterator[subprocess.Popen]:
    """Start cases.py with the package in `root`. With -m, the working folder's package would come first."""
    command = [sys.executable, "-P", Path(__file__).with_name("cases.py"), root, *inputs]
    path = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, "PYTHONHASHSEED": "0"}
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as child:
        yield child


def ask(processes: Processes, request: object) -> dict[str, Any]:
    """Send a request to these versions at once, and wait for their answers."""
    for process in processes.values():
        with suppress(BrokenPipeError):  # reported below
            process.stdin.write(f"{request}\n".encode())
    answers = {version: process.stdout.readline() for version, process in processes.items()}
    for version, answer in answers.items():
        if not answer:
            raise SystemExit(f"The {version} version failed before its last case.")
    return {version: json.loads(answer) for version, answer in answers.items()}


def take_turns(processes: Processes, seconds: float) -> dict[str, list[float]]:
    """Each version's figure in each turn. They alternate in going first, and a slow case gets fewer turns."""
    turns: dict[str, list[float]] = {version: [] for version in processes}
    deadline = time.monotonic() + 1.5 * seconds * len(processes)
    for turn in range(MOST_TURNS):
        if turn >= LEAST_TURNS and time.monotonic() > deadline:
            break
        for version in sorted(processes, reverse=turn % 2 == 1):
            turns[version].append(ask({version: processes[version]}, seconds / MOST_TURNS)[version])
    return turns


def spread(values: list[float]) -> str:
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{median:>9,.2f} ±{(high - low) / 2 / median:<7.1%}"


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--release", type=Path, help="a checkout of an earlier commit")
    parser.add_argument("--seconds", type=float, default=1, help="of timing, for each case and version (default: 1)")
    parser.add_argument("--only", default="", metavar="REGEX", help="time only the cases whose names it finds")
    main(parser.parse_args())
