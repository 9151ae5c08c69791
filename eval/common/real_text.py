"""Write the real passages: about 500,000 entries and paragraphs of three Debian packages, as a JsonCollection.

    apt-get download dict-gcide dict-wn linux-doc-6.1 && for deb in *.deb; do dpkg -x $deb unpacked; done
    python -m eval.common.real_text unpacked > passages.jsonl

They have the words, lengths and clusters that the synthetic collections lack. There are no judgments.
"""

import argparse
import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path

from gpusparse_pyserini._formats.topics.reader import stream_topics


def passages(root: Path) -> Iterator[str]:
    manuals = sorted(root.glob("usr/share/doc/linux-doc-*/Documentation/**/*.rst.gz"))
    separators = {root / "usr/share/dictd/gcide.dict.dz": r"\n\s*\n", root / "usr/share/dictd/wn.dict.dz": r"\n(?=\S)"}
    for path, separator in (separators | dict.fromkeys(manuals, r"\n\s*\n(?=\S)")).items():
        for passage in re.split(separator, gzip.decompress(path.read_bytes()).decode(errors="replace")):
            if words := passage.split():
                yield " ".join(words)


def query_texts(unicoil_topics: Path) -> list[str]:
    """The texts of uniCOIL's encoded topics, which repeat each of a query's word pieces in their order."""
    pieces = (dict.fromkeys(topic.query.split()) for topic in stream_topics(unicoil_topics))
    return [" ".join(piece for piece in each if piece != "[SEP]").replace(" ##", "") for each in pieces]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("unpacked", type=Path, help="the folder that the packages were unpacked into")
    for number, text in enumerate(passages(parser.parse_args().unpacked)):
        print(json.dumps({"id": str(number), "contents": text}))
