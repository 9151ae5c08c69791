"""Our server beside Pyserini's, on the CPU: BM25 on NFCorpus at k = 10, with each hit's text.

    python -m eval.serving.peers --data DATA --work-dir DIR --output FILE

It needs Pyserini 2.3, and a JDK 21 as JAVA_HOME. DATA holds nfcorpus/{docs.jsonl.gz,topics.tsv}. The 323 queries
repeat, so Pyserini runs both with its cache of searches and without. Ours has no such cache.
"""

import json
import shutil
import sys
from pathlib import Path
from urllib.parse import urlencode

from eval.common.setup import Results, arguments_without_topics
from eval.common.timing import run_python
from eval.serving.load import answers, get, post, serving
from eval.serving.rates import BATCH_CLIENTS, SINGLE_CLIENTS, measure
from gpusparse_pyserini import convert_index, read_topics

K = 10


def main() -> None:
    parser = arguments_without_topics(__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=5, help="of each round")
    args = parser.parse_args()
    results, work = Results(args.output), args.work_dir.absolute()
    lucene, index, corpus, config = work / "lucene", work / "nfcorpus", work / "corpus", work / "config.yaml"
    corpus.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(args.data / "nfcorpus/docs.jsonl.gz", corpus / "docs.jsonl.gz")
    indexing = ["--collection", "JsonCollection", "--input", corpus, "--index", lucene, "--threads", 1, "--storeRaw"]
    run_python("-m", "pyserini.index.lucene", *indexing)
    convert_index(lucene, index, store=True)
    config.write_text(json.dumps({"indexes": {index.name: str(lucene)}}))

    queries = list(read_topics(args.data / "nfcorpus/topics.tsv").values())
    gets = [get(f"/v1/{index.name}/search?{urlencode({'query': query, 'hits': K})}") for query in queries]
    pyserini, hits = ["pyserini.server.rest", "--config", config, "--no-prebuilt-indexes"], []
    for system, command in {
        "ours": ["gpusparse_pyserini.serve", "--index", index, "--device", "cpu"],
        "Pyserini, with no cache of searches": [*pyserini, "--search-cache-size", 0],
        "Pyserini, from its cache": pyserini,
    }.items():
        with serving(*command) as server:
            found = [hit for answer in answers(server, gets) for hit in answer["candidates"]]
            hits.append([hit | {"score": round(hit["score"], 6)} for hit in found])
            for clients in (1, SINGLE_CLIENTS):
                results.add(system=system, case="GET search", **measure(server, gets, clients, 1, args.seconds))
            if system == "ours":
                batch = [post("/retrieve", {"queries": queries, "topk": K, "return_scores": True})]
                figures = measure(server, batch, BATCH_CLIENTS, len(queries), args.seconds)
                results.add(system=system, case=f"POST /retrieve, {len(queries)} queries", **figures)
    if hits[0] != hits[1]:
        sys.exit("Our answers are not Pyserini's.")


if __name__ == "__main__":
    main()
