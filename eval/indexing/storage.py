"""The size of some Lucene indexes beside that of their conversions, and the time to fetch a stored passage.

    python -m eval.indexing.storage LUCENE [LUCENE ...] --corpus PASSAGES --output FILE

A fetch is `searcher.doc(...).contents()` for a random document of the corpus, converted with --bm25 --store.
"""

import argparse
import random
import tempfile
from pathlib import Path

from eval.common.setup import Results
from eval.common.timing import repeated, summary
from gpusparse_pyserini import LuceneSearcher, convert_index
from gpusparse_pyserini._index.opening import open_index

FETCHES, TURNS = 20_000, 9


def main(args: argparse.Namespace) -> None:
    results = Results(args.output)
    with tempfile.TemporaryDirectory() as scratch:
        for lucene in args.indexes:
            convert_index(lucene, scratch)
            theirs, ours = size_of(lucene), size_of(Path(scratch))
            results.add(index=lucene.name, lucene_bytes=theirs, our_bytes=ours, ratio=round(ours / theirs, 2))
        convert_index(args.corpus, scratch, bm25=True, store=True)
        time_fetches(Path(scratch), results)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def time_fetches(folder: Path, results: Results) -> None:
    index, searcher = open_index(folder), LuceneSearcher(folder, device="cpu")
    text_bytes = sum(len(text.encode()) for fields in index.all_stored_fields() for text in fields.values())
    results.add(measure="stored documents", text_bytes=text_bytes, stored_bytes=index.segments[0].stored_bytes)
    numbers = random.Random(0).choices(range(index.num_docs), k=FETCHES)
    for name, keys in {"by number": numbers, "by docid": [index.docids[number] for number in numbers]}.items():
        turns = repeated(lambda: [searcher.doc(key).contents() for key in keys], TURNS, TURNS)
        results.add(measure=f"a fetch {name}", us=summary([1e6 * each / FETCHES for each in turns]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("indexes", type=Path, nargs="*", metavar="LUCENE")
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    main(parser.parse_args())
