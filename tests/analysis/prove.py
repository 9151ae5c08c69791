"""Compares the built-in analyzers with Lucene's, at length. test_builtin.py runs a small part of it.

    python tests/analysis/prove.py [CORPUS.jsonl]

Run it under each version of Pyserini. It takes some minutes. Each line of the corpus has a text in `contents`.
"""

import json
import random
import sys
from collections import Counter, defaultdict
from functools import cache
from itertools import chain, islice, product
from pathlib import Path

import numpy as np

from gpusparse_pyserini import _analysis
from gpusparse_pyserini._analysis.documents import TermCounter
from gpusparse_pyserini._analysis.queries import ENGLISH, WHITESPACE, Recipe, analyze, java_analyzer
from gpusparse_pyserini._java.bridge import java_class

TABLES = json.loads(Path(_analysis.__file__).with_name("tables.json").read_text())
BARE = Recipe(stopwords=(), stemmer=None)
RECIPES = [ENGLISH, BARE, WHITESPACE, Recipe(stopwords=("b", "", "Ab", "é", "running", "𐐨")), Recipe(stemmer=None)]
CHARACTERS = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code <= 0xDFFF]

# A character takes the place of the @: alone, and in words, numbers, Hebrew, Katakana, Thai, emoji, flags and suffixes.
CONTEXTS = "@ @@ a@b 1@2 _@_ א@א ア@ア ก@ก 中@ ❤@ ❤\u200d@ ❤@\U000e007f #@ @\u20e3 🇺@ it@s it'@ a@@ing ba@e"
SUFFIXES = """s ss sses ies eed ed ing at bl iz y yy e l ll ational tional enci anci izer bli abli alli entli eli ousli
ization ation ator alism iveness fulness ousness aliti iviti biliti logi icate ative alize iciti ical ful ness al ance
ence er ic able ible ant ement ment ent sion tion ion ou ism ate iti ous ive ize 's ’S ＇s"""


def scanner():
    return java_class("org.apache.lucene.analysis.standard.StandardTokenizerImpl")


@cache
def lucene_classes():
    return list(map(scanner().zzCMap, range(sys.maxunicode + 1)))


@cache
def members():
    """The characters of each of Lucene's classes."""
    by_class = defaultdict(list)
    for character in CHARACTERS:
        by_class[lucene_classes()[ord(character)]].append(character)
    return list(by_class.values())


def check_automaton():
    """Our automaton accepts the same strings as Lucene's scanner, of any length. Returns the pairs of states."""
    run_sizes = np.diff(TABLES["class_starts"], append=sys.maxunicode + 1)
    class_pairs = set(zip(np.repeat(TABLES["classes"], run_sizes).tolist(), lucene_classes(), strict=True))
    transitions, rows, actions = scanner().ZZ_TRANS, scanner().ZZ_ROWMAP, scanner().ZZ_ACTION
    start, dead_end, skip = 0, -1, 1  # two of the scanner's states, and its highest action that gives no token
    pairs = [(1, start)]
    for ours, theirs in pairs:  # which grows
        assert (ours in TABLES["accepting"]) == (theirs != dead_end and actions[theirs] > skip)
        for our_class, their_class in class_pairs:
            following = dead_end if theirs == dead_end else transitions[rows[theirs] + their_class]
            if (pair := (TABLES["transitions"][ours][our_class], following)) not in pairs:
                pairs.append(pair)
    return len(pairs)


def check_texts(recipe, texts):
    """As queries and as documents, the texts give Lucene's terms. Returns the number of terms."""
    texts, term_count = iter(texts), 0
    while batch := list(islice(texts, 20_000)):
        expected = analyze(java_analyzer(recipe), batch)
        for text, ours, theirs in zip(batch, analyze(recipe, batch), expected, strict=True):
            assert ours == theirs, f"{recipe} on {text!a}: {ours!a}, but Lucene gives {theirs!a}"
        counts = TermCounter(recipe).count(batch)
        assert counts.terms.tolist() == list(dict.fromkeys(chain(*expected)))
        assert counts.lengths.tolist() == list(map(len, expected))
        assert counts.sizes.tolist() == [len(set(terms)) for terms in expected]
        postings = zip(counts.terms.take(counts.places).tolist(), counts.counts.tolist(), strict=True)
        assert list(postings) == [posting for terms in expected for posting in Counter(terms).items()]
        term_count += int(counts.lengths.sum())
    return term_count


def in_context(context, characters):
    """Texts of 64 characters each, every one in a copy of the context."""
    for start in range(0, len(characters), 64):
        yield " ".join(context.replace("@", character) for character in characters[start : start + 64])


def class_sequences(longest):
    """Every sequence of classes, up to a length."""
    alphabet = [characters[0] for characters in members()]
    return ("".join(each) for size in range(longest + 1) for each in product(alphabet, repeat=size))


def random_texts(seed, count):
    """Each mixes a few classes, so that rare sequences arise. Runs reach the limit of 255 units from both sides."""
    rng = random.Random(seed)
    for _ in range(count):
        classes = rng.sample([*members(), " ", "sS", "'’＇", "𐐀𐐨İȺΣ", "\t\xa0\u2028\u3000\0"], rng.randint(1, 6))
        runs = [1] * 20 + [2, 3] + rng.choice([[], [], [rng.randint(120, 130), rng.randint(245, 260), 600]])
        yield "".join(rng.choice(rng.choice(classes)) * rng.choice(runs) for _ in range(rng.choice([4, 12, 40, 300])))


def random_words(seed, count):
    """Short stems, with up to three of the suffixes that the stemmer knows."""
    rng, suffixes = random.Random(seed), SUFFIXES.split()
    for _ in range(count):
        stem = rng.choices("aeiouyyybcllsstwxzYé𐐨1", k=rng.randint(0, 6))
        yield "".join(stem + rng.choices(suffixes, k=rng.randint(0, 3)))


def main():
    print("Lucene", java_class("org.apache.lucene.util.Version").LATEST.toString())
    print(f"The automaton is Lucene's, in all {check_automaton()} pairs of states.")

    def report(name, recipe, texts):
        print(f"{name}, {tuple(recipe[:3])}: {check_texts(recipe, texts):,} equal terms", flush=True)

    for context in CONTEXTS.split():
        report(f"Every code point in {context!a}", ENGLISH, in_context(context, CHARACTERS))
    for recipe in (BARE, WHITESPACE):
        report("Every code point in 'a@b @'", recipe, in_context("a@b @", CHARACTERS))
    report("Every sequence of up to 4 classes", BARE, class_sequences(4))
    report("2,000,000 random words", ENGLISH, random_words(0, 2_000_000))
    for seed, recipe in enumerate(RECIPES):
        report("100,000 random texts", recipe, random_texts(seed, 100_000))
    for path, recipe in product(sys.argv[1:], RECIPES):
        with Path(path).open("rb") as lines:
            report(path, recipe, (json.loads(line)["contents"] for line in lines))


if __name__ == "__main__":
    main()
