"""Write the table of Pyserini's names for topics and qrels. It needs Pyserini 1.6, which has the most of them."""

import json

from gpusparse_pyserini._formats.named_sets import TABLE_PATH, NamedSets
from gpusparse_pyserini._java.bridge import import_pyserini


def pyserinis_sets() -> NamedSets:
    names = import_pyserini("search._base")
    return NamedSets(
        {name: [each.path, each.readerClass.getName().split(".")[-1]] for name, each in names.topics_mapping.items()},
        {name: qrels.path for name, qrels in names.qrels_mapping.items()},
        import_pyserini("query_iterator_order_info").QUERY_IDS,
    )


def one_on_each_line(entries: dict[str, object]) -> str:
    lines = (f'"{name}":{json.dumps(entries[name], separators=(",", ":"))}' for name in sorted(entries))
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    parts = (f'"{kind}":{one_on_each_line(entries)}' for kind, entries in pyserinis_sets()._asdict().items())
    TABLE_PATH.write_text("{" + ",\n".join(parts) + "}\n")
