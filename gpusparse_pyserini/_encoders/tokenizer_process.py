"""The child process of tokenizing.py. It answers each pickled tokenizer and list of texts with their tokens."""

import pickle
import sys
from array import array
from contextlib import suppress
from functools import cache

_TEXTS_AT_A_TIME = 4096  # whose tokens take far more memory until they are in the array

if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        load_tokenizer = cache(pickle.loads)
        while True:
            pickled, texts = pickle.load(sys.stdin.buffer)
            tokenizer, token_ids, lengths, cut_count = load_tokenizer(pickled), array("i"), array("q"), 0
            for start in range(0, len(texts), _TEXTS_AT_A_TIME):
                for encoding in tokenizer.encode_batch_fast(texts[start : start + _TEXTS_AT_A_TIME]):
                    token_ids.fromlist(encoding.ids)
                    lengths.append(len(encoding))
                    cut_count += bool(encoding.overflowing)
            pickle.dump((token_ids, lengths, cut_count), sys.stdout.buffer)
            sys.stdout.buffer.flush()
