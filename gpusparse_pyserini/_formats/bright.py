"""The documents that three of BRIGHT's collections exclude for each query."""

from .._util.errors import GpuSparseError, brief_reason
from .._util.optional import import_optional

_SPLITS = {"bright-aops": "aops", "bright-leetcode": "leetcode", "bright-theoremqa-questions": "theoremqa_questions"}


def excluded_documents(index_name: str) -> dict[str, list[str]]:
    """Docids to drop, by qid. Empty unless the index's name or path holds one of the three names, as in Pyserini."""
    name = next((name for name in _SPLITS if name in index_name), None)
    if name is None:
        return {}
    datasets = import_optional("datasets", f"Leaving out the excluded documents of {name}")
    try:
        examples = datasets.load_dataset("xlangai/BRIGHT", "examples")[_SPLITS[name]]
        return dict(zip(examples["id"], examples["excluded_ids"], strict=True))
    except Exception as error:  # datasets, the hub and its HTTP client each have their own
        raise GpuSparseError(
            f"Cannot load the excluded documents of {name} from xlangai/BRIGHT: {brief_reason(error)}. "
            "Check the network."
        ) from error
