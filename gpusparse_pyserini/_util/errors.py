"""Errors whose message tells the user what to do. Commands print them without a traceback."""


class GpuSparseError(Exception):
    """A problem that the caller can fix: bad input, a damaged index, or something missing."""


class InputError(GpuSparseError, ValueError):
    """An argument or a file holds something that cannot be used."""


def brief_reason(error: Exception) -> str:
    """Another library's message, cut to fit within one sentence of ours."""
    return str(error).strip().partition("\n")[0].rstrip(".")


def closed_searcher() -> GpuSparseError:
    return GpuSparseError("This searcher is closed. Make a new one.")
