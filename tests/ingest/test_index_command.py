"""The index command, against Anserini's indexer with the same flags."""

import gzip
import json
import random
import tarfile

import pytest

from gpusparse_pyserini import GpuSparseError, LuceneImpactSearcher, LuceneSearcher, update_index
from gpusparse_pyserini._index.opening import open_index
from support.anserini import assert_same_index
from support.commands import call, spawn
from support.indexes import random_collection
from support.lucene import AsGiven, index_with_anserini, pyserini_searcher, run_pyserini_search
from support.reference import triples
from support.sources import as_objects, snapshot, write_jsonl
from support.texts import random_documents, random_text, random_texts

ODD = [
    {"id": 7, "contents": "the of", "title": "", "anchor": 1.5e10},
    {"id": "blank", "contents": " \x01", "title": "left out"},
    {"contents": None, "id": "null", "title": None, "anchor": ["no", "text"], "entity": "kept"},
    {"id": "list", "contents": ["left", "out"]},
    {"id": "7", "contents": "Generously\x1b dying", "meta": {"year": [1, {}], "score": 0.0001}},
]
DOCUMENTS = random_documents(0, 60) + ODD
VECTORS = as_objects(random_collection(1, 40, weights=range(1, 9)))
VECTORS += [{"id": "odd", "vector": {"two words": 2.9, "Running": "3", "less": -1, "none": 0.5}, "title": "solar"}]
VECTORS += [{"id": "empty", "vector": {"t0": 0}}, {"id": "wide", "vector": {"\u3000": 1}}]
BEIR = [{"_id": each["id"], "title": each.get("title", ""), "text": each["contents"]} for each in DOCUMENTS]
TREC = """<DOC>
<DOCNO> FT-{0} </DOCNO>
<PROFILE>not indexed</PROFILE>
<HL>{1}</HL>
<DATE>920514
</DATE>
  <TEXT>
<P>
  {2} &amp; &hyph; <F P=102>{1}</F>

</P>
</TEXT>
</DOC>
"""
ODD_TREC = b"""<DOC id="by-attribute" type="story">\r
<TITLE>Caf\xe9 <B>solar</B></TITLE>\r
<DD> 1989 </DD> <AN>never closed</AN>\r
</DOC>\r
<DOC>
<DOCNO>
split
</DOCNO> after
<TEXT>one line</TEXT>
</DOC>
<DOC>
<DOCNO>empty</DOCNO>
<text>lowercase</text>
</DOC>
"""


@pytest.fixture
def collections(tmp_path, monkeypatch):
    """Each collection is one file in a folder, since Anserini reads several in any order."""
    monkeypatch.chdir(tmp_path)
    rng = random.Random(0)
    write_jsonl(tmp_path / "Json/docs.jsonl", DOCUMENTS)
    write_jsonl(tmp_path / "JsonVector/docs", VECTORS)
    write_jsonl(tmp_path / "BeirFlat/corpus.jsonl", BEIR)
    write_jsonl(tmp_path / "BeirMultifield/corpus.jsonl", BEIR)
    (tmp_path / "Trec").mkdir()
    trec = "".join(TREC.format(n, random_text(rng, 3), random_text(rng, 20)) for n in range(20))
    (tmp_path / "Trec/ft1").write_bytes(trec.encode() + ODD_TREC)
    (tmp_path / "stop.txt").write_text("solar\nwind\n")
    (tmp_path / "topics.tsv").write_text(
        "".join(f"{n}\t{text}\n" for n, text in enumerate(random_texts(2, 9))), "utf-8"
    )
    return tmp_path


def index_both_ways(folder, flags):
    """`flags` start with the collection, whose folder has its name."""
    name, *others = flags.split()
    others = [folder / word if word.endswith(".txt") else word for word in others]
    others = ["-collection", f"{name}Collection", *map(str, others)]
    call("index", "-input", folder / name, "-index", folder / "ours", *others)
    return folder / "ours", index_with_anserini(folder / name, folder / "lucene", *others)


@pytest.mark.pyserini
@pytest.mark.parametrize(
    "flags",
    [
        "Json",
        "Json -storePositions -storeDocvectors -storeRaw -generator DefaultLuceneDocumentGenerator -memoryBuffer 64",
        "Json -fields title anchor entity unknown -storeContents",
        "Json -stemmer none -keepStopwords",
        "Json -stemmer K -stopwords stop.txt",
        "Json -pretokenized -stemmer krovetz -fields title",
        "Json -language de -pretokenized -keepStopwords",
        "Json -impact -pretokenized -fields title",
        "Json -uniqueDocid -fields title -storeRaw",
        "Json -uniqueDocid -optimize -fields title -storeRaw",
        "JsonVector -impact -pretokenized",
        "JsonVector -impact -pretokenized -storeRaw -storeContents -uniqueDocid",
        "JsonVector -pretokenized -fields title -storeContents",
        "JsonVector -impact",
        "BeirFlat -storeRaw -storeContents -fields title",
        "BeirMultifield -fields title -storeRaw -storeContents",
        "BeirMultifield",
        "Trec -storeRaw -storeContents",
    ],
)
def test_the_index_is_anserinis(collections, flags):
    assert_same_index(*index_both_ways(collections, flags))


@pytest.mark.pyserini
@pytest.mark.parametrize("repeats", [10, 11])
def test_replaced_documents_count_until_lucene_would_merge_them_away(tmp_path, repeats):
    documents = [{"id": str(n % (50 - repeats)), "contents": f"solar w{n}"} for n in range(50)]
    write_jsonl(tmp_path / "Json/docs.json", [*documents, {"id": "0", "contents": ""}])
    assert_same_index(*index_both_ways(tmp_path, "Json -uniqueDocid"))


@pytest.mark.pyserini
@pytest.mark.parametrize(
    ("flags", "search_flags"),
    [
        ("BeirMultifield -fields title", "--fields contents=1.0 title=0.5"),
        ("Trec -storeDocvectors", "--rm3"),
        ("Json -stopwords stop.txt -stemmer none", "--stopwords stop.txt"),
    ],
)
def test_the_run_is_pyserinis(collections, flags, search_flags):
    ours, lucene = index_both_ways(collections, flags)
    search = ["--topics", collections / "topics.tsv"]
    search += [collections / word if word.endswith(".txt") else word for word in search_flags.split()]
    run_pyserini_search("--index", lucene, "--output", "theirs.run", *search)
    call("search", "--index", ours, "--output", "ours.run", *search)
    assert (collections / "ours.run").read_bytes() == (collections / "theirs.run").read_bytes() != b""


@pytest.mark.pyserini
def test_impact_search_drops_a_term_of_every_document_as_pyserini_does(tmp_path):
    write_jsonl(tmp_path / "Json/docs.json", [{"id": "a", "contents": "x y y"}, {"id": "b", "contents": "x"}])
    ours, lucene = index_both_ways(tmp_path, "Json -impact -pretokenized")
    hits = LuceneImpactSearcher(ours, AsGiven(), device="cpu").search({"x": 1, "y": 2})
    assert triples(hits) == triples(pyserini_searcher(lucene).search({"x": 1, "y": 2}))
    assert len(hits) == 1


def _compressed(data):
    """Unix's `compress`, for so few bytes that each can be a code of 9 bits."""
    return b"\x1f\x9d\x90" + sum(byte << 9 * n for n, byte in enumerate(data)).to_bytes(
        -(-9 * len(data) // 8), "little"
    )


@pytest.mark.pyserini
@pytest.mark.parametrize("name", ["Json", "BeirFlat", "Trec"])
def test_the_files_are_those_that_anserini_reads(tmp_path, name, caplog):
    def content(docid):
        record = {"id": docid, "_id": docid, "contents": "solar", "title": "", "text": "solar"}
        return (TREC.format(docid, "solar", "") if name == "Trec" else json.dumps([record], indent=1)).encode()

    source = tmp_path / name
    for path in ["a.json", "b.txt", "README.jsonl", ".hidden/c.jsonl", "cr/d.jsonl"]:
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        (source / path).write_bytes(content(path))
    (source / "e.gz").write_bytes(gzip.compress(content("gzip")))
    if name == "Trec":
        (source / "f.0z").write_bytes(_compressed(content("compress")))
    (source / "queries.jsonl").write_text('{"_id": "q1", "text": "solar"}\n')
    (source / "qrels.tsv").write_text("q1\ta\t1\n")
    (source / "empty.json").touch()
    (source / "loop").symlink_to(source)
    ours, lucene = index_both_ways(tmp_path, name)
    docids = [sorted(hit.docid for hit in LuceneSearcher(each).search("solar")) for each in (ours, lucene)]
    assert docids[0] == docids[1]
    assert len(docids[0]) >= 5
    assert "qrels.tsv, queries.jsonl" in caplog.text


def test_an_archive_of_the_collection_and_the_index_itself_are_not_read(collections):
    with tarfile.open("BeirFlat/corpus.tar.gz", "w:gz") as archive:
        archive.add("BeirFlat/corpus.jsonl")
    counts = []
    for source in ("BeirFlat/corpus.jsonl", "BeirFlat", "BeirFlat"):
        call(
            "index", "-collection", "BeirFlatCollection", "-input", source, "-index", "BeirFlat/index", "-pretokenized"
        )
        counts.append(open_index(collections / "BeirFlat/index").num_docs)
    assert len(set(counts)) == 1


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("Json", "docs.jsonl, line 63: `contents` is no string. As in Anserini, it is read as 'null'"),
        ("Json", "documents with no text are left out"),
        ("Json -fields titel", "No document has a term in the field `titel`"),
        ("Json -keepStopwords", "-keepStopwords has no effect beside -pretokenized"),
        ("JsonVector -impact", "docs, line 41: as in Anserini, a weight such as 2.9 loses its fraction"),
        ("JsonVector", "docs, line 41: as in Anserini, a weight such as 2.9 loses its fraction"),
        ("Trec", "ft1, line 262: as in Anserini, bytes that are not UTF-8"),
    ],
)
def test_what_anserini_changes_in_silence_gets_a_warning(collections, caplog, flags, warning):
    name, *others = flags.split()
    call("index", "-collection", f"{name}Collection", "-input", name, "-index", "ours", "-pretokenized", *others)
    assert warning in caplog.text


GOOD = '{"id": "a", "contents": "solar", "vector": {"solar": 1}}\n'


@pytest.mark.parametrize(
    ("flags", "files", "message"),
    [
        ("Json", {"a.json": GOOD + '{"id": "b"}'}, "a.json, line 2: the document has no `contents`"),
        ("Json", {"a.json": GOOD + '{"id": "b", "cont'}, "a.json, line 2: not valid JSON"),
        ("Json", {"part1.json": GOOD, "part2.json": "<html>"}, "part2.json, line 1"),
        ("Json", {"a.json": '{"_id": "a", "text": "solar"}'}, "a.json, line 1: the document has no `id`"),
        ("Json", {"a.json": '{"id": "a\\n", "contents": "solar"}'}, "a.json, line 1: the id .* cannot stand in a run"),
        ("Json", {"a.json": '{"id": "a", "contents": ""}'}, "has no document with a term"),
        ("Json", {"a.tsv": "a\tsolar"}, "must end in .json"),
        ("BeirFlat", {"a": '{"_id": "a", "text": "solar"}'}, "line 1: the document has no `title`"),
        ("JsonVector", {"a": '{"id": "a", "vector": [0.5]}'}, "line 1: the vector is not tokens"),
        ("JsonVector -impact", {"a": '{"id": "a", "vector": [0.5]}'}, "line 1: the vector is not tokens"),
        ("JsonVector", {"a": '{"id": "a", "vector": {"x": 1e9}}'}, "line 1: the weights are too large"),
        ("Trec", {"a": "<DOC>\n<DOCNO>a</DOCNO>\n<DOC>\n"}, "line 1: this <DOC> is never closed"),
        ("Trec", {"a": "<DOC>\n<TEXT>a</TEXT>\n</DOC>\n"}, "line 1: the document has no <DOCNO>"),
        ("Trec", {"a": "<DOCNO>a</DOCNO>\n</DOC>\n"}, "line 1: no <DOC> is open"),
        ("Html", {}, "-collection HtmlCollection is not supported.* with Pyserini"),
        ("Json -generator TweetGenerator", {}, "-generator TweetGenerator is not supported.* with Pyserini"),
        ("Json -whitelist ids", {}, "-whitelist is not supported"),
        ("Json --bm25.accurate", {}, "-bm25.accurate is not supported"),
        ("Json -analyzeWithHuggingFaceTokenizer bert", {}, "-analyzeWithHuggingFaceTokenizer is not supported"),
        ("Json -shard.count 2 -shard.current 0", {}, "-shard.count is not supported"),
        ("Json -append", {}, "-append is not supported.* append=True"),
    ],
)
def test_what_would_give_another_index_is_refused(tmp_path, flags, files, message):
    name, *others = flags.split()
    (tmp_path / "docs").mkdir()
    for file, text in files.items():
        (tmp_path / "docs" / file).write_text(text)
    others += ["-input", tmp_path / "docs", "-index", tmp_path / "index", "-pretokenized"]
    with pytest.raises(GpuSparseError, match=message):
        call("index", "-collection", f"{name}Collection", *others)
    assert not (tmp_path / "index").exists()


def test_only_an_index_of_ours_is_replaced(collections):
    flags = ["--collection", "JsonCollection", "--input", "Json", "--pretokenized", "--index"]
    call("index", *flags, "ours")
    call("index", *flags, "ours")
    update_index("ours", delete=["7"])
    (collections / "lucene").mkdir()
    (collections / "lucene/segments_1").touch()
    before = snapshot(collections)
    for folder, message in {"lucene": "is a Lucene index", "Json": "holds docs.jsonl", "ours": "--overwrite"}.items():
        with pytest.raises(GpuSparseError, match=message):
            call("index", *flags, folder)
    assert snapshot(collections) == before
    call("index", *flags, "ours", "--overwrite")
    assert LuceneSearcher("ours").doc("7").raw() is None


def test_the_command_runs_at_pyserinis_path(collections):
    flags = ["--collection", "JsonVectorCollection", "-input", "JsonVector", "--index", "ours", "-impact"]
    done = spawn("index.lucene", *flags, "--pretokenized", "-threads", 9)
    assert (done.returncode, "Wrote" in done.stderr) == (0, True)
