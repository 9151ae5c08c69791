"""Splitting a table's lines into cells, and telling which quotes are text.

A corpus is read verbatim, since its texts are stored. Topics, runs and qrels are often typed, so their cells are
trimmed and they may have comments.

A TSV file has one of two dialects. `csv`, pandas and spreadsheets put quotes around a cell that holds a quote, a tab or
a line break. In MS MARCO's, a quote is only ever text.
"""

import csv
import logging
import re
from collections.abc import Callable, Iterator
from itertools import chain, repeat

from .._index.vocabulary import JAVA_BLANKS
from .._util.errors import FirstWarnings, InputError
from .text import MAX_LINE_CHARACTERS, Head, Lines, Name

_log = logging.getLogger(__name__)

Rows = Iterator[tuple[int, list[str]]]  # the number of each row's first line, and its cells

WHITESPACE = " "  # as a separator: any run of ASCII blanks
# No decoded text holds a lone surrogate, so these three cannot clash with a file's own characters.
NO_SEPARATOR = "\ud800"  # for a table of one column
_HIDDEN_CR, _HIDDEN_LF = "\ud801", "\ud802"

COMMENT = re.compile(r"\s*#+(\s|$)")  # an id may start with # too
IN_QUOTES = r'(?:[^"]++|"")*+'  # the pattern of what stands between a cell's quotes
_QUOTED_CELL = re.compile(rf'"(?! ){IN_QUOTES}(?<! )"')  # with a space inside it, a quote is a token of its own
_QUOTED_CELL_OR_QUOTE = re.compile(rf'(?<![^\t\r\n\ufeff])"({IN_QUOTES})"(?![^\t\r\n])|"')
_ASCII_WORD = re.compile(r"\S+", re.ASCII)  # an id may hold other spaces, such as U+00A0
_SAMPLE_QUOTES, _SAMPLE_CHARACTERS = 2000, 1 << 24
_IF_QUOTES_ARE_TEXT = " If all quotes are text, add --quoting none (quoting= in Python)."
_CHOICE = "add --quoting csv if quotes mark its cells, or --quoting none if they are text (quoting= in Python)"


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def words(line: str) -> list[str]:
    return line.split() if line.isascii() else _ASCII_WORD.findall(line)


def trimmed_cells(line: str, separator: str) -> list[str]:
    """Split a line at every separator, even between quotes. Of colons, only the first separates."""
    if separator == WHITESPACE:
        return words(line)
    first, found, rest = line.partition(separator)  # much faster than `split` on an encoded topic's long line
    others = rest.split(separator) if separator != ":" and separator in rest else [rest] * bool(found)
    return [first.strip(), *map(str.strip, others, repeat(JAVA_BLANKS))]


def trimmed_rows(
    name: Name, lines: Lines, separator: str, is_quoted: bool, is_data: Callable[[str, list[str]], bool]
) -> Rows:
    """Yield the rows that are not empty. One that starts with # is a comment, unless `is_data(line, cells)`."""
    warn, is_blank_separated = FirstWarnings(_log), separator in (WHITESPACE, "\t")
    more_lines = (line.strip(" ") + "\n" for _, line in lines)
    parse = _csv_parser(name, more_lines, separator, is_padded=True) if is_quoted else None
    for number, line in lines:
        if is_blank_separated and line.isascii() and '"' not in line and "#" not in line:
            # The quick way, for a run's millions of lines. Between tabs, a cell may also hold spaces or be empty.
            if separator == WHITESPACE:
                yield number, line.split()
                continue
            if " " not in line and len(cells := line.split()) == line.count("\t") + 1:
                yield number, cells
                continue
        if parse and '"' in line and not COMMENT.match(line):
            cells = [cell.strip(JAVA_BLANKS) for cell in parse(number, line.strip(" ") + "\n")]
        else:
            cells = trimmed_cells(line, separator)
            if '"' in line:
                cells = [_unquoted(cell, f"{name}, line {number}", warn) for cell in cells]
        if any(cells) and (not cells[0].startswith("#") or is_data(line, cells)):
            yield number, cells


def verbatim_rows(name: Name, lines: Lines, separator: str, quoting: str | None, is_padded: bool) -> Rows:
    """Yield the rows of `lines`, which keep their endings. With no `quoting`, a TSV file's own quotes decide it."""
    if quoting == "csv" or (quoting is None and separator != "\t"):
        yield from _quoted_rows(name, lines, separator, is_padded)
        return
    plain_rows = 0
    for number, line in lines:
        if quoting is None and '"' in line:
            sample = _sample(chain([(number, line)], lines))
            quoting = _quoting_of(name, sample, plain_rows)
            yield from verbatim_rows(name, chain(sample, lines), separator, quoting, is_padded)
            return
        if line := line.rstrip("\r\n"):
            plain_rows += 1
            yield number, line.split(separator)


def _quoted_rows(name: Name, lines: Lines, separator: str, is_padded: bool) -> Rows:
    has_hidden = False  # in the present row

    def hide_breaks(line: str) -> str:
        """`csv` may write a CR or LF in a cell with no quotes, if its rows end otherwise, but cannot read it back."""
        nonlocal has_hidden
        if "\r" not in (body := line.rstrip("\r\n")) and "\n" not in body:
            return line
        has_hidden = True
        return body.replace("\r", _HIDDEN_CR).replace("\n", _HIDDEN_LF) + line[len(body) :]

    parse = _csv_parser(name, (hide_breaks(line) for _, line in lines), separator, is_padded, _IF_QUOTES_ARE_TEXT)
    for number, line in lines:
        line = line.removeprefix("\ufeff")  # joined files have several byte order marks
        if not (body := line.rstrip("\r\n")):
            continue
        if '"' not in body and not is_padded:
            yield number, body.split(separator)
            continue
        cells = parse(number, hide_breaks(line) if "\r" in body or "\n" in body else line)
        if has_hidden:
            cells, has_hidden = [cell.replace(_HIDDEN_CR, "\r").replace(_HIDDEN_LF, "\n") for cell in cells], False
        yield number, cells


def _csv_parser(
    name: Name, more_lines: Iterator[str], separator: str, is_padded: bool, advice: str = ""
) -> Callable[[int, str], list[str]]:
    """A function from a row's first line to its cells. A cell with a line break goes on in `more_lines`.

    A table `is_padded` if a space may follow each separator.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))  # encoded topics pass its default
    first_line = ""  # of the next row

    def texts() -> Iterator[str]:
        nonlocal first_line
        while line := first_line or next(more_lines, ""):
            first_line = ""
            yield line

    reader = csv.reader(texts(), delimiter=separator, skipinitialspace=is_padded, strict=True)

    def parse(number: int, line: str) -> list[str]:
        nonlocal first_line
        first_line = line
        try:
            return next(reader)
        except csv.Error as error:
            raise InputError(
                f"{name}, line {number}: its quotes do not pair up ({error}). "
                f"Put quotes around a whole cell, and write a quote inside it twice.{advice}"
            ) from error

    return parse


def quotes_every_text(name: Name, header_line: str, body: list[str], separator: str) -> bool:
    """Whether the file is written as R writes, with quotes around every text and not only where they are needed."""
    if separator == ":":
        return False
    columns = zip(*(trimmed_cells(line, separator) for line in body), strict=False)
    quoted = [all(map(_QUOTED_CELL.fullmatch, column)) for column in columns]
    if header_line.startswith('"') or any(quoted[:1]):
        return True
    if any(quoted):
        _log.warning(
            "%s has quotes around every value of a column. They are taken for a spreadsheet's, and removed.", name
        )
    return any(quoted)


def _unquoted(cell: str, place: str, warn: FirstWarnings) -> str:
    """Remove a cell's quotes if a spreadsheet would have added them: around a quote, a comma or a semicolon."""
    if not _QUOTED_CELL.fullmatch(cell):
        return cell
    text = cell[1:-1]
    if '"' in text:
        return text.replace('""', '"')
    if "," in text or ";" in text:
        warn("removed", f"{place}: the quotes around {cell[:40]} are taken for a spreadsheet's, and removed.")
        return text
    warn("kept", f"{place}: the quotes around {cell[:40]} are kept as part of it, since other rows have none.")
    return cell


def _sample(lines: Lines) -> Head:
    """Enough of the next lines to judge their quotes, up to a line where these pair up, so that no cell is cut."""
    sample, quotes, characters = [], 0, 0
    for number, line in lines:
        sample.append((number, line))
        quotes, characters = quotes + line.count('"'), characters + len(line) + 50
        is_enough = quotes >= _SAMPLE_QUOTES or characters >= _SAMPLE_CHARACTERS
        if (is_enough and quotes % 2 == 0) or characters > MAX_LINE_CHARACTERS:
            break
    return sample


def _quoting_of(name: Name, sample: Head, plain_rows: int) -> str:
    """A TSV file's dialect, "csv" or "none". `plain_rows` counts the rows before the sample, which had no quote."""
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
