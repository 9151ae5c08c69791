"""The documents of a file, as Anserini's TrecCollection reads them: line by line, and only some of their elements."""

import io
import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ..._index.vocabulary import JAVA_BLANKS
from ..._util.errors import FirstWarnings, InputError
from ..corpus.reader import INDEXED_TAGS
from ..text import MAX_LINE_CHARACTERS, Block, Lines, open_any, unpacked

_INDEXED_START = re.compile(f"<({'|'.join(INDEXED_TAGS).upper()})>")
_STARTS = ("<DOC>", "<DOC ")
_ID_ATTRIBUTE = re.compile(r'.*id="([^"]+)"')
_LZW_START = b"\x1f\x9d"
_REMEDY = (
    "TrecCollection needs <DOC>, <DOCNO> and </DOC> each at the start of a line. If the file is whole, "
    "`python -m gpusparse_pyserini.convert --corpus` reads other layouts too."
)


@contextmanager
def open_packed(path: Path) -> Iterator[io.BufferedReader]:
    """`open_any`, and also for Unix's `compress`, with which TREC's disks are packed."""
    with open_any(path) as stream:
        if not stream.peek(2).startswith(_LZW_START):
            yield stream
            return
    with path.open("rb") as packed:
        done = subprocess.run(["gzip", "-dc"], stdin=packed, capture_output=True, check=False)
    if done.returncode:
        raise InputError(f"{path}: the compressed data is damaged. Fetch it again.")
    with unpacked(path, io.BufferedReader(io.BytesIO(done.stdout))) as stream:
        yield stream


def trec_documents(name: str, stream: io.BufferedReader, warn: FirstWarnings) -> Iterator[tuple[int, str, str]]:
    """Yield each document's first line, its id, and the markup that Anserini calls its `raw`."""
    lines = _lines(name, stream, warn)
    for number, line in lines:
        line = line.strip(JAVA_BLANKS)
        if line.startswith(_STARTS):
            yield number, *_document(name, number, line, lines)
        elif line.startswith(("</DOC>", "<DOCNO>")):
            raise InputError(f"{name}, line {number}: no <DOC> is open here. {_REMEDY}")


def _document(name: str, first: int, start: str, lines: Lines) -> tuple[str, str]:
    kept, end_tag, has_id = Block(name), "", False
    if attribute := _ID_ATTRIBUTE.match(start):
        kept.add(first, f"<DOCNO>{attribute[1]}</DOCNO>")
        has_id = True
    for number, saved in lines:
        line = saved.strip(JAVA_BLANKS)
        if line.startswith(_STARTS):
            break
        if not has_id:
            if kept.characters or line.startswith("<DOCNO>"):
                kept.add(number, saved.lstrip(JAVA_BLANKS) if not kept.characters else saved)
                has_id = "</DOCNO>" in line
        elif end_tag:
            kept.add(number, line)
            end_tag = "" if line.startswith(end_tag) or line.endswith(end_tag) else end_tag
        elif element := _INDEXED_START.match(line):
            kept.add(number, line)
            end_tag = "" if line.endswith(f"</{element[1]}>") else f"</{element[1]}>"
        if line.startswith("</DOC>"):
            if not has_id:
                raise InputError(f"{name}, line {first}: the document has no <DOCNO>. {_REMEDY}")
            docid, _, raw = kept.text().removeprefix("<DOCNO>").partition("</DOCNO>")
            return docid.strip(JAVA_BLANKS), raw.strip(JAVA_BLANKS)
    raise InputError(f"{name}, line {first}: this <DOC> is never closed. {_REMEDY}")


def _lines(name: str, stream: io.BufferedReader, warn: FirstWarnings) -> Lines:
    """All lines, blank ones too. TREC's disks have bytes that are not UTF-8, so those are no error here."""
    text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), "replace")
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
        if "\ufffd" in line:
            warn("bytes", f"{name}, line {number}: as in Anserini, bytes that are not UTF-8 are read as U+FFFD.")
        yield number, line.removesuffix("\n").removeprefix("\ufeff")
