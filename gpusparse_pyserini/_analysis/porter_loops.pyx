"""Porter's stemmer, as Lucene has it. The steps are numbered as in Porter's "An algorithm for suffix stripping".

Unlike the paper, Lucene has the rules BLI -> BLE and LOGI -> LOG. Whatever is not a vowel of English is a consonant.
Lucene's letters are UTF-16 units, so a character of four bytes counts as two different consonants.
"""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcmp, strcpy, strlen

from .utf8 cimport last_size

ctypedef struct Word:
    char* letters
    int size

ctypedef struct Rule:
    uint64_t suffix, mask  # for a word's last eight bytes as a big-endian number
    int size  # of the suffix. A step ends with a rule of zeros, which matches any word
    char[8] replacement

cdef Rule[24] STEP_2, STEP_3, STEP_4

# Each rule is a suffix and its replacement. Only the first that matches is tried.
_fill(
    STEP_2,
    b"ational:ate tional:tion enci:ence anci:ance izer:ize bli:ble alli:al entli:ent eli:e ousli:ous ization:ize "
    b"ation:ate ator:ate alism:al iveness:ive fulness:ful ousness:ous aliti:al iviti:ive biliti:ble logi:log",
)
_fill(STEP_3, b"icate:ic ative: alize:al iciti:ic ical:ic ful: ness:")
_fill(STEP_4, b"al: ance: ence: er: ic: able: ible: ant: ement: ment: ent: ou: ism: ate: iti: ous: ive: ize:")


cdef _fill(Rule* rules, bytes text):
    for at, rule in enumerate(text.split()):
        suffix, replacement = rule.split(b":")
        rules[at].suffix, rules[at].mask = int.from_bytes(suffix, "big"), (1ULL << 8 * len(suffix)) - 1
        rules[at].size = len(suffix)
        strcpy(rules[at].replacement, replacement)


cdef int porter_stem(char* letters, int size) noexcept nogil:
    """Stem a word of lower-case UTF-8 in place, and return its new size, which is no larger."""
    cdef Word word = Word(letters, size)
    _step_1(&word)
    _apply(STEP_2, &word, 0)
    _apply(STEP_3, &word, 0)
    if _ends(&word, "sion") or _ends(&word, "tion"):  # the one rule of step 4 that looks before its suffix
        _replace(&word, 3, "", 1)
    else:
        _apply(STEP_4, &word, 1)
    _step_5(&word)
    return word.size


cdef inline void _step_1(Word* word) noexcept nogil:
    """Plurals, -ed and -ing, and a final y."""
    if _ends(word, "sses") or _ends(word, "ies"):
        word.size -= 2
    elif _ends(word, "s") and not _ends(word, "ss"):
        word.size -= 1

    cdef int stem = word.size - (2 if _ends(word, "ed") else 3 if _ends(word, "ing") else 0)
    if _ends(word, "eed"):
        _replace(word, 3, "ee", 0)
    elif stem < word.size and _has_vowel(word, stem):
        word.size = stem
        if _ends(word, "at") or _ends(word, "bl") or _ends(word, "iz"):
            _append(word, "e")
        elif _ends_in_double_consonant(word):
            if word.letters[stem - 1] not in (c"l", c"s", c"z"):
                word.size -= last_size(word.letters + stem)
        elif _measure(word, stem) == 1 and _ends_in_short_syllable(word, stem):
            _append(word, "e")

    if _ends(word, "y") and _has_vowel(word, word.size - 1):
        word.letters[word.size - 1] = c"i"


cdef inline void _step_5(Word* word) noexcept nogil:
    """A final e, and a double l."""
    cdef int stem = word.size - 1
    if _ends(word, "e") and _measure(word, stem) > (1 if _ends_in_short_syllable(word, stem) else 0):
        word.size = stem
    if _ends(word, "ll") and _measure(word, word.size) > 1:
        word.size -= 1


cdef void _apply(const Rule* rule, Word* word, int measure_above) noexcept nogil:
    cdef uint64_t ending = 0
    cdef int at
    for at in range(max(0, word.size - 8), word.size):
        ending = ending << 8 | <uint8_t>word.letters[at]
    while ending & rule.mask != rule.suffix:
        rule += 1
    if rule.size:
        _replace(word, rule.size, rule.replacement, measure_above)


cdef void _replace(Word* word, int suffix_size, const char* replacement, int measure_above) noexcept nogil:
    """Replace a suffix, if the rest of the word has a high enough measure."""
    if _measure(word, word.size - suffix_size) > measure_above:
        word.size -= suffix_size
        _append(word, replacement)


cdef inline bint _ends(const Word* word, const char* suffix) noexcept nogil:
    cdef int size = strlen(suffix)
    return size <= word.size and not memcmp(word.letters + word.size - size, suffix, size)


cdef inline void _append(Word* word, const char* suffix) noexcept nogil:
    cdef size_t at
    for at in range(strlen(suffix)):
        word.letters[word.size] = suffix[at]
        word.size += 1


cdef inline bint _is_vowel(char letter, bint follows_consonant) noexcept nogil:
    return letter in (c"a", c"e", c"i", c"o", c"u") or letter == c"y" and follows_consonant


cdef bint _is_vowel_at(const Word* word, int at) noexcept nogil:
    return _is_vowel(word.letters[at], at > 0 and word.letters[at] == c"y" and not _is_vowel_at(word, at - 1))


cdef int _measure(const Word* word, int size) noexcept nogil:
    """How often a consonant follows a vowel in the first `size` bytes."""
    cdef int at, measure = 0
    cdef bint is_vowel, was_vowel = False
    for at in range(size):
        is_vowel = _is_vowel(word.letters[at], at > 0 and not was_vowel)
        measure += was_vowel and not is_vowel
        was_vowel = is_vowel
    return measure


cdef bint _has_vowel(const Word* word, int size) noexcept nogil:
    cdef int at
    for at in range(size):
        if _is_vowel(word.letters[at], at > 0):
            return True
    return False


cdef bint _ends_in_double_consonant(const Word* word) noexcept nogil:
    cdef int size = last_size(word.letters + word.size), last = word.size - size
    return (
        size < 4
        and last >= size
        and not memcmp(word.letters + last - size, word.letters + last, size)
        and not _is_vowel_at(word, last)
    )


cdef bint _ends_in_short_syllable(const Word* word, int size) noexcept nogil:
    """Whether the first `size` bytes end in a consonant, a vowel, and a consonant other than w, x or y."""
    cdef int last = size - last_size(word.letters + size) if size else 0
    return (
        last >= 2
        and size - last < 4
        and not _is_vowel_at(word, last - 2)
        and _is_vowel_at(word, last - 1)
        and not _is_vowel_at(word, last)
        and word.letters[last] not in (c"w", c"x", c"y")
    )
