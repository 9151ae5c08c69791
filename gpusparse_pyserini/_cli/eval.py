"""The eval command, and the measures that the search command prints for --qrels."""

import argparse
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import NoReturn

from .._eval.evaluation import Figures, Options, score_run
from .._eval.inputs import QRELS_FORMS, load_qrels
from .._eval.measures import JUDGED, Measures, parse_measures
from .._eval.run_checks import check_run
from .._formats.output import is_stream
from .._formats.runs.qrels import Qrels
from .._formats.runs.reader import RunFile, read_run_file
from .._formats.text import input_path
from .._util.errors import InputError
from .flags import flags_of, new_parser, parse, positive_integer

_AFTER_A_SEARCH = ["map", "recip_rank", "recall.100,1000", "ndcg_cut.10", "msmarco_mrr.10"]
_UNSUPPORTED = {
    "-D": "--Debug_level",
    "-N": "--Number_docs_in_coll",
    "-R": "--Rel_info_format",
    "-T": "--Results_format",
    "-Z": "--Zscore",
}


def main(argv: list[str]) -> None:
    parser = add_flags(new_parser("eval", "Score a run as pyserini.eval.trec_eval does."))
    _, lines = report(parse(parser, argv, flags_of(parser)))
    _print(lines)


def report(args: argparse.Namespace) -> tuple[str, list[str]]:
    """The run's tag, and the lines that these flags ask for."""
    measures = parse_measures(args.measure or ["official"])
    options = Options(**{field.name: getattr(args, field.name) for field in fields(Options)})
    qrels, run = load_qrels(args.qrels), read_run_file(args.run)
    return run.tag, list(_lines(_score(qrels, run, measures, options), args.per_query, not args.no_summary))


def prepare_scoring(qrels_source: str, run: Path) -> Callable[[], None]:
    """Load qrels before a search, so that a mistake shows at once. Call the result when `run` is written."""
    if run.is_dir() or is_stream(run):
        raise InputError(f"--qrels reads the run back, and {run} is not a file. Give --output a file name.")
    measures, qrels = parse_measures(_AFTER_A_SEARCH), load_qrels(qrels_source)
    return lambda: _print(_lines(_score(qrels, read_run_file(run), measures, Options(complete=True))))


def _score(qrels: Qrels, run: RunFile, measures: Measures, options: Options) -> Figures:
    check_run(qrels, run, measures, options.complete, options.depth)
    return score_run(qrels, run, measures, options)


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def _lines(figures: Figures, per_query: bool = False, has_summary: bool = True) -> Iterator[str]:
    """As trec_eval does. Pyserini adds `judged` for all queries together, whatever the flags say."""
    for qid, row in figures.by_query.items() if per_query else ():
        for name, value in row.items():
            if figures.is_by_query(name) and not name.startswith(JUDGED):
                yield _line(name, qid, value)
    for name, overall in figures.overall.items():
        if has_summary or name.startswith(JUDGED):
            yield _line(name, "all", overall)


def _line(name: str, qid: str, value: float | str) -> str:
    if isinstance(value, str):
        text = value
    elif math.isnan(value):  # interpolated precision, where -J leaves a query no hits
        text = "  -nan"
    else:
        text = str(int(value)) if name.startswith("num_") else f"{value:6.4f}"
    return f"{name:22}\t{qid}\t{text}"


def _refuse(_: str) -> NoReturn:
    raise argparse.ArgumentTypeError("this flag of trec_eval is not supported. Remove it, or use Pyserini.")


def add_flags(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    add = parser.add_argument

    def switch(*flags: str, dest: str, help: str) -> None:
        add(*flags, dest=dest, action="store_true", help=help)

    def number(*flags: str, dest: str, default: int | None, help: str) -> None:
        add(*flags, dest=dest, type=positive_integer, default=default, metavar="N", help=help)

    add("qrels", help=QRELS_FORMS)
    add("run", type=input_path, help="in TREC's format, MS MARCO's, CSV or JSON; - is standard input")
    add("-m", "--measure", action="append", help="ndcg_cut.10, nDCG@10, recall.100,1000... (default: official)")
    switch("-c", "--complete_rel_info_wanted", dest="complete", help="count judged queries that the run lacks as 0")
    number("-l", "--level_for_rel", dest="level", default=1, help="the lowest relevant grade (default: 1)")
    number("-M", "--Max_retrieved_per_topic", dest="depth", default=None, help="score only each query's best N hits")
    switch("-q", "--query_eval_wanted", dest="per_query", help="print each query's values too")
    switch("-n", "--nosummary", dest="no_summary", help="leave out the means")
    switch("-J", "--Judged_docs_only", dest="judged_only", help="drop unjudged hits, after -M")
    switch("-remove-unjudged", dest="remove_unjudged", help="drop unjudged hits, before -M")
    for flags in _UNSUPPORTED.items():
        add(*flags, type=_refuse, help=argparse.SUPPRESS)
    return parser
