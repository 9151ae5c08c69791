"""The public functions around `retrieve`: reading topics, runs and qrels, and scoring a run."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from .._formats.runs.dicts import qrels_of
from .._formats.runs.qrels import Qrels
from .._formats.runs.reader import RunFile, read_run_file
from .._formats.text import input_path
from .._formats.topics.order import OrderedTopics, run_order
from .._formats.topics.reader import TOPICS_FORMATS
from .._search.run import Run, rankings, run_of_file, tag_of
from .._util import public
from .._util.errors import InputError
from .evaluation import Options, score_run
from .inputs import load_qrels, open_topics
from .measures import Measures, add_measure, only_line, parse_measures
from .run_checks import check_run

Name = str | os.PathLike[str]

_WITH_SETTINGS = re.compile(r"([^(]+)\((.*)\)(.*)")  # as in P(rel=2)@10
_SETTING = re.compile(r"rel=(?P<level>[1-9][0-9]{0,3})|judged_only=(?P<judged_only>True|False)")


class _Sweep:
    """Remembers the last call of `evaluate`, so that a sweep hears only once of the same missing queries."""

    _qrels: Any = None
    _missing: set[str] | None = None

    def is_new(self, given: Any, qrels: Qrels, run: RunFile) -> bool:
        missing = qrels.grades.keys() - {qid for qid, hits in run.rankings.items() if len(hits.scores)}
        known = os.fspath(given) if isinstance(given, str | os.PathLike) else given
        is_same = known is self._qrels or (type(known) is type(self._qrels) is str and known == self._qrels)
        is_known, self._qrels, self._missing = is_same and missing == self._missing, known, missing
        return not is_known


_sweep = _Sweep()


@public
def read_topics(source: Name, *, format: str = "default") -> dict[str, Any]:
    """Each query under its qid, as text or as a dict of weights, in the order of the search command's run.

    Args:
        source: Whatever `--topics` takes: a file in any usual form, one of Pyserini's names, or an ir_datasets id.
        format: As `--topics-format`: "default", "kilt" or "raw_jsonl".
    """
    if format not in TOPICS_FORMATS:
        raise InputError(f"Topics have no format {format!r}. Choose from {', '.join(TOPICS_FORMATS)}.")
    topic_set = open_topics(_name(source, "topics"), format)
    queries = dict(topic_set.topics)
    qids = topic_set.order(queries)
    return (dict if qids == run_order(qids) else OrderedTopics)((qid, queries[qid]) for qid in qids)


@public
def read_run(path: Name) -> Run:
    """The run in a file of TREC's format, MS MARCO's, CSV or JSON. Each query's hits are put in order of score."""
    file = read_run_file(input_path(_name(path, "run")))
    return run_of_file(file.rankings, file.tag)


@public
def read_qrels(source: Name) -> dict[str, dict[str, int]]:
    """{qid: {docid: grade}}, from a file, one of Pyserini's names, or an ir_datasets id."""
    return load_qrels(_name(source, "qrels")).grades


@public
def evaluate(
    qrels: Name | Mapping[str, Mapping[str, int]],
    run: Name | Mapping[str, Any],
    measures: str | Iterable[Any],
    *,
    per_query: bool = False,
) -> dict[Any, Any]:
    """Each measure's mean under its name: the figure that `trec_eval -c` prints for the saved run, unrounded.

    Args:
        qrels: Whatever `read_qrels` takes or returns, or a DataFrame.
        run: A `Run`, a run's file, a DataFrame, or {qid: {docid: score}}. A judged query that it lacks counts as 0.
        measures: Names of trec_eval's or ir_measures', such as "recall.1000", "nDCG@10" or "AP(rel=2)". A name that
            stands for several, such as "recall.10,100", gives each under the name that trec_eval prints.
        per_query: In place of each mean, give a dict with the value of every judged query.
    """
    given = measures if isinstance(measures, Iterable) and not isinstance(measures, str) else [measures]
    wanted = list(map(_Wanted.of, given))
    judgments, file = _qrels(qrels), _run_file(run)
    check_run(judgments, file, _joined(wanted), is_complete=True, is_new=_sweep.is_new(qrels, judgments, file))
    file = _with_a_judged_query(file, judgments)

    groups = defaultdict(list)  # those with one value each share a pass over the run
    for each in wanted:
        groups[each.options, None if each.line else each.name].append(each)
    figures = {key: score_run(judgments, file, _joined(group), key[0]) for key, group in groups.items()}
    results: dict[Any, Any] = {}
    for each in wanted:
        found = figures[each.options, None if each.line else each.name]
        lines = [each.line] if each.line else list(found.overall)
        for line in lines:
            name = each.name if len(lines) == 1 else line
            if not per_query and str(each.name).startswith("Judged@"):  # ir_measures' name, so not Pyserini's share
                shares = (found.by_query.get(qid, {}).get(line, 0.0) for qid in judgments.grades)
                results[name] = sum(shares) / len(judgments.grades)
            elif not per_query:
                results[name] = found.overall[line]
            elif found.is_by_query(line):
                results[name] = {qid: found.by_query.get(qid, {}).get(line, 0.0) for qid in judgments.grades}
            elif each.line:
                raise InputError(f"{name} has no value for each query. Leave out either that or `per_query`.")
    return results


class _Wanted(NamedTuple):
    name: Any  # as given
    measures: Measures
    options: Options
    line: str | None  # trec_eval's name for it, unless it may stand for several

    @classmethod
    def of(cls, name: Any) -> "_Wanted":
        text, options = str(name), Options(complete=True)
        if found := _WITH_SETTINGS.fullmatch(text):
            text = found[1] + found[3]
            for part in found[2].replace(" ", "").split(","):
                if not (setting := _SETTING.fullmatch(part)):
                    raise InputError(f"Cannot use {part!r} in {name}. A measure may have rel=N and judged_only=True.")
                if setting["level"]:
                    options = replace(options, level=int(setting["level"]))
                    text = "num_rel_ret" if text == "NumRet" else text  # as ir_measures writes NumRelRet
                else:
                    options = replace(options, judged_only=setting["judged_only"] == "True")
        measures = parse_measures([text])
        return cls(name, measures, options, only_line(measures))


def _joined(wanted: list[_Wanted]) -> Measures:
    joined: Measures = {}
    for each in wanted:
        for name, parameters in each.measures.items():
            add_measure(joined, name, parameters)
    return joined


def _name(source: Any, kind: str) -> str:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Give the name or path of the {kind}, not a {type(source).__name__}.")
    return os.fspath(source)


def _qrels(qrels: Any) -> Qrels:
    if isinstance(qrels, Run):
        raise InputError("Found a Run as the qrels. Give the qrels first, then the run.")
    return load_qrels(os.fspath(qrels)) if isinstance(qrels, str | os.PathLike) else qrels_of(qrels)


def _run_file(run: Any) -> RunFile:
    """The run as it would be read from its file. One that is in memory still has its queries with no hits."""
    if isinstance(run, str | os.PathLike):
        return read_run_file(input_path(os.fspath(run)))
    run = run if isinstance(run, Run) else Run(run)
    file = RunFile("the run", tag_of(run), rankings(run))
    for qid, hits in file.rankings.items():
        if hits.docids.has_repeats():
            raise InputError(
                f"Query {qid} of the run lists a document twice. Use `run.shaped(remove_duplicates=True)`."
            )
    return file


def _with_a_judged_query(run: RunFile, qrels: Qrels) -> RunFile:
    """Drop the queries with no hits, as a file would. If that leaves no judged query, keep one, so that means are 0."""
    answered = {qid: hits for qid, hits in run.rankings.items() if len(hits.scores)}
    if answered.keys().isdisjoint(qrels.grades):
        qid = min(run.rankings.keys() & qrels.grades.keys())
        answered[qid] = run.rankings[qid]
    return replace(run, rankings=answered)
