"""Indexing texts for BM25, as Anserini would."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..._analysis.documents import Counts, TermCounter
from ..._analysis.queries import recipe_for
from ..._index.documents import Documents, Texts
from ..._index.manifest import Method
from ..._index.vocabulary import JAVA_BLANKS, Vocabulary
from ..._util.progress import progress_bar
from ..._util.threads import streamed_map
from .inverter import Inverter

_BATCHES_AHEAD = 2  # how many analysed batches may wait for the thread that sorts

_Analysed = tuple[Texts, np.ndarray, Counts]  # the array says whether each document has any text


def index_words(batches: Iterable[Texts], language: str, inverter: Inverter) -> None:
    """This thread reads the texts, all cores analyse them, and one more thread sorts their postings."""
    counter, vocabulary = TermCounter(recipe_for(language)), Vocabulary()
    inverter.writer.method = Method(language=language)

    def analyse(texts: Texts) -> _Analysed:
        # The analyzer that splits at whitespace would find terms in control characters.
        contents = [text if text.strip(JAVA_BLANKS) else "" for text in texts.contents()]
        return texts, np.fromiter(map(bool, contents), bool), counter.count(contents)

    def add(analysed: _Analysed) -> int:
        texts, has_text, counts = analysed
        rows, terms = np.repeat(np.arange(len(has_text)), counts.sizes), vocabulary.term_numbers(counts.terms)
        postings = rows, terms.take(counts.places), counts.counts
        inverter.add(Documents(texts.docids, *postings, texts.place, texts.stored(), counts.lengths), has_text)
        return len(has_text)

    with ThreadPoolExecutor(1) as sorting, progress_bar("Analysing", None, "documents") as progress:
        for count in streamed_map(add, streamed_map(analyse, batches), sorting, _BATCHES_AHEAD):
            progress.update(count)
    inverter.finish(vocabulary.terms)
