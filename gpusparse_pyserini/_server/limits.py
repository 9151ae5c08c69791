"""What the server refuses, and how it says so."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass

from .._util.errors import GpuSparseError, InputError

BODIES_HELD = 16  # all requests together may hold as many bytes as this many of the largest bodies
UNSENT_BYTES = 512 << 20  # of all answers together, past which no request is taken


class Refusal(Exception):
    """A request that gets this status, with the message as its `error`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def status_and_reason(error: Exception) -> tuple[int, str]:
    if isinstance(error, Refusal):
        return error.status, str(error)
    if isinstance(error, GpuSparseError):
        return 400 if isinstance(error, InputError) else 500, str(error)
    return 500, "The server failed, and its log says how."


@dataclass(frozen=True)
class Limits:
    max_body_bytes: int = 32 << 20
    max_queries: int = 10_000
    max_query_size: int = 1_000_000  # SPLADE++'s pre-encoded texts reach 370,000 characters
    max_k: int = 1000
    max_total_hits: int = 1_000_000
    max_filter_bytes: int = 1 << 20
    max_comparisons: int = 100
    max_waiting: int = 1024
    client_timeout: int = 30  # seconds

    def check_search(self, queries: Sequence[Sized], k: int) -> None:
        query_count, longest = len(queries), max(map(len, queries), default=0)
        if k > self.max_k:
            raise Refusal(400, f"{k:,} hits for a query is over the limit of {self.max_k:,} (--max-k). Ask for fewer.")
        if query_count > self.max_queries:
            raise Refusal(
                413, f"{query_count:,} queries is over the limit of {self.max_queries:,} (--max-queries). Send fewer."
            )
        if longest > self.max_query_size:
            raise Refusal(
                413,
                f"A query of {longest:,} characters or terms is over the limit of {self.max_query_size:,} "
                "(--max-query-size). Shorten it.",
            )
        if query_count * k > self.max_total_hits:
            raise Refusal(
                413,
                f"{query_count * k:,} hits in one answer is over the limit of {self.max_total_hits:,} "
                "(--max-total-hits). Send fewer queries.",
            )

    def check_body(self, size: int) -> None:
        if size > self.max_body_bytes:
            raise Refusal(
                413, f"The body is over the limit of {self.max_body_bytes:,} bytes (--max-body-bytes). Send less."
            )

    def check_filter_bytes(self, size: int) -> None:
        if size > self.max_filter_bytes:
            raise Refusal(
                413, f"`where` is over the limit of {self.max_filter_bytes:,} bytes (--max-filter-bytes). Shorten it."
            )

    def check_comparisons(self, count: int) -> None:
        if count > self.max_comparisons:
            raise Refusal(
                413,
                f"A filter of {count:,} comparisons is over the limit of {self.max_comparisons:,} (--max-comparisons). "
                "Use $in for the values of one field.",
            )
