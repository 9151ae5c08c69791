"""The JSON objects in a file: one on each line, spread over several lines, or listed in an array."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any, Generic, TypeVar

from .._util.errors import InputError
from .._util.lenient_json import DECODE_ERRORS, decode_leniently
from .text import TEXT_LIMITS, Block, LineBlocks, Lines, Name, TextLimits

Object = TypeVar("Object")

_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*(\{|$))')
_SEPARATORS = re.compile(r"[\s,\[\]]*")
_BYTE_OFFSET = re.compile(r" \(byte (\d+)\)")
_EXCERPT = 30
_BLOCK_CHARACTERS = 1 << 16  # whose objects fit in a core's cache


class JsonObject(dict[str, Any]):
    """An object that also keeps all of its `pairs`, since a dict drops the earlier value of a repeated key."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self.pairs = list(pairs)
        super().__init__(self.pairs)


def starts_json(head: Iterable[tuple[int, str]]) -> bool:
    """Whether one of the first three lines starts a JSON object or an array of them. The reader refuses a title."""
    return any(_JSON_START.match(line) for _, line in islice(_without_comments(head), 3))


def read_plain_objects(path: Path, lines: Lines, remedy: str) -> Iterator[tuple[int, JsonObject]]:
    """`read_objects` for objects with any fields. Lines that start with # or // are comments."""

    def decode(text: str) -> JsonObject:
        decoded = json.loads(text, object_pairs_hook=JsonObject)
        if "\\u" in text:
            json.dumps(decoded, ensure_ascii=False).encode()  # fails if an escape spells a lone surrogate
        return decoded

    return read_objects(path, _without_comments(lines), decode, remedy)


def _without_comments(lines: Iterable[tuple[int, str]]) -> Lines:
    return ((number, line) for number, line in lines if not line.lstrip().startswith(("#", "//")))


def read_objects(
    path: Name, lines: Lines, decode: Callable[[str], Object], remedy: str, limits: TextLimits = TEXT_LIMITS
) -> Iterator[tuple[int, Object]]:
    """Yield the number of each object's first line, and `decode(text)` of the object. `remedy` ends every error."""
    splitter = _Splitter(path, limits)
    try:
        for number, line in lines:
            if splitter.is_empty() and line[0] == "{" and line[-1] == "}":
                try:  # most files have one object on each line, and need no splitting
                    record = decode(line)
                except DECODE_ERRORS:
                    pass
                else:
                    yield number, record
                    continue
            yield from _decoded(splitter.feed(number, line), decode)
        yield from _decoded(splitter.finish(), decode)
    except _Invalid as error:
        number, problem = error.args
        raise InputError(f"{path}, line {number}: {problem}. {remedy}") from error


class FileObjects(Generic[Object]):
    """`read_objects` of an open file, with each object's text. It is quicker while each line has one object.

    `decode` must refuse all but objects, and text with a lone surrogate, as msgspec's decoders of dicts do.
    """

    def __init__(self, name: Name, file: io.BufferedReader, decode: Callable[[str], Object], remedy: str) -> None:
        self._name, self._decode, self._remedy, self._lines = name, decode, remedy, LineBlocks(name, file)

    def __iter__(self) -> Iterator[tuple[int, Object, str]]:
        return chain(chain.from_iterable(starmap(zip, self.blocks())), self.rest())

    def blocks(self, characters: int = _BLOCK_CHARACTERS) -> Iterator[tuple[list[int], list[Object], list[str]]]:
        """Yield many numbers, objects and texts at a time, up to the first block with a line that is no object."""
        for first, lines in self._lines.read(characters):
            try:
                objects = list(map(self._decode, lines))
            except DECODE_ERRORS:
                return
            yield list(range(first, first + len(lines))), objects, list(map(str.strip, lines))

    def rest(self) -> Iterator[tuple[int, Object, str]]:
        """Yield each number, object and text after the `blocks`."""
        objects = read_objects(self._name, self._lines.rest(), lambda text: (self._decode(text), text), self._remedy)
        for number, (decoded, text) in objects:
            yield number, decoded, text


class _Invalid(Exception):
    """Raised with a line number and what is wrong on that line."""


class _Splitter:
    """Gathers lines, and lets the `json` module find where each object in them ends.

    A streaming parser such as ijson gives neither an object's line nor its text, which an index stores as `raw`.
    """

    def __init__(self, path: Name, limits: TextLimits) -> None:
        self._path, self._limits, self._pending = path, limits, Block(path, limits)
        self._cut_at = self._last_line = self._open_arrays = 0

    def is_empty(self) -> bool:
        return not self._pending.characters

    def feed(self, number: int, line: str) -> Iterator[tuple[int, str]]:
        """Yield the first line and the text of the objects that have ended. Some may wait for a later call."""
        if not self._pending.has_room_for(line):
            yield from self._cut()
        self._pending.add(number, line)
        self._last_line = number
        if self._pending.characters >= self._cut_at:
            yield from self._cut()

    def finish(self) -> Iterator[tuple[int, str]]:
        yield from self._cut()
        if not self.is_empty():
            raise _never_closed(self._pending.line_numbers[0])
        if self._open_arrays:
            raise _Invalid(self._last_line, "the array's brackets do not pair up, so the file may be cut short")

    def _cut(self) -> Iterator[tuple[int, str]]:
        text, numbers, row, stop = self._pending.text(), self._pending.line_numbers, 0, 0
        self._pending, self._cut_at = Block(self._path, self._limits), 0
        while (start := self._skip_separators(text, stop)) < len(text):
            row += text.count("\n", stop, start)
            if not (stop := _end_of_object(text, start, numbers, row)):
                for number, line in zip(numbers[row:], text[start:].split("\n"), strict=True):
                    self._pending.add(number, line)
                # Doubling keeps the work linear.
                self._cut_at = max(2 * self._pending.characters, self._limits.json_characters)
                return
            yield numbers[row], text[start:stop]
            row += text.count("\n", start, stop)

    def _skip_separators(self, text: str, start: int) -> int:
        skipped = _SEPARATORS.match(text, start)
        assert skipped  # the pattern matches an empty string
        self._open_arrays += skipped[0].count("[") - skipped[0].count("]")
        return skipped.end()


def _end_of_object(text: str, start: int, line_numbers: Sequence[int], row: int) -> int:
    """The end of the object at `start`, which is on line `line_numbers[row]`, or 0 if it goes on past the text."""
    if text[start] != "{":
        raise _Invalid(line_numbers[row], f"{text[start : start + _EXCERPT]!r} is not a JSON object")
    try:
        return json.JSONDecoder(parse_int=len).raw_decode(text, start)[1]  # `int` refuses very long numbers
    except RecursionError as error:
        raise _Invalid(line_numbers[row], "not valid JSON (nested too deeply)") from error
    except json.JSONDecodeError as error:
        if error.pos == len(text):
            return 0
        if text.startswith("\n{", error.pos - 1):
            raise _never_closed(line_numbers[row]) from error
        problem = f"not valid JSON ({error.msg}: {text[max(start, error.pos - _EXCERPT) : error.pos + 10]!r})"
        raise _Invalid(line_numbers[row + text.count("\n", start, error.pos)], problem) from error


def _never_closed(number: int) -> _Invalid:
    return _Invalid(number, "not valid JSON (the object that starts here is never closed)")


def _decoded(texts: Iterable[tuple[int, str]], decode: Callable[[str], Object]) -> Iterator[tuple[int, Object]]:
    for number, text in texts:
        try:
            record = decode_leniently(decode, text)
        except DECODE_ERRORS as error:
            raise _Invalid(number, _with_excerpt(str(error), text)) from error
        yield number, record


def _with_excerpt(message: str, text: str) -> str:
    """msgspec's message, with the text around a fault in the place of its byte offset."""

    def excerpt(offset: re.Match) -> str:
        byte = int(offset[1])
        return f" near {text.encode()[max(0, byte - _EXCERPT) : byte + 10].decode(errors='ignore')!r}"

    return _BYTE_OFFSET.sub(excerpt, message)
