"""The JSON objects in a file: one on each line, spread over several lines, or listed in an array."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from .._util.errors import InputError
from .text import Record, read_lines

Object = TypeVar("Object")

_UP_TO_A_BRACE = re.compile(r'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+')
_SEPARATORS = re.compile(r"[\s,\[\]]*")
_BYTE_OFFSET = re.compile(r" \(byte (\d+)\)")
_EXCERPT = 30


def read_objects(path: Path, decoder: msgspec.json.Decoder[Object], remedy: str) -> Iterator[tuple[int, Object]]:
    """Yield each object with the number of its first line. `remedy` ends every error."""
    splitter = _Splitter(path)
    try:
        for number, line in read_lines(path):
            if not splitter.depth and line[0] == "{" and line[-1] == "}":
                try:  # most files have one object on each line, and need no splitting
                    record = decoder.decode(line)
                except (msgspec.DecodeError, RecursionError):
                    pass
                else:
                    yield number, record
                    continue
            for first_line, text in splitter.feed(number, line):
                yield first_line, _decode(decoder, first_line, text)
        splitter.finish()
    except _Invalid as error:
        number, problem = error.args
        raise InputError(f"{path}, line {number}: {problem}. {remedy}") from error


class _Invalid(Exception):
    """Its arguments are a line number and what is wrong there."""


class _Splitter:
    """Cuts lines into objects by counting braces. A JSON string never spans lines."""

    def __init__(self, path: Path) -> None:
        self.depth = 0
        self._path, self._record = path, Record(path)
        self._last_line = self._open_arrays = 0

    def feed(self, number: int, line: str) -> Iterator[tuple[int, str]]:
        self._last_line = number
        start = at = 0
        while (at := self._next_brace(line, at)) < len(line):
            if not self.depth:
                start, self._record = at, Record(self._path)
            self.depth += 1 if line[at] == "{" else -1
            at += 1
            if not self.depth:
                self._record.add(number, line[start:at])
                yield self._record.line_numbers[0], self._record.text()
        if self.depth:
            self._record.add(number, line[start:])

    def finish(self) -> None:
        if self.depth:
            raise _Invalid(self._record.line_numbers[0], "the object that starts here is never closed")
        if self._open_arrays:
            raise _Invalid(self._last_line, "the array's brackets do not pair up, so the file may be cut short")

    def _next_brace(self, line: str, start: int) -> int:
        """Or the end of the line."""
        skipped = (_UP_TO_A_BRACE if self.depth else _SEPARATORS).match(line, start)
        assert skipped  # both patterns match an empty string
        at = skipped.end()
        if self.depth:
            if line.startswith('"', at):
                raise _Invalid(self._last_line, "a string is never closed")
        else:
            self._open_arrays += skipped[0].count("[") - skipped[0].count("]")
            if at < len(line) and line[at] != "{":
                raise _Invalid(self._last_line, f"{line[at : at + _EXCERPT]!r} is not a JSON object")
        return at


def _decode(decoder: msgspec.json.Decoder[Object], first_line: int, text: str) -> Object:
    try:
        return decoder.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        problem = _BYTE_OFFSET.sub(lambda offset: f" near {_excerpt(text, int(offset[1]))!r}", str(error))
        raise _Invalid(first_line, problem) from error


def _excerpt(text: str, byte: int) -> str:
    return text.encode()[max(0, byte - _EXCERPT) : byte + _EXCERPT // 3].decode(errors="ignore")
