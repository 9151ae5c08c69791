"""Classifier feedback (`--prcl`), by Pyserini's own scikit-learn code, on the CPU and the Lucene index."""

from itertools import pairwise
from pathlib import Path

from .._query.results import SearchArrays
from .._util.errors import InputError
from .bridge import import_pyserini, java_errors


class ClassifierRescorer:
    def __init__(
        self, folder: Path, vectorizer: str, classifiers: list[str], positives: int, negatives: int, alpha: float
    ) -> None:
        module = import_pyserini("search.lucene.reranker")
        types = list(map(module.ClassifierType, classifiers))
        self._ranker = module.PseudoRelevanceClassifierReranker(
            str(folder), vectorizer, types, r=positives, n=negatives, alpha=alpha
        )
        self._examples = positives + negatives

    def rescore(self, hits: SearchArrays) -> None:
        """Change the scores in place. As in Pyserini, the hits keep their order."""
        for start, stop in pairwise(hits.offsets):
            if stop - start > self._examples:
                docids = [docid.strip() for docid in hits.docids[start:stop].tolist()]
                try:
                    with java_errors("--prcl needs an index built with --storeDocvectors"):
                        scores, ranked = self._ranker.rerank(docids, hits.scores[start:stop].tolist())
                except (ValueError, ZeroDivisionError) as error:
                    raise InputError(
                        f"--prcl cannot tell a query's hits apart ({error}). "
                        "Check that the index was built with --storeDocvectors."
                    ) from error
                new_scores = dict(zip(ranked, scores, strict=True))
                hits.scores[start:stop] = [new_scores[docid] for docid in docids]
