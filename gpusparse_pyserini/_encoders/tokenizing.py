"""The code that tokenises a corpus in a child process. It imports only the standard library, to start quickly."""

import pickle
from array import array
from functools import cache

_TEXTS_PER_CALL = 4096  # the tokenizer's objects take far more memory than the array of ids

_unpickled = cache(pickle.loads)


def tokenize(pickled_tokenizer: bytes, texts: list[str]) -> tuple[array, array, int]:
    """All the token ids end to end, each text's number of tokens, and the number of texts that were truncated."""
    tokenizer, token_ids, lengths, cut_count = _unpickled(pickled_tokenizer), array("i"), array("q"), 0
    for start in range(0, len(texts), _TEXTS_PER_CALL):
        for encoding in tokenizer.encode_batch_fast(texts[start : start + _TEXTS_PER_CALL]):
            token_ids.fromlist(encoding.ids)
            lengths.append(len(encoding))
            cut_count += bool(encoding.overflowing)
    return token_ids, lengths, cut_count
