"""Index some English texts and search them with BM25. This needs no extra: no torch, no Pyserini and no Java."""

import tempfile

from gpusparse_pyserini import LuceneSearcher, convert_index

TEXTS = {"solar": "Solar panels turn light into power.", "tides": "Turbines draw power from the tides."}

with tempfile.TemporaryDirectory() as folder:
    convert_index(TEXTS, folder, bm25=True, store=True)
    for hit in LuceneSearcher(folder).search("tidal turbine"):
        print(hit.docid, hit.score, hit.contents)
