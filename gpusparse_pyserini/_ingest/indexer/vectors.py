"""Indexing document vectors as Anserini would, except that no weight is changed without a message."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from ..._index.documents import Documents
from ..._index.manifest import Method
from ..._index.vocabulary import Vocabulary
from ..._query.batch import WEIGHT_LIMIT
from ..._util.arrays import pack_pairs
from ..._util.errors import InputError
from .inverter import Inverter

_log = logging.getLogger(__name__)
_SHOWN_CHARACTERS = 40
_BELOW_THE_LIMIT = "Choose a scale that keeps weights below 2**31."


def index_vectors(
    batches: Iterable[Documents],
    vocabulary: Vocabulary,
    scale: float | None,
    inverter: Inverter,
    undoes_scales: bool = False,
) -> None:
    """Index round(weight * scale). With `undoes_scales`, exported weights are first divided by their own scale."""
    rounding, splitting = Rounding(vocabulary, scale), _Splitting(vocabulary)
    for batch in batches:
        if undoes_scales and batch.scales is not None:
            batch = replace(batch, weights=batch.weights / batch.scales[batch.rows])
        inverter.add(*splitting.apply(rounding.apply(batch)))
        if batch.analysis:
            inverter.writer.method = Method.of(batch.analysis, scale)
    inverter.finish(vocabulary.terms)
    rounding.report()
    splitting.report()


class Rounding:
    """Makes whole numbers of the weights that the user gave, and counts those that become 0. Threads may share it."""

    def __init__(self, vocabulary: Vocabulary, scale: float | None) -> None:
        self._vocabulary, self._scale = vocabulary, scale
        self._rounded_away: list[int] = []

    def apply(self, batch: Documents) -> Documents:
        given, require = batch.weights, partial(_require, batch, self._vocabulary)
        require((given >= 0) & (given < math.inf), "Give finite weights of at least 0.")
        with np.errstate(over="ignore"):
            weights = np.rint(given * (self._scale or 1))
        if self._scale is None:
            remedy = "An index holds integers. Pass --scale 100 (scale=100 in Python) to store round(weight * 100)."
            require(weights == given, remedy)
        require(weights < WEIGHT_LIMIT, _BELOW_THE_LIMIT)
        is_kept = weights > 0
        if lost := int(np.count_nonzero(given > 0) - np.count_nonzero(is_kept)):
            self._rounded_away.append(lost)
        return replace(batch, weights=weights).only(is_kept)

    def report(self) -> None:
        if self._rounded_away:
            _log.info(f"Weights that round to 0 at this scale are left out: {sum(self._rounded_away):,}.")


class _Splitting:
    """Makes Lucene's terms of the user's tokens, and keeps count of what that changes."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._split_tokens: set[int] = set()
        self._first_split = ""

    def apply(self, batch: Documents) -> tuple[Documents, np.ndarray]:
        """The postings to index, and for each document whether it is indexed."""
        is_odd = batch.tokens < 0
        is_indexed = np.full(len(batch.docids), batch.lengths is not None)  # a text of stop words is indexed too
        is_indexed[batch.rows[~is_odd]] = True
        if is_odd.any():
            odd_tokens = map(self._vocabulary.odd_tokens.__getitem__, batch.tokens[is_odd].tolist())
            is_indexed[batch.rows[is_odd][[not token.is_blank for token in odd_tokens]]] = True
            batch = self._split(batch, is_odd)
            batch = batch.only(is_indexed[batch.rows])
        return batch, is_indexed

    def report(self) -> None:
        if self._split_tokens:
            _log.warning(
                "As in Anserini, tokens are split at whitespace and cut every 255 characters, and each piece gets the "
                f"token's weight. Tokens changed: {len(self._split_tokens):,}. The first is {self._first_split}."
            )

    def _split(self, batch: Documents, is_odd: np.ndarray) -> Documents:
        """The batch with each odd token replaced by its terms. The weights of a term that then repeats are added."""
        odd, plain = batch.only(is_odd), batch.only(~is_odd)
        tokens = [self._vocabulary.odd_tokens[number] for number in odd.tokens.tolist()]
        if split := [at for at, token in enumerate(tokens) if token.is_split]:
            self._split_tokens.update(odd.tokens[split].tolist())
            first = f"{_shown(tokens[split[0]].text)} ({odd.place(odd.rows[split[0]])})"
            self._first_split = self._first_split or first
        pieces = [token.terms for token in tokens]
        counts = list(map(len, pieces))
        rows = np.concatenate([plain.rows, np.repeat(odd.rows, counts)])
        terms = np.concatenate([plain.tokens, np.fromiter(chain.from_iterable(pieces), np.int32)])
        weights = np.concatenate([plain.weights, np.repeat(odd.weights, counts)])
        _, firsts, groups = np.unique(pack_pairs(rows, terms), return_index=True, return_inverse=True)
        batch = replace(batch, rows=rows[firsts], tokens=terms[firsts], weights=np.bincount(groups, weights))
        _require(batch, self._vocabulary, batch.weights < WEIGHT_LIMIT, _BELOW_THE_LIMIT)
        return batch


def _require(batch: Documents, vocabulary: Vocabulary, is_valid: np.ndarray, remedy: str) -> None:
    if not is_valid.all():
        at = is_valid.argmin()
        token, weight = _shown(vocabulary.token(batch.tokens[at])), str(batch.weights[at]).removesuffix(".0")
        raise InputError(f"{batch.place(batch.rows[at])}: the token {token} has the weight {weight}. {remedy}")


def _shown(token: str) -> str:
    return repr(token[:_SHOWN_CHARACTERS]) + ("..." if len(token) > _SHOWN_CHARACTERS else "")
