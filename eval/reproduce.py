"""Fetch, convert, search and score the rows of reproductions.csv, and print our figures beside the published ones.

    python -m eval.reproduce 'dl19.*' msmarco-dev.splade-v3
    python -m eval.reproduce nfcorpus-guide --data DATA
    python -m eval.reproduce --list

It exits with 1 if a row could not be run, or if a figure is more than 0.0005 from the published one.
"""

import argparse
import csv
import logging
from dataclasses import asdict
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path

from gpusparse_pyserini import evaluate, read_qrels
from gpusparse_pyserini._cli import search
from gpusparse_pyserini._cli.flags import add_device_flags, placement
from gpusparse_pyserini._cli.runner import run_main
from gpusparse_pyserini._util.errors import GpuSparseError, InputError

_log = logging.getLogger("gpusparse_pyserini.reproduce")

Row = dict[str, str]

TABLE = Path(__file__).with_name("reproductions.csv")
# The measure of each published figure, at the row's lowest relevant grade.
MEASURES = {"MRR@10": "RR(rel={})@10", "MAP": "AP(rel={})", "nDCG@10": "nDCG@10", "R@1K": "R(rel={})@1000"}
_TOLERANCE = Decimal("0.0005")
_LOCAL = "DATA/"
_TEXT_SEARCH = {"--bm25", "--bm25qs", "--qld"}  # a row with none of these flags is impact search


def read_table(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def published_figures(row: Row) -> dict[str, str]:
    return dict(figure.split("=") for figure in row["published"].split())


def reproduce(row: Row, args: argparse.Namespace) -> dict[str, str]:
    """Our figure for each published one."""
    index, topics, qrels_source = (_located(row[column], args.data) for column in ("index", "topics", "qrels"))
    qrels, output = read_qrels(qrels_source), args.runs / f"run.{row['name']}.txt"
    devices = [f"--{name.replace('_', '-')}={value}" for name, value in asdict(placement(args)).items() if value]
    flags = row["flags"].split()
    kind = [] if _TEXT_SEARCH.intersection(flags) else ["--impact"]
    search.main(["--index", index, "--topics", topics, "--output", str(output), *kind, *flags, *devices])
    measures = {figure: MEASURES[figure].format(row["level"]) for figure in published_figures(row)}
    means = evaluate(qrels, output, measures.values())
    return {figure: f"{means[measure]:.4f}" for figure, measure in measures.items()}


def _located(source: str, data: Path | None) -> str:
    if not source.startswith(_LOCAL):
        return source
    if data is None:
        raise InputError(f"it reads {source}, so give that folder as --data.")
    return str(data.resolve() / source.removeprefix(_LOCAL))


def _chosen(rows: list[Row], patterns: list[str]) -> list[Row]:
    for pattern in patterns:
        if not any(fnmatchcase(row["name"], pattern) for row in rows):
            raise InputError(f"No row is called {pattern}. Run with --list to see the names.")
    return [row for row in rows if any(fnmatchcase(row["name"], pattern) for pattern in patterns)]


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="of rows; * is a wildcard")
    parser.add_argument("--list", action="store_true", help="print the rows without running them")
    parser.add_argument("--data", type=Path, help="the folder that stands for DATA in the table")
    parser.add_argument("--runs", type=Path, default=Path("scratch/runs"), help="where to keep the runs")
    parser.add_argument("--table", type=Path, default=TABLE, help="another table with the same columns")
    add_device_flags(parser)
    args = parser.parse_args(argv)
    if not args.names and not args.list:
        parser.error("name the rows to run, or give --list")

    lines, all_match = ["| Row | Measure | Published | Ours | |", "| --- | --- | --- | --- | --- |"], True
    for row in _chosen(read_table(args.table), args.names or ["*"]):
        try:
            ours = {} if args.list else reproduce(row, args)
        except GpuSparseError as error:
            _log.warning("%s was not run: %s", row["name"], error)
            ours = {}
        for figure, published in published_figures(row).items():
            verdict = _verdict(ours.get(figure), published)
            all_match &= verdict in ("equal", "close")
            lines.append(f"| {row['name']} | {figure} | {published} | {ours.get(figure, '')} | {verdict} |")
    print("\n".join(lines))
    return 0 if all_match or args.list else 1


def _verdict(ours: str | None, published: str) -> str:
    if ours is None:
        return "not run"
    gap = abs(Decimal(ours) - Decimal(published))
    return "equal" if gap == 0 else "close" if gap <= _TOLERANCE else "DIFFERENT"


if __name__ == "__main__":
    run_main(main)
