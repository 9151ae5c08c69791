"""The examples in the docs work as shown. support/examples.py says how to mark one that cannot run here."""

import os
from pathlib import Path

import pytest

import gpusparse_pyserini
from gpusparse_pyserini import LuceneImpactSearcher, LuceneSearcher, evaluate, read_qrels, read_topics
from support.ciff import write_ciff
from support.commands import ROOT
from support.examples import read_examples
from support.indexes import TOY
from support.lucene import build_lucene_index, build_text_index
from support.sources import write_jsonl

PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("bm25", "index-format", "indexing", "python", "texts", "updating")),
    pytest.param("docs/experiments.md", marks=pytest.mark.pyserini),
]
TEXTS = [
    {"id": "d1", "title": "Solar power", "contents": "Panels turn sunlight into power."},
    {"id": "d2", "title": "Wind power", "contents": "Turbines turn the wind into power."},
    {"id": "d3", "title": "Tides", "contents": "A tidal turbine turns under water."},
]

# Files that examples take for granted. Each is made just before the first example that names it.
GIVEN_FILES = {
    "lucene-index": lambda path: build_lucene_index(path, TOY),
    "text-index": lambda path: build_text_index(path, TEXTS),
    "topics.tsv": lambda path: path.write_text("1\tx z\n"),
    "my-texts.jsonl": lambda path: write_jsonl(path, TEXTS),
    "new-texts.jsonl": lambda path: write_jsonl(path, TEXTS[:1]),
    "export.ciff.gz": lambda path: write_ciff(path, TOY),
}


def run_page(page):
    """Returns the modules for want of which examples were left out."""
    examples, names, missing = read_examples(page), {"__name__": "__main__"}, set()
    assert examples, f"{page} has no examples"
    for example in examples:
        missing.update(example.missing_modules())
        if not example.missing_modules():
            for name, make in GIVEN_FILES.items():
                if name in example.code and not Path(name).exists():
                    make(Path(name).resolve())
            example.run(names)
    return missing


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(gpusparse_pyserini.__file__).resolve().parents[1]), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.slow
def test_the_examples_work(page):
    if missing := run_page(ROOT / page):
        pytest.skip(f"some examples need {', '.join(sorted(missing))}; the others passed")


@pytest.mark.slow
@pytest.mark.pyserini
def test_the_recipes_for_significance_and_fusion_on_nfcorpus(shared_data):
    folder = shared_data / "nfcorpus"
    splade = LuceneImpactSearcher(folder / "index.lucene9").retrieve(read_topics(folder / "topics.splade-v3.tsv.gz"))
    names = {"searcher": LuceneSearcher(folder / "index.bm25"), "topics": read_topics(folder / "topics.tsv")}
    names |= {"run": splade, "qrels": read_qrels(folder / "qrels.txt"), "evaluate": evaluate}
    for example in read_examples(ROOT / "docs/experiments.md"):
        if example.note.startswith(("needs ir_measures", "needs ranx")):
            pytest.importorskip(example.note.split()[1])
            example.run(names)
    assert names["p_value"] < 0.001
    assert names["report"].to_dict()["splade"]["comparisons"]["bm25"]["ndcg@10"] < 0.001
    assert names["fused_ndcg"]["nDCG@10"] == pytest.approx(0.3633, abs=5e-5)


@pytest.mark.parametrize(
    ("language", "code"),
    [("python", "assert 1 == 2"), ("pycon", ">>> 1 + 1\n3"), ("bash", "false\ntrue"), ("console", "$ echo 2\n3")],
)
def test_a_wrong_example_fails(tmp_path, language, code):
    (tmp_path / "page.md").write_text(f"```text\nnot an example\n```\n\n```{language}\n{code}\n```\n")
    [example] = read_examples(tmp_path / "page.md")
    with pytest.raises(AssertionError):
        example.run({})
