"""The built-in analyzers against Lucene's. prove.py does the same at length."""

import pytest
from prove import (
    BARE,
    CHARACTERS,
    CONTEXTS,
    RECIPES,
    check_automaton,
    check_texts,
    class_sequences,
    in_context,
    members,
    random_texts,
    random_words,
)

from gpusparse_pyserini._analysis.queries import ENGLISH, WHITESPACE

pytestmark = pytest.mark.pyserini


def test_the_automaton_accepts_what_lucenes_scanner_does():
    assert check_automaton() > 1


@pytest.mark.parametrize("recipe", [BARE, WHITESPACE])
def test_every_code_point_is_split_and_lowercased_as_in_lucene(recipe):
    assert check_texts(recipe, in_context("@", CHARACTERS))


def test_the_first_and_last_of_each_class_in_every_context():
    characters = [character for own in members() for character in (own[0], own[-1])] + [*"sS’＇"]
    assert check_texts(ENGLISH, (text for context in CONTEXTS.split() for text in in_context(context, characters)))


def test_every_short_sequence_of_classes():
    assert check_texts(BARE, class_sequences(3))


@pytest.mark.parametrize("recipe", RECIPES)
def test_random_texts(recipe):
    assert check_texts(recipe, random_texts(0, 600))


def test_random_words_are_stemmed_as_in_lucene():
    assert check_texts(ENGLISH, random_words(0, 40_000))


@pytest.mark.parametrize("recipe", [ENGLISH, WHITESPACE])
def test_tokens_are_cut_at_255_units_as_in_lucene(recipe):
    endings = ["", "𐐀", "𐐀b", ".b", "'s", "ing", "a", "😀"]
    starts = [character * size for character in "ayȺ_\u200d中ア" for size in (*range(252, 258), 509, 510)]
    texts = [gap + start + ending for gap in ("", " ", "𐐀 ") for start in starts for ending in endings]
    assert check_texts(recipe, [*texts, "_" * 100_000 + "a", "y" * 100_000, "", " "])
