"""The main job in small: index some vectors with Anserini, convert the index, search it, and show the hits."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from gpusparse_pyserini import GpuImpactSearcher
from gpusparse_pyserini._java.jvm import find_anserini_jar, find_java_home

DOCUMENTS = {
    "espresso": {"coffee": 210, "pressure": 95, "brew": 120, "italy": 60},
    "cold-brew": {"coffee": 180, "brew": 170, "cold": 200, "steep": 80},
    "green-tea": {"tea": 220, "steep": 130, "leaf": 110, "brew": 40},
    "iced-tea": {"tea": 190, "cold": 160, "lemon": 70},
    "barometer": {"pressure": 230, "weather": 150, "italy": 20},
}
# As in Pyserini's pre-encoded topics, a token's weight is the number of times it is repeated.
TOPICS = "1\tcold cold cold coffee coffee brew\n2\ttea tea steep\n"


def index_with_anserini(folder: Path) -> None:
    (folder / "vectors").mkdir()
    lines = [json.dumps({"id": docid, "contents": "", "vector": vector}) for docid, vector in DOCUMENTS.items()]
    (folder / "vectors" / "docs.jsonl").write_text("\n".join(lines))
    # This is what `python -m pyserini.index.lucene` runs, but it works without a Java of the user's own.
    quietly = ["-Dslf4j.internal.verbosity=WARN", "--enable-native-access=ALL-UNNAMED"]
    java = [find_java_home() / "bin" / "java", *quietly, "-cp", find_anserini_jar()]
    flags = "-collection JsonVectorCollection -input vectors -index lucene-index -impact -pretokenized -quiet"
    command = [*java, "io.anserini.index.IndexCollection", *flags.split()]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def run(command: str, folder: Path) -> None:
    print(f"\n$ python -m {command}", flush=True)
    subprocess.run([sys.executable, "-m", *command.split()], cwd=folder, check=True)


def main(folder: Path) -> None:
    print(f"Indexing {len(DOCUMENTS)} documents with Anserini.", flush=True)
    index_with_anserini(folder)
    (folder / "topics.tsv").write_text(TOPICS)
    run("gpusparse_pyserini.convert --index lucene-index --output index", folder)
    run("gpusparse_pyserini.search --index index --topics topics.tsv --impact --hits 3 --output run.txt", folder)
    print((folder / "run.txt").read_text())

    print('From Python, for {"pressure": 2, "italy": 1}:', flush=True)
    with GpuImpactSearcher(folder / "index") as searcher:
        for hit in searcher.search({"pressure": 2, "italy": 1}):
            print(hit.docid, hit.score)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
