"""Errors whose message tells the user what to do. Commands print them without a traceback."""


class GpuSparseError(Exception):
    """A problem that the caller can fix: bad input, a damaged index, or something missing."""


class InputError(GpuSparseError, ValueError):
    """An argument or a file holds something that cannot be used."""
