"""Indexes and corpora that Pyserini knows by name. It downloads them into its own cache."""

import difflib
import os
import sys
import tarfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout

from .._util.errors import GpuSparseError, InputError
from .bridge import has_pyserini, import_pyserini


def could_be_a_name(text: str) -> bool:
    """Whether to look in Pyserini's catalogues. A missing path is better reported as one."""
    return bool(text) and not os.path.lexists(text) and os.sep not in text and has_pyserini()


def fetch_index(name: str) -> str:
    catalogue = import_pyserini("prebuilt_index_info")
    if name not in catalogue.IMPACT_INDEX_INFO and name not in catalogue.TF_INDEX_INFO:
        raise unknown_name(name, "a folder", "prebuilt impact indexes", catalogue.IMPACT_INDEX_INFO)
    with downloading(name):
        return import_pyserini("util").download_prebuilt_index(name, verbose=False)


def fetch_corpus(name: str) -> str:
    names = import_pyserini("encoded_corpus_info").CORPUS_INFO
    if name not in names:
        raise unknown_name(name, "a folder", "encoded corpora", names)
    with downloading(name):
        return import_pyserini("util").download_encoded_corpus(name)


def print_indexes() -> None:
    for name, entry in import_pyserini("prebuilt_index_info").IMPACT_INDEX_INFO.items():
        print(f"{name}\t{entry['description']}")


def unknown_name(name: str, path_kind: str, catalogue: str, names: Collection[str]) -> InputError:
    close = difflib.get_close_matches(str(name), names, 3)
    advice = f"The closest names are {', '.join(close)}." if close else "Check the spelling."
    return InputError(f"{name} does not exist as {path_kind}, and is not among Pyserini's {catalogue}. {advice}")


@contextmanager
def downloading(name: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # standard output may be the run
            yield
    except (AssertionError, EOFError, OSError, ValueError, tarfile.TarError) as error:  # it asserts checksums
        raise GpuSparseError(
            f"Pyserini could not download {name}: {str(error).rstrip('.')}. Check the network and the free space."
        ) from error
