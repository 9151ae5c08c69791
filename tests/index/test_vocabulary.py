"""The numbers of terms and of odd tokens, against a plain dict."""

from hypothesis import example, given
from hypothesis import strategies as st

from gpusparse_pyserini._index.strings import StringTable
from gpusparse_pyserini._index.vocabulary import Vocabulary, split_at_whitespace

CHARACTERS = "ab \t\x01\xa0é▁潮\u1680\u2007\u2028\u3000😀"
TOKENS = st.builds(str.__mul__, st.text(CHARACTERS, max_size=3), st.sampled_from([1, 1, 1, 85, 128, 256]))


@given(st.lists(st.lists(TOKENS, max_size=12), max_size=5))
@example([[""], [], [" ", "\x01"], ["a \x01", "\x01", "a"]])
def test_terms_are_numbered_in_the_order_of_first_sight(batches):
    vocabulary, expected = Vocabulary(), {}
    for tokens in batches:
        for token, number in zip(tokens, vocabulary.numbers(iter(tokens)).tolist(), strict=True):
            terms = [expected.setdefault(term, len(expected)) for term in split_at_whitespace(token)]
            assert vocabulary.token(number) == token
            assert ([number] if number >= 0 else vocabulary.odd_tokens[number].terms) == terms
    assert vocabulary.terms.tolist() == list(expected)
    assert vocabulary.term_numbers(StringTable.of(expected)).tolist() == list(expected.values())
