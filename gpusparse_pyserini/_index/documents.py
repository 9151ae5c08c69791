"""Batches of documents that are being indexed, as texts or as vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from .manifest import Analysis
from .records import StoredFields


class Places(msgspec.Struct, frozen=True, gc=False):
    """Where the user can find each document of a batch, such as "corpus.tsv, line" and 7."""

    origin: str  # may be empty, if the numbers are whole places
    numbers: Sequence[int | str]
    after: str = ""

    def __call__(self, row: int) -> str:
        return f"{self.origin} {self.numbers[row]}{self.after}".lstrip()


class Texts(msgspec.Struct, gc=False):
    """Some documents of one file or stream."""

    origin: str  # `origin` and `numbers` are as in `Places`
    numbers: list[int | str] = []
    docids: list[str] = []
    titles: list[str | None] = []
    bodies: list[str] = []
    raws: list[str] = []  # each whole record as JSON, or empty if the index stores no documents
    fields: dict[str, list[str | None]] = {}  # to index beside `contents`. None where a document lacks the field
    kept: list[StoredFields] = []  # what to store of each document, in place of its contents and its whole record

    @property
    def place(self) -> Places:
        return Places(self.origin, self.numbers)

    def contents(self) -> list[str]:
        """Each text as Anserini indexes it."""
        pairs = zip(self.titles, self.bodies, strict=True)
        return [body if title is None else f"{title}\n{body}" for title, body in pairs]

    def model_inputs(self) -> list[str]:
        """Each text as `pyserini.encode` gives it to a model."""
        pairs = zip(self.titles, self.bodies, strict=True)
        return [f"{title.strip()} {body.strip()}".strip() if title else body.strip() for title, body in pairs]

    def stored(self) -> list[StoredFields]:
        pairs = zip(self.contents(), self.raws, strict=True) if self.raws else ()
        stored = self.kept or [{"contents": contents, "raw": raw} for contents, raw in pairs]
        for name, texts in () if self.kept else self.fields.items():
            for fields, text in zip(stored, texts, strict=False):
                fields.update({} if text is None else {name: text} | fields)
        return stored


@dataclass(frozen=True)
class Documents:
    """Some documents, with a row, a token and a weight for each of their postings."""

    docids: Sequence[str]
    rows: np.ndarray  # places in `docids`, ascending
    tokens: np.ndarray  # numbers from a Vocabulary
    weights: np.ndarray
    place: Places
    stored: Sequence[StoredFields] = ()  # one for each document, or none
    lengths: np.ndarray | None = None  # of each document, if the weights are counts of words
    analysis: Analysis | None = None  # how those words were analysed, if that is known
    scales: np.ndarray | None = None  # what each document's weights were multiplied by before an export

    def only(self, is_kept: np.ndarray) -> "Documents":
        if is_kept.all():
            return self
        return replace(self, rows=self.rows[is_kept], tokens=self.tokens[is_kept], weights=self.weights[is_kept])
