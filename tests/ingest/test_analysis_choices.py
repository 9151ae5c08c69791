"""An index remembers its stemmer and its stop words, for whatever is done with it later."""

import pytest

from gpusparse_pyserini import GpuSparseError, LuceneSearcher, convert_index, export_index, update_index
from gpusparse_pyserini._index.opening import open_index
from support.commands import call
from support.lucene import build_text_index
from support.sources import content_of, write_jsonl
from support.texts import random_corpus, random_texts

CORPUS = random_corpus(0, 60)
CHOICES = [{"stemmer": "none"}, {"keep_stopwords": True}, {"stemmer": "none", "stopwords": ["solar", "naïve"]}]


@pytest.mark.pyserini
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("--stemmer krovetz --keep-stopwords", "-stemmer krovetz -keepStopwords"),
        ("--stemmer none --stopwords {}", "-stemmer none -stopwords {}"),
        ("--pretokenized", "-pretokenized"),
    ],
)
def test_convert_and_update_analyse_as_anserini_and_verify_agrees(tmp_path, capsys, ours, theirs):
    (stop := tmp_path / "stop").write_text("solar\nbalks\n")
    (topics := tmp_path / "topics").write_text(
        "".join(f"{n}\t{q}\n" for n, q in enumerate(random_texts(1, 9))), "utf-8"
    )
    ours, theirs, index = (
        ours.format(stop).split(),
        ["-storeDocvectors", *theirs.format(stop).split()],
        tmp_path / "ours",
    )
    lucene = build_text_index(tmp_path / "lucene", CORPUS, *theirs)
    call("convert", "--corpus", write_jsonl(tmp_path / "all", CORPUS), "--bm25", "--output", index, *ours)
    convert_index(build_text_index(tmp_path / "half", CORPUS[:30], *theirs), tmp_path / "updated")
    call("update", "--index", tmp_path / "updated", "--add", write_jsonl(tmp_path / "rest", CORPUS[30:]), *ours)
    assert content_of(tmp_path / "updated") == content_of(index)
    assert open_index(tmp_path / "updated").method == open_index(index).method
    for flags in ([], ["--rocchio"]):
        assert call("verify", "--index", index, "--lucene", lucene, "--topics", topics, "--device", "cpu", *flags) == 0
        assert "9 of 9 queries are identical to Pyserini" in capsys.readouterr().out


@pytest.mark.parametrize("choice", CHOICES)
def test_updates_and_exports_keep_the_choice(tmp_path, choice):
    convert_index(CORPUS, tmp_path / "whole", bm25=True, **choice)
    convert_index(CORPUS[:30], tmp_path / "updated", bm25=True, **choice)
    update_index(tmp_path / "updated", add=CORPUS[30:])
    export_index(tmp_path / "updated", vectors=tmp_path / "vectors", ciff=tmp_path / "ciff")
    for name in ("vectors", "ciff"):
        convert_index(tmp_path / name, tmp_path / f"from-{name}")
    for name in ("updated", "from-vectors", "from-ciff"):
        assert content_of(tmp_path / name) == content_of(tmp_path / "whole")
        assert open_index(tmp_path / name).method == open_index(tmp_path / "whole").method
    convert_index(CORPUS, tmp_path / "default", bm25=True)
    with pytest.raises(GpuSparseError, match="is in the language en, and .*vectors is not"):
        update_index(tmp_path / "default", add=tmp_path / "vectors")
    with pytest.raises(GpuSparseError, match="is in the language en, with .* Leave out --language"):
        update_index(tmp_path / "whole", add=CORPUS, language="en")


def test_queries_and_info_follow_the_choice(tmp_path, capsys):
    convert_index([("a", "the walking"), ("b", "walk sun")], tmp_path, bm25=True, stemmer="none", stopwords={"sun"})
    found = {
        query: [hit.docid for hit in LuceneSearcher(tmp_path).search(query)] for query in ("the", "Walking", "sun")
    }
    assert found == {"the": ["a"], "Walking": ["a"], "sun": []}
    call("info", tmp_path)
    assert "en, with no stemmer, with its own stop words (1)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stemmer": "snowball"}, "must be one of 'porter', 'krovetz', 'none'"),
        ({"stemmer": "none", "language": "de"}, "are for English.* leave out --language"),
        ({"keep_stopwords": True, "pretokenized": True}, "are for English.* leave out --pretokenized"),
        ({"keep_stopwords": True, "stopwords": ["a"]}, "either --keep-stopwords or --stopwords"),
        ({"stopwords": [1]}, "a list of strings"),
        ({"stopwords": "no-such-file"}, "Cannot read no-such-file"),
        ({"stemmer": "none", "bm25": False}, "--stemmer is for BM25"),
    ],
)
def test_choices_that_do_not_fit_are_refused(tmp_path, options, message):
    with pytest.raises(GpuSparseError, match=message):
        convert_index(CORPUS, tmp_path / "index", **{"bm25": True} | options)
