"""The table and the plot of what eval.peers.impact measured. To draw them again:

python -m eval.peers.report RESULTS.json
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

PLOT = Path(__file__).parents[2] / "docs" / "images" / "peers.png"
_TITLES = {
    "nfcorpus": "NFCorpus",
    "independent": "Synthetic, independent",
    "topical": "Synthetic, topical",
    "text": "Synthetic text",
    "real": "The real passages",
}
_MARKERS = "osD^v"


def markdown(results: dict[str, Any]) -> str:
    versions = {row["system"]: row["version"] for each in results["collections"].values() for row in each["rows"]}
    named = "; ".join(f"{system} {version}" for system, version in versions.items() if version)
    lines = [f"Processor: {results['processor']}, on {_cores(results)}. Versions: {named}."]
    for name, collection in results["collections"].items():
        depths = _depths(collection)
        lines += [
            "",
            f"**{_TITLES[name]}**: {collection['documents']:,} documents, {collection['postings']:,} postings, "
            f"{collection['queries']:,} queries.",
            "",
            _cells("System", *(f"{what}, k={k}" for k in depths for what in ("ms/query", "Recall")))
            + " Memory, MB | Disk, MB | Build, CPU s |",
            _cells("---", *["---:"] * (2 * len(depths) + 3)),
        ]
        previous = None
        for (system, setting), rows in _grouped(collection["rows"], "system", "setting").items():
            speeds = [cell for row in rows for cell in (_speed(row["ms_per_query"]), f"{row['recall']:.3f}")]
            lines.append(
                _cells(f"{system}: {setting}", *speeds, *(_costs(rows[0]) if system != previous else [""] * 3))
            )
            previous = system
    return "\n".join(lines) + "\n"


def plot(results: dict[str, Any]) -> Figure:
    collections = results["collections"]
    depths = _depths(next(iter(collections.values())))
    figure = Figure((4 * len(collections), 3.2 * len(depths) + 0.5), layout="constrained")
    grid = figure.subplots(len(depths), len(collections), squeeze=False)
    for column, (name, collection) in zip(grid.T, collections.items(), strict=True):
        for axes, k in zip(column, depths, strict=True):
            by_system = _grouped([row for row in collection["rows"] if row["k"] == k], "system")
            for number, ((system,), rows) in enumerate(by_system.items()):
                recalls, speeds = [row["recall"] for row in rows], [1000 / median(row["ms_per_query"]) for row in rows]
                axes.plot(recalls, speeds, _MARKERS[number % len(_MARKERS)], label=system)
            axes.set(title=f"{_TITLES[name]}, k={k}", xlabel="Recall of the exact top k", yscale="log")
            axes.yaxis.set(
                major_formatter=FuncFormatter(lambda value, _: f"{value:,g}"), minor_formatter=NullFormatter()
            )
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.grid(alpha=0.25)
    figure.supylabel(f"Queries a second on {_cores(results)}")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


def write_report(results_file: Path, plot_file: Path) -> None:
    results = json.loads(results_file.read_text())
    results_file.with_suffix(".md").write_text(table := markdown(results))
    plot_file.parent.mkdir(parents=True, exist_ok=True)
    plot(results).savefig(plot_file, dpi=90)
    print(table)


def _cores(results: dict[str, Any]) -> str:
    return "one core" if results["cores"] == 1 else f"{results['cores']} cores"


def _depths(collection: dict[str, Any]) -> list[int]:
    return sorted({row["k"] for row in collection["rows"]})


def _grouped(rows: list[dict], *keys: str) -> dict[tuple, list[dict]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def _speed(passes: list[float]) -> str:
    """The median, and half of the range as a share of it."""
    middle = median(passes)
    return f"{float(f'{middle:.3g}'):g} ±{(max(passes) - min(passes)) / 2 / middle:.0%}"


def _costs(row: dict[str, Any]) -> list[str]:
    units = {"peak_resident_bytes": 1e6, "index_bytes": 1e6, "build_cpu_seconds": 1}
    return [f"{row[name] / unit:,.0f}" if name in row else "" for name, unit in units.items()]


def _cells(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--plot", type=Path, default=PLOT)
    args = parser.parse_args()
    write_report(args.results, args.plot)
