"""What a public package offers, and what it says of the parts of Pyserini that it lacks."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

_PACKAGE = "gpusparse_pyserini"
_LACKED_MODULES = {
    "": """2cr collection encode encoded_corpus_info encoded_query_info fusion multithreading output_writer
        prebuilt_index_info query_iterator server tokenize_json_collection trectools util""",
    ".eval": """convert_msmarco_run_to_trec_run convert_trec_run_to_dpr_retrieval_run evaluate_dpr_retrieval
        evaluate_kilt_retrieval evaluate_qa_overlap_retrieval msmarco_doc_eval msmarco_passage_eval""",
    ".index": "faiss merge_faiss_indexes nmslib",
    ".search": "faiss hybrid nmslib",
    ".search.lucene": "reranker",
}


def lazy_exports(
    package: str, homes: Mapping[str, str], lacked: str = ""
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, from the names that each of our private modules supplies.

    A name is imported on first use, so that a command can take over Ctrl-C before any slow import. `lacked` has the
    names that only Pyserini offers at this path.
    """
    home_of = {name: home for home, names in homes.items() for name in names.split()}
    namespace = vars(sys.modules[package])

    def get(name: str) -> Any:
        if name in lacked.split():
            raise _lacking(f"{package}.{name}")
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return namespace.setdefault(name, getattr(importlib.import_module(f"{_PACKAGE}.{home_of[name]}"), name))

    return get, lambda: sorted({*namespace, *home_of}), sorted(home_of)


class LackedModules:
    """An import hook. It comes last in `sys.meta_path`, and only explains why one of Pyserini's modules is missing."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        parent, _, module = name.rpartition(".")
        if parent.startswith(_PACKAGE) and module in _LACKED_MODULES.get(parent.removeprefix(_PACKAGE), "").split():
            raise _lacking(name)


def _lacking(name: str) -> ImportError:
    theirs = name.removeprefix("gpusparse_")
    return ImportError(f"There is no {name}. Keep Pyserini's {theirs} for this; the two packages work side by side.")
