"""The rows of a table, with each cell as it was saved.

A TSV file has one of two dialects. `csv`, pandas and spreadsheets put quotes around a cell that holds a quote, a tab or
a line break. In MS MARCO's, a quote is only ever text. The lines from the first quote on show which it is.
"""

import csv
import re
from collections.abc import Iterator
from itertools import chain

from ..._util.errors import InputError
from ..tables import has_digit
from ..text import MAX_LINE_CHARACTERS, Lines

Rows = Iterator[tuple[int, list[str]]]  # each row's first line, and its cells

NO_SEPARATOR = "\ud800"  # for a table of one column. No text has half a character
_HIDDEN_BREAKS = {"\r": "\ud801", "\n": "\ud802"}
_HIDE, _SHOW = str.maketrans(_HIDDEN_BREAKS), str.maketrans({half: end for end, half in _HIDDEN_BREAKS.items()})
_QUOTED_CELL_OR_QUOTE = re.compile(r'(?<![^\t\r\n\ufeff])"((?:[^"]++|"")*+)"(?![^\t\r\n])|"')
_SAMPLE_QUOTES, _SAMPLE_CHARACTERS = 2000, 1 << 24
_CHOICE = "add --quoting csv if quotes mark its cells, or --quoting none if they are text (quoting= in Python)"


def read_rows(name: str, lines: Lines, separator: str, quoting: str | None, is_padded: bool = False) -> Rows:
    """`lines` keep their endings. A table `is_padded` if it has a space after each separator."""
    if quoting == "csv" or (quoting is None and separator != "\t"):
        yield from _quoted_rows(name, lines, separator, is_padded)
        return
    plain_rows = 0
    for number, line in lines:
        if quoting is None and '"' in line:
            sample = _sample(chain([(number, line)], lines))
            quoting = _quoting_of(name, sample, plain_rows)
            yield from read_rows(name, chain(sample, lines), separator, quoting, is_padded)
            return
        if line := line.rstrip("\r\n"):
            plain_rows += 1
            yield number, line.split(separator)


def _quoted_rows(name: str, lines: Lines, separator: str, is_padded: bool) -> Rows:
    numbers, has_hidden = list[int](), False  # of the present row

    def texts() -> Iterator[str]:
        nonlocal has_hidden
        for number, line in lines:
            line = line if numbers else line.removeprefix("\ufeff")  # joined files have several marks
            numbers.append(number)
            # `csv` may write the kind of break that does not end its rows with no quotes, and cannot read that.
            if "\r" in (body := line.rstrip("\r\n")) or "\n" in body:
                line, has_hidden = body.translate(_HIDE) + line[len(body) :], True
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    try:
        for cells in csv.reader(texts(), delimiter=separator, skipinitialspace=is_padded, strict=True):
            if cells:
                yield numbers[0], [cell.translate(_SHOW) for cell in cells] if has_hidden else cells
            numbers, has_hidden = [], False
    except csv.Error as error:
        raise InputError(
            f"{name}, line {numbers[0]}: its quotes do not pair up ({error}). Put quotes around a whole cell, and "
            "write a quote inside it twice. If all quotes are text, add --quoting none (quoting= in Python)."
        ) from error


def _sample(lines: Lines) -> list[tuple[int, str]]:
    """The next lines. It ends where the quotes so far pair up, so as not to cut a cell."""
    sample, quotes, characters = [], 0, 0
    for number, line in lines:
        sample.append((number, line))
        quotes, characters = quotes + line.count('"'), characters + len(line) + 50
        is_enough = quotes >= _SAMPLE_QUOTES or characters >= _SAMPLE_CHARACTERS
        if (is_enough and quotes % 2 == 0) or characters > MAX_LINE_CHARACTERS:
            break
    return sample


def _quoting_of(name: str, sample: list[tuple[int, str]], plain_rows: int) -> str:
    """`plain_rows`, with no quote in them, came before the sample."""
    text = "".join(line for _, line in sample)
    has_stray_quote = has_needless_quotes = has_doubled_quote = False
    doubtful = None
    for found in _QUOTED_CELL_OR_QUOTE.finditer(text):
        if (cell := found[1]) is None:
            has_stray_quote = True
            continue
        has_doubled_quote |= '"' in cell
        if not re.search(r"[\r\n]", cell):
            has_needless_quotes |= bool(cell) and not re.search(r'[",;\t]', cell)  # spreadsheets quote a comma
        elif _could_be_rows(text, found):
            doubtful = doubtful or found
        else:
            return "csv"
    # Some writers quote every text, and none quotes only some that do not need it.
    rows = _QUOTED_CELL_OR_QUOTE.sub('"', text).split("\n")
    plain_rows += sum('"' not in row and bool(row.partition("\t")[2].strip()) for row in rows)
    if has_stray_quote or (has_needless_quotes and plain_rows):
        return "none"
    if doubtful and not has_doubled_quote:
        number = sample[0][0] + text.count("\n", 0, doubtful.start())
        raise InputError(
            f"{name}, line {number}: a quote could open a cell that spans the next rows. To say, {_CHOICE}."
        )
    return "csv"


def _could_be_rows(text: str, cell: re.Match) -> bool:
    """Whether each line of a quoted cell would be a row like the first: as many tabs, after an id with a digit."""
    start, stop = text.rfind("\n", 0, cell.start()) + 1, text.find("\n", cell.end())
    lines = text[start : stop if stop >= 0 else None].split("\n")
    is_alike = len({line.count("\t") for line in lines}) == 1 < len(lines)
    return is_alike and all(re.match(r"\S+\t", line) and has_digit(line.partition("\t")[0]) for line in lines)
