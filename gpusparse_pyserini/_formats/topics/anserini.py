"""Reading topics as Anserini's usual readers do, with every field. The format is known, so nothing is guessed."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ..._index.vocabulary import JAVA_BLANKS, JAVA_SPACES
from ..._util.errors import InputError
from ..anserini.jackson import as_text
from ..text import Lines, Progress, lines_of, open_binary, read_lines
from .delimited import TSV_ADVICE

Fields = dict[str, str]
Records = Iterator[tuple[int | str, Fields]]  # each topic's id and fields, in the order of the file

_AROUND_CELLS = JAVA_BLANKS + "".join(map(chr, JAVA_SPACES))


def as_id(text: str) -> int | str:
    """Pyserini makes an integer of an id of digits."""
    return int(text) if text.isdecimal() else text


def in_hash_order(keys: Iterable[str]) -> list[str]:
    """The order in which a Java HashMap lists keys that were put into it in this order."""
    ordered = list(keys)
    buckets = 16
    while len(ordered) > buckets * 3 // 4:
        buckets *= 2

    def bucket(key: str) -> int:
        code = 0
        for unit in memoryview(key.encode("utf-16", "surrogatepass")).cast("H")[1:]:
            code = (31 * code + unit) & 0xFFFFFFFF
        return (code ^ code >> 16) % buckets

    return sorted(ordered, key=bucket)


def _tsv(path: Path, progress: Progress | None, has_numbers: bool) -> Records:
    for number, line in read_lines(path, progress):
        qid, tab, rest = line.strip(JAVA_BLANKS).partition("\t")
        if not tab:
            raise InputError(f"{path}, line {number}: no tab before the query. {TSV_ADVICE}")
        if has_numbers and not re.fullmatch(r"[-+]?\d{1,10}", qid):
            raise InputError(f"{path}, line {number}: the id {qid[:40]!r} is no integer. Use TsvStringTopicReader.")
        yield int(qid) if has_numbers else qid, {"title": rest.partition("\t")[0].strip(JAVA_BLANKS)}


def _trec(path: Path, progress: Progress | None) -> Records:
    """A tag counts only at the start of a line. What follows <desc> or <narr> on its line is a label, and is lost."""
    lines = ((number, line.rstrip("\r\n")) for number, line in _every_line(path, progress))
    for number, line in lines:
        if line.startswith("<top"):
            yield _trec_topic((line for _, line in lines), f"{path}, line {number}")


def _trec_topic(lines: Iterator[str], place: str) -> tuple[int, Fields]:
    def up_to(tag: str, may_end: bool = False) -> list[str]:
        """The next lines, of which the last starts with `tag`."""
        taken = []
        for line in lines:
            taken.append(line)
            if line.startswith(tag):
                return taken
        if may_end:
            return [*taken, tag]
        raise InputError(f"{place}: this topic has no line that starts with {tag}. Add one.")

    digits = re.sub("[^0-9]", "", _without_label(up_to("<num>")[-1]))
    if not 0 < len(digits) <= 10:
        raise InputError(f"{place}: this topic's <num> has no usable number. Write it as <num> Number: 301.")
    title = _without_label(" ".join(up_to("<title>")[-1:] + up_to("<desc>")[:-1]))
    *description, start = up_to("<narr>")
    narrative = [start] if start.endswith("</narr>") else up_to("</top>", may_end=True)[:-1]
    return int(digits), _fields(
        title=re.sub(r"(?a)\s+", " ", title).replace("</title>", "").strip(JAVA_BLANKS),
        description=" ".join(description).strip(JAVA_BLANKS).replace("</desc>", ""),
        narrative=" ".join(narrative).strip(JAVA_BLANKS).replace("</narr>", ""),
    )


def _without_label(text: str) -> str:
    return text.partition(":" if ":" in text else ">")[2]


def _dpr_table(path: Path, progress: Progress | None) -> Records:
    lines = (line for _, line in _every_line(path, progress))
    rows = csv.reader(lines, "excel-tab", skipinitialspace=True, strict=True)
    try:
        for qid, (question, answers, *_) in enumerate(filter(None, rows)):
            yield qid, _fields(title=question.strip(_AROUND_CELLS), answers=answers.strip(_AROUND_CELLS))
    except InputError:
        raise
    except (csv.Error, ValueError) as error:
        raise InputError(
            f"{path}, line {rows.line_num}: cannot read this row. Write a question, a tab and its answers."
        ) from error


def _dpr_jsonl(path: Path, progress: Progress | None) -> Records:
    for qid, (place, record) in enumerate(_objects(path, progress)):
        if not {"question", "answer"} <= record.keys():
            raise InputError(f"{place}: a topic needs `question` and `answer`. Add them.")
        answers = json.dumps(record["answer"], ensure_ascii=False, separators=(",", ":"))
        yield qid, _fields(title=as_text(record["question"]), answers=answers)


def _jsonl(path: Path, progress: Progress | None) -> Records:
    for place, record in _objects(path, progress):
        fields = {name: as_text(value) for name, value in record.items()}
        qid = fields.pop("id", fields.pop("qid", None))
        if qid is None:
            raise InputError(f"{place}: a topic needs `id` or `qid`. Add one.")
        yield qid, _fields(**fields)


def _objects(path: Path, progress: Progress | None) -> Iterator[tuple[str, dict[str, Any]]]:
    for number, line in read_lines(path, progress):
        place = f"{path}, line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{place} is not a JSON object. Write each topic as one, on one line.")
        yield place, record


def _fields(**fields: str) -> Fields:
    return {name: fields[name] for name in in_hash_order(fields)}


def _every_line(path: Path, progress: Progress | None) -> Lines:
    with open_binary(path, progress) as file:
        for number, saved in lines_of(path, file, "\n"):
            yield from ((number, line) for line in io.StringIO(saved, newline=""))  # a lone CR ends a line too


READERS: dict[str, Callable[[Path, Progress | None], Records]] = {
    "DprJsonlTopicReader": _dpr_jsonl,
    "DprNqTopicReader": _dpr_table,
    "JsonStringTopicReader": _jsonl,
    "TrecTopicReader": _trec,
    "TsvIntTopicReader": lambda path, progress: _tsv(path, progress, has_numbers=True),
    "TsvStringTopicReader": lambda path, progress: _tsv(path, progress, has_numbers=False),
}
