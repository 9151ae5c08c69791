"""Print the results of eval.search.engine as Markdown tables, and plot them."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt

SYSTEMS = ["ours", "chunked", "scatter-add", "doc-parallel", "index_add_", "cuSPARSE", "dense"]
CASE = ("collection", "docs", "queries", "batch", "k")


def main(results: Path, plot: Path) -> None:
    report = json.loads(results.read_text())
    cases: dict[tuple, dict[str, dict]] = {}
    for row in report["rows"]:
        if "system" in row:
            cases.setdefault(tuple(row[name] for name in CASE), {})[row["system"]] = row["us_per_query"]
    main_cases = {case: times for case, times in cases.items() if (case[0], case[2]) == ("independent", "splade-pp")}
    print_table(main_cases, ["Documents", "Batch", "k"], lambda case: [f"{case[1]:,}", f"{case[3]:,}", case[4]])
    compared = {case: times for case, times in cases.items() if case not in main_cases and len(times) > 1}
    print_table(compared, ["Collection", "Queries", "Batch"], lambda case: [case[0], case[2], case[3]])
    if main_cases:
        draw(main_cases, report["machine"]["gpu"], plot)


def print_table(cases: dict, headings: list[str], describe: Callable[[tuple], list]) -> None:
    if not cases:
        return
    systems = [system for system in SYSTEMS if any(system in times for times in cases.values())]
    rows = [[*headings, *systems, "fastest baseline ÷ ours"], ["---"] * (len(headings) + len(systems) + 1)]
    for case, times in cases.items():
        baselines = [time["median"] for system, time in times.items() if system != "ours"]
        ratio = f"{min(baselines) / times['ours']['median']:.1f}" if baselines else ""
        rows.append([*describe(case), *(cell(times[name]) if name in times else "" for name in systems), ratio])
    print(*("| " + " | ".join(map(str, row)) + " |" for row in rows), "", sep="\n")


def cell(time: dict) -> str:
    """The median, and half of the range as a share of it."""
    median = time["median"]
    return f"{median:,.{1 if median < 100 else 0}f} ±{(time['max'] - time['min']) / 2 / median:.0%}"


def draw(cases: dict, gpu: str, plot: Path) -> None:
    full_size = max(case[1] for case in cases)
    figure, (by_batch, by_size) = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    for axes, x, fixed, value, label in [
        (by_batch, 3, 1, full_size, f"Batch size, on {full_size:,} documents"),
        (by_size, 1, 3, 500, "Documents, in batches of 500"),
    ]:
        for number, system in enumerate(SYSTEMS):
            points = sorted(
                (case[x], 1e6 / times[system]["median"])
                for case, times in cases.items()
                if case[fixed] == value and case[4] == 1000 and system in times
            )
            if points:
                axes.loglog(*zip(*points, strict=True), "o-", color=f"C{number}", label=system)
        axes.set_xlabel(label)
        axes.grid(alpha=0.3)
    by_batch.set_ylabel("Queries a second")
    by_size.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    figure.suptitle(f"SPLADE++ dev queries on synthetic documents, k = 1000, {gpu}")
    figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("plot", type=Path)
    main(**vars(parser.parse_args()))
