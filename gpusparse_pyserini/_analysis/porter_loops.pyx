"""Porter's stemmer, as Lucene has it. The steps are numbered as in Porter's "An algorithm for suffix stripping".

Unlike the paper, Lucene leaves words of two letters alone, and has the rules BLI -> BLE and LOGI -> LOG. It counts
UTF-16 units as letters, and whatever is not a vowel of English as a consonant.
"""

from libc.stdint cimport uint16_t
from libc.string cimport strlen

ctypedef struct Word:
    uint16_t* units
    int size


cdef int porter_stem(uint16_t* units, int size) noexcept nogil:
    """Stem a word in lower case in place, and return its new size, which is no larger."""
    cdef Word word = Word(units, size)
    if size > 2:
        _step_1(&word)
        _step_2(&word)
        _step_3(&word)
        _step_4(&word)
        _step_5(&word)
    return word.size


cdef inline void _step_1(Word* word) noexcept nogil:
    """Plurals, -ed and -ing, and a final y."""
    if _ends(word, "sses") or _ends(word, "ies"):
        word.size -= 2
    elif _ends(word, "s") and not _ends(word, "ss"):
        word.size -= 1

    cdef int stem = word.size - (2 if _ends(word, "ed") else 3 if _ends(word, "ing") else 0)
    if not _replace(word, "eed", "ee") and stem < word.size and _has_vowel(word, stem):
        word.size = stem
        if _ends(word, "at") or _ends(word, "bl") or _ends(word, "iz"):
            _append(word, "e")
        elif _ends_in_double_consonant(word):
            word.size -= not (_ends(word, "l") or _ends(word, "s") or _ends(word, "z"))
        elif _measure(word, stem) == 1 and _ends_in_short_syllable(word, stem):
            _append(word, "e")

    if _ends(word, "y") and _has_vowel(word, word.size - 1):
        word.units[word.size - 1] = c"i"


cdef inline bint _step_2(Word* word) noexcept nogil:
    return (
        _replace(word, "ational", "ate") or _replace(word, "tional", "tion") or _replace(word, "enci", "ence")
        or _replace(word, "anci", "ance") or _replace(word, "izer", "ize") or _replace(word, "bli", "ble")
        or _replace(word, "alli", "al") or _replace(word, "entli", "ent") or _replace(word, "eli", "e")
        or _replace(word, "ousli", "ous") or _replace(word, "ization", "ize") or _replace(word, "ation", "ate")
        or _replace(word, "ator", "ate") or _replace(word, "alism", "al") or _replace(word, "iveness", "ive")
        or _replace(word, "fulness", "ful") or _replace(word, "ousness", "ous") or _replace(word, "aliti", "al")
        or _replace(word, "iviti", "ive") or _replace(word, "biliti", "ble") or _replace(word, "logi", "log")
    )


cdef inline bint _step_3(Word* word) noexcept nogil:
    return (
        _replace(word, "icate", "ic") or _replace(word, "ative", "") or _replace(word, "alize", "al")
        or _replace(word, "iciti", "ic") or _replace(word, "ical", "ic") or _replace(word, "ful", "")
        or _replace(word, "ness", "")
    )


cdef inline bint _step_4(Word* word) noexcept nogil:
    return (
        _drop(word, "al") or _drop(word, "ance") or _drop(word, "ence") or _drop(word, "er") or _drop(word, "ic")
        or _drop(word, "able") or _drop(word, "ible") or _drop(word, "ant") or _drop(word, "ement")
        or _drop(word, "ment") or _drop(word, "ent") or _drop(word, "ou") or _drop(word, "ism") or _drop(word, "ate")
        or _drop(word, "iti") or _drop(word, "ous") or _drop(word, "ive") or _drop(word, "ize")
        or (_ends(word, "sion") or _ends(word, "tion")) and _drop(word, "ion")
    )


cdef inline void _step_5(Word* word) noexcept nogil:
    """A final e, and a double l."""
    cdef int stem = word.size - 1
    if _ends(word, "e") and _measure(word, stem) > (1 if _ends_in_short_syllable(word, stem) else 0):
        word.size = stem
    if _ends(word, "ll") and _measure(word, word.size) > 1:
        word.size -= 1


cdef inline bint _replace(Word* word, const char* suffix, const char* by) noexcept nogil:
    """Whether the word has the suffix. It is replaced only if the rest has a measure above 0."""
    if not _ends(word, suffix):
        return False
    if _measure(word, word.size - strlen(suffix)) > 0:
        word.size -= strlen(suffix)
        _append(word, by)
    return True


cdef inline bint _drop(Word* word, const char* suffix) noexcept nogil:
    """Whether the word has the suffix. It is dropped only if the rest has a measure above 1."""
    if not _ends(word, suffix):
        return False
    if _measure(word, word.size - strlen(suffix)) > 1:
        word.size -= strlen(suffix)
    return True


cdef inline bint _ends(const Word* word, const char* suffix) noexcept nogil:
    cdef int back, size = strlen(suffix)
    if size > word.size:
        return False
    for back in range(1, size + 1):
        if word.units[word.size - back] != suffix[size - back]:
            return False
    return True


cdef inline void _append(Word* word, const char* suffix) noexcept nogil:
    cdef size_t at
    for at in range(strlen(suffix)):
        word.units[word.size] = suffix[at]
        word.size += 1


cdef inline bint _is_vowel(uint16_t letter, bint follows_consonant) noexcept nogil:
    return letter in (c"a", c"e", c"i", c"o", c"u") or letter == c"y" and follows_consonant


cdef bint _is_vowel_at(const Word* word, int at) noexcept nogil:
    return _is_vowel(word.units[at], at > 0 and word.units[at] == c"y" and not _is_vowel_at(word, at - 1))


cdef int _measure(const Word* word, int size) noexcept nogil:
    """How often a consonant follows a vowel in the first `size` letters."""
    cdef int at, measure = 0
    cdef bint is_vowel, was_vowel = False
    for at in range(size):
        is_vowel = _is_vowel(word.units[at], at > 0 and not was_vowel)
        measure += was_vowel and not is_vowel
        was_vowel = is_vowel
    return measure


cdef bint _has_vowel(const Word* word, int size) noexcept nogil:
    cdef int at
    for at in range(size):
        if _is_vowel(word.units[at], at > 0):
            return True
    return False


cdef bint _ends_in_double_consonant(const Word* word) noexcept nogil:
    cdef int last = word.size - 1
    return last > 0 and word.units[last] == word.units[last - 1] and not _is_vowel_at(word, last)


cdef bint _ends_in_short_syllable(const Word* word, int size) noexcept nogil:
    """Whether the first `size` letters end in a consonant, a vowel, and a consonant other than w, x or y."""
    return (
        size > 2
        and not _is_vowel_at(word, size - 3)
        and _is_vowel_at(word, size - 2)
        and not _is_vowel_at(word, size - 1)
        and word.units[size - 1] not in (c"w", c"x", c"y")
    )
