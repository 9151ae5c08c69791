"""Indexing texts for BM25, as Anserini would."""

from collections.abc import Iterable

import numpy as np

from .._anserini.counting import Counts, TermCounter
from .._core.documents import Documents, Texts
from .._core.manifest import Method
from .._core.vocabulary import JAVA_BLANKS
from .._util.progress import progress_bar
from .._util.threads import streamed_map
from .inverter import Inverter


def index_words(batches: Iterable[Texts], language: str, inverter: Inverter) -> None:
    """All cores analyse the texts, while this thread reads them and sorts their postings."""
    counter = TermCounter(language)
    inverter.writer.method = Method(language=language)

    def count(texts: Texts) -> tuple[Texts, np.ndarray, Counts]:
        contents = texts.contents()
        has_text = np.array([bool(text.strip(JAVA_BLANKS)) for text in contents])
        # The analyzer that splits at whitespace would find terms in control characters.
        return (
            texts,
            has_text,
            counter.count([text * bool(kept) for text, kept in zip(contents, has_text, strict=True)]),
        )

    with progress_bar("Analysing", None, "documents") as progress:
        for texts, has_text, counts in streamed_map(count, batches):
            rows = np.repeat(np.arange(len(has_text)), counts.sizes)
            postings = rows, counter.numbers(counts), counts.counts
            inverter.add(Documents(texts.docids, *postings, texts.place, texts.stored(), counts.lengths), has_text)
            progress.update(len(has_text))
    inverter.finish(counter.terms())
