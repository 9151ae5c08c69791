"""The eval command, and the measures that the search command prints for --qrels."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path

from .._formats.output import is_stream
from .._formats.qrels import Qrels
from .._formats.run_reader import read_run
from .._formats.text import input_path
from .._util.errors import InputError
from .._workflows.evaluation import Options, score_run
from .._workflows.inputs import QRELS_FORMS, load_qrels
from .._workflows.measures import Measures, parse_measures
from .flags import new_parser, parse, positive_integer

_AFTER_A_SEARCH = ["map", "recip_rank", "recall.100,1000", "ndcg_cut.10", "msmarco_mrr.10"]


def main(argv: list[str]) -> None:
    args = parse(_parser(), argv)
    measures = parse_measures(args.measure or ["official"])
    options = Options(**{field.name: getattr(args, field.name) for field in fields(Options)})
    _print_measures(load_qrels(args.qrels), args.run, measures, options)


def prepare_scoring(qrels_source: str, run: Path) -> Callable[[], None]:
    """Load qrels before a search, so that a mistake shows at once. Call the result when `run` is written."""
    if run.is_dir() or is_stream(run):
        raise InputError(f"--qrels reads the run back, and {run} is not a file. Give --output a file name.")
    measures, qrels = parse_measures(_AFTER_A_SEARCH), load_qrels(qrels_source)
    return lambda: _print_measures(qrels, run, measures, Options(complete=True))


def _print_measures(qrels: Qrels, run: Path, measures: Measures, options: Options) -> None:
    for line in score_run(qrels, read_run(run), measures, options):
        print(line)


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("eval", "Score a run as pyserini.eval.trec_eval does.")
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
    return parser
