import numpy as np

def parse_lines(
    block: bytes, separator: int, width: int, qid_at: int, docid_at: int, rank_at: int, score_at: int
) -> tuple[list[tuple[str, int]], np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
