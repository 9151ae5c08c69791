"""Writes gpusparse_pyserini/_analysis/tables.json, by asking Lucene about every code point.

    python conversion/derive_tables.py

It needs Pyserini. The file describes Lucene's StandardTokenizer as a finite automaton over classes of characters:

    class_starts, classes   The first code point of each run of one class, and that class
    transitions             For each state and class, the next state. State 0 is a dead end, and a token starts in 1
    accepting               The states in which a token may end
    upper, lower            The code points that Java's lowercasing changes, and what they become
    stopwords               Lucene's English stop words

Check a new file with tests/analysis/prove.py.
"""

import json
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from gpusparse_pyserini._analysis.queries import analyze
from gpusparse_pyserini._java.bridge import java_class

OUTPUT = Path(__file__).parents[1] / "gpusparse_pyserini/_analysis/tables.json"
# A pictograph, a skin tone, a joiner, a presentation selector, a soft hyphen, a tag, and the end of tags.
EMOJI_PARTS = "\u2764\U0001f3fb\u200d\ufe0f\xad\U000e0067\U000e007f"


def lucene(name: str):
    return java_class(f"org.apache.lucene.analysis.{name}")


def character_classes() -> list[int]:
    return list(map(lucene("standard.StandardTokenizerImpl").zzCMap, range(sys.maxunicode + 1)))


def strings_over(alphabet: Sequence[str], longest: int) -> list[str]:
    return ["".join(each) for size in range(longest + 1) for each in product(alphabet, repeat=size)]


def learn_automaton(alphabet: list[str]) -> tuple[list[list[int]], list[int]]:
    """Two strings are in the same state if the same endings make a whole token of them."""
    tokenizer = lucene("standard.StandardAnalyzer")()
    endings = [*strings_over(alphabet, 2), *strings_over(EMOJI_PARTS, 4)]  # the rules for emoji look further ahead
    states: dict[tuple[bool, ...], int] = {}
    examples: list[str] = []  # a shortest string in each state

    def state_of(text: str) -> int:
        texts = [text + ending for ending in endings]
        found = zip(texts, analyze(tokenizer, texts), strict=True)
        is_token = tuple(list(map(len, tokens)) == [len(whole)] for whole, tokens in found)
        if is_token not in states:
            states[is_token] = len(examples)
            examples.append(text)
        return states[is_token]

    assert (state_of(" "), state_of("")) == (0, 1)
    transitions = [[state_of(example + character) for character in alphabet] for example in examples]  # which grows
    return transitions, [state for is_token, state in states.items() if is_token[0]]


def main() -> None:
    classes = character_classes()
    starts = [code for code, own in enumerate(classes) if not code or own != classes[code - 1]]
    transitions, accepting = learn_automaton([chr(classes.index(own)) for own in range(max(classes) + 1)])

    # Characters of class 0 are in no token. Leaving them out makes the file the same for every version of Java.
    to_lower = java_class("java.lang.Character").toLowerCase
    lowered = {code: lower for code, own in enumerate(classes) if own and (lower := to_lower(code)) != code}
    tables = {
        "class_starts": starts,
        "classes": [classes[code] for code in starts],
        "transitions": transitions,
        "accepting": accepting,
        "upper": list(lowered),
        "lower": list(lowered.values()),
        "stopwords": sorted(lucene("en.EnglishAnalyzer").ENGLISH_STOP_WORDS_SET.toString()[1:-1].split(", ")),
    }
    rows = [f'"{name}":{json.dumps(table, separators=(",", ":"))}' for name, table in tables.items()]
    OUTPUT.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
