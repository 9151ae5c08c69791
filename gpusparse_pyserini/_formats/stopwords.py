"""Reading a file of stop words, with one on each line."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from .._util.errors import FirstWarnings
from .text import read_lines

_log = logging.getLogger(__name__)
_NO_SINGLE_WORD = re.compile(r'[\s"]|[,;](?!\d)')


def read_stopwords(path: Path) -> tuple[str, ...]:
    return checked_stopwords((f"{path}, line {number}", line) for number, line in read_lines(path))


def checked_stopwords(lines: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """The distinct words of (place, line) pairs. They are sorted, so that equal sets compare equal."""
    warn, words = FirstWarnings(_log), set()
    for place, line in lines:
        word = line.strip()
        if _NO_SINGLE_WORD.search(word):
            warn("list", f"{place}: {word[:40]!r} is not one word, so it stops nothing. Give one word on each line.")
        elif word != word.lower():
            warn("case", f"{place}: {word[:40]!r} stops nothing, since words are lowercased first. Write it so too.")
        elif word != line:
            warn("spaces", f"{place}: {word[:40]!r} is read without the spaces around it. Pyserini would not stop it.")
        words.add(word)
    return tuple(sorted(words))
