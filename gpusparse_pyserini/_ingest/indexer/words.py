"""Indexing texts for BM25, as Anserini would."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ..._analysis.documents import Counts, TermCounter
from ..._analysis.queries import recipe_for, recorded_recipe
from ..._index.documents import Documents, Texts
from ..._index.fields import CONTENTS
from ..._index.manifest import Analysis, Method
from ..._index.vocabulary import JAVA_BLANKS, Vocabulary
from ..._util.progress import progress_bar
from ..._util.threads import in_background, streamed_map
from .inverter import Inverter

_BATCHES_AHEAD = 2  # how many analysed batches may wait for the thread that sorts

_Analysed = tuple[Texts, np.ndarray, dict[str, Counts]]  # whether each document has any text, and each field's counts


def index_words(batches: Iterable[Texts], analysis: Analysis | None, inverter: Inverter) -> None:
    """This thread reads the texts, all cores analyse them, and one more thread sorts their postings."""
    analysis = analysis or Analysis(language="en")
    recipe_for(analysis.language or "en")  # refuses an unknown language
    counter, vocabulary = TermCounter(recorded_recipe(analysis)), Vocabulary()
    inverter.writer.method = Method.of(analysis)

    def analyse(texts: Texts) -> _Analysed:
        # The analyzer that splits at whitespace would find terms in control characters.
        contents = [text if text.strip(JAVA_BLANKS) else "" for text in texts.contents()]
        counts = {name: _field_counts(counter, field, contents) for name, field in texts.fields.items()}
        return texts, np.fromiter(map(bool, contents), bool), {CONTENTS: counter.count(contents), **counts}

    def postings(texts: Texts, counts: Counts) -> Documents:
        rows, terms = np.repeat(np.arange(len(texts.docids)), counts.sizes), vocabulary.term_numbers(counts.terms)
        return Documents(texts.docids, rows, terms.take(counts.places), counts.counts, texts.place, (), counts.lengths)

    def add(analysed: _Analysed) -> int:
        texts, has_text, counts = analysed
        fields = {name: postings(texts, each) for name, each in counts.items()}
        inverter.add(replace(fields.pop(CONTENTS), stored=texts.stored()), has_text, **fields)
        return len(has_text)

    with ThreadPoolExecutor(1) as sorting, progress_bar("Analysing", None, "documents") as progress:
        for count in streamed_map(add, streamed_map(analyse, batches), sorting, _BATCHES_AHEAD):
            progress.update(count)
    with in_background(inverter.writer.docids().byte_order) as tie_order:
        inverter.finish(vocabulary.terms)
    inverter.writer.set_tie_order(tie_order.result())


def _field_counts(counter: TermCounter, field: list[str | None], contents: list[str]) -> Counts:
    """A document with no contents is left out with all of its fields. Lucene takes a missing field's length for 1."""
    counts = counter.count([text if text and has_text else "" for text, has_text in zip(field, contents, strict=True)])
    return counts._replace(lengths=np.where([text is None for text in field], 1, counts.lengths))
