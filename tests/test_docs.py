"""The docs agree with the code. support/examples.py says how to mark an example that cannot run here."""

import ast
import os
import re
import runpy
from pathlib import Path
from urllib.parse import unquote

import pytest

import gpusparse_pyserini
from gpusparse_pyserini import LuceneImpactSearcher, LuceneSearcher, evaluate, read_qrels, read_topics
from support.ciff import write_ciff
from support.commands import ROOT
from support.examples import read_examples
from support.indexes import TOY
from support.lucene import build_lucene_index, build_text_index
from support.sources import write_jsonl

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES_WITH_EXAMPLES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.pyserini] if page.name == "evaluation.md" else [])
    for page in MANUAL
    if read_examples(page) and page.name not in ("serving.md", "guide.md")  # which the server's tests run
]
SOURCE_FOLDERS = ["conversion", "docs", "eval", "examples", "gpusparse_pyserini", "kernels", "tests"]
MARKDOWN_FILES = sorted(
    [*ROOT.glob("*.md"), *(page for name in SOURCE_FOLDERS for page in ROOT.glob(f"{name}/**/*.md"))]
)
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
    "export.ciff.gz": lambda path: write_ciff(path, TOY),
}


def run_page(page):
    """Returns the modules for want of which examples were left out."""
    examples, names, missing = read_examples(page), {"__name__": "__main__"}, set()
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


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES)
@pytest.mark.slow
def test_the_examples_work(page):
    if missing := run_page(page):
        pytest.skip(f"some examples need {', '.join(sorted(missing))}; the others passed")


@pytest.mark.slow
@pytest.mark.pyserini
def test_the_recipes_for_significance_and_fusion_on_nfcorpus(shared_data):
    folder = shared_data / "nfcorpus"
    splade = LuceneImpactSearcher(folder / "index.lucene9").retrieve(read_topics(folder / "topics.splade-v3.tsv.gz"))
    names = {"searcher": LuceneSearcher(folder / "index.bm25"), "topics": read_topics(folder / "topics.tsv")}
    names |= {"run": splade, "qrels": read_qrels(folder / "qrels.txt"), "evaluate": evaluate}
    for example in read_examples(ROOT / "docs/evaluation.md"):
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


@pytest.mark.slow
def test_the_reference_is_up_to_date():
    for module in ("langchain_core", "llama_index.core", "pyterrier"):
        pytest.importorskip(module)
    script = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["reference"](), "Run `python docs/make_reference.py`."


def test_the_quoted_errors_are_in_the_source():
    quoted = re.findall(r"^\| `(.+?)` \|", (ROOT / "docs/errors.md").read_text("utf-8"), re.MULTILINE)
    strings = "\n".join(text for path in ROOT.glob("gpusparse_pyserini/**/*.py") for text in strings_in(path))
    assert quoted
    assert [message for message in quoted if message not in strings] == []


def strings_in(path):
    """The strings of a Python file, with … in place of each field of an f-string."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


@pytest.mark.parametrize("page", MARKDOWN_FILES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_resolve(page):
    assert broken_links(page) == []


def test_broken_links_are_found(tmp_path):
    good, bad = ["#a-b_c", "#a-b_c-1", "page.md#a-b_c", "https://example.org"], ["#a", "#code", "gone.md", "page.md#a"]
    links = " ".join(f"[two\nlines]({target})" for target in good + bad)
    (tmp_path / "page.md").write_text(f"# A `b_c`\n\n## A b_c!\n\n```text\n# code\n```\n\n`x[0](y)` {links}\n")
    assert broken_links(tmp_path / "page.md") == bad


def broken_links(page):
    def resolves(target):
        name, _, anchor = unquote(target).partition("#")
        path = page.parent / (name or page.name)
        return path.exists() and (not anchor or anchor in anchors_of(path))

    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", without_code_blocks(page)))
    return [target for target in targets if "://" not in target and not resolves(target)]


def anchors_of(page):
    """The anchors that GitHub gives a page's headings. It numbers the repeats of a heading from 1."""
    headings = re.findall(r"^#+ (.+)", without_code_blocks(page), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*names, *(f"{name}-{number}" for name in names for number in range(1, names.count(name)))}


def without_code_blocks(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
