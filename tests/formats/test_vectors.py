"""Indexing a JsonVectorCollection."""

import gzip
import json
import logging
import os
import random
import shutil
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, convert_index
from gpusparse_pyserini._formats.json_objects import read_objects
from gpusparse_pyserini._formats.text import TextLimits, read_lines
from support.commands import call, spawn
from support.indexes import TOY, random_collection
from support.lucene import build_lucene_index
from support.sources import (
    NFCORPUS_RUN_SHA256,
    PACKINGS,
    as_jsonl,
    as_objects,
    convert_in_steps,
    converted,
    mutations,
    nfcorpus_run_sha256,
    read_collection,
)

OPAQUE_TOKENS = ["'", '"', "#", "##ing", "{", "}", "\\", '\\"', "[SEP]", "null", "NaN", "中", "😀", "é", "e\u0301"]
OPAQUE = [(f"文書{number}}}", {token: number + 1}) for number, token in enumerate(OPAQUE_TOKENS)]
LINES = as_jsonl(OPAQUE)


def write(tmp_path, content, name="docs.jsonl"):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.slow
def test_nfcorpus_gives_pyserinis_run(shared_data, tmp_path):
    call("convert", "--vectors", shared_data / "nfcorpus/vectors.splade-v3.jsonl.gz", "--output", tmp_path / "index")
    assert nfcorpus_run_sha256(shared_data, tmp_path / "index") == NFCORPUS_RUN_SHA256


@pytest.mark.parametrize("name", [f"collection{number}{suffix}" for number in "123" for suffix in ("", "_gz")])
def test_anserinis_sample_collections(shared_data, tmp_path, name):
    assert converted(shared_data / "formats/json-vector" / name, tmp_path) == [
        ("doc1", {"f1": 1, "f2": 2, "f3": 1, "f4": 4, "f5": 1}),
        ("doc2", {"f4": 3, "f5": 1, "f9": 2, "f22": 6, "f35": 8}),
    ]


@pytest.mark.pyserini
def test_the_index_is_the_one_that_anserini_builds(tmp_path):
    rng = random.Random(0)
    blanks = [chr(code) for code in range(0x3001) if chr(code).isspace() or code in (0, 1, 0x180E, 0x200B)]
    long_tokens = [letter * size + "X" for letter in "aé😀" for size in (126, 127, 128, 254, 255, 256, 600)]
    tokens = ["", "X", "x", "york", "new york", "x x", "a" * 254 + "😀X", *long_tokens, *OPAQUE_TOKENS]
    tokens += [*blanks, *(f"x{blank}york" for blank in blanks), *(f"\1{blank}" for blank in blanks)]
    collection = [(f"only {number}", {token: 2}) for number, token in enumerate(tokens)]
    collection += [(rng.randrange(200), {t: rng.randrange(4) for t in rng.sample(tokens, 8)}) for _ in range(200)]
    collection += [("empty", {}), ("zero", {"x": 0}), ("spelled", {"x": "3", "X": 2.0}), ("wide", {"x": 70_000})]

    anserinis = converted(build_lucene_index(tmp_path / "lucene", collection), tmp_path)
    assert converted(write(tmp_path, as_jsonl(collection)), tmp_path) == anserinis
    assert 200 < len(anserinis) < len(collection)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(LINES.strip(), id="no last newline"),
        pytest.param("\n" + LINES.replace("\n", " \t\r\n\r\n"), id="CRLF, spaces and blank lines"),
        pytest.param(LINES.encode("utf-8-sig"), id="BOM"),
        pytest.param(LINES.encode("utf-16"), id="UTF-16"),
        *(pytest.param(pack(LINES.encode()), id=name) for name, pack in PACKINGS.items()),
        pytest.param(LINES.replace("\n", ""), id="objects on one line"),
        pytest.param(json.dumps(as_objects(OPAQUE)), id="array on one line"),
        pytest.param(json.dumps(as_objects(OPAQUE), indent=2), id="indented array"),
        pytest.param("[\n" + ",\n".join(LINES.split("\n")[:-1]) + "\n]", id="array of lines"),
        pytest.param("\n".join(json.dumps(each, indent=1) for each in as_objects(OPAQUE)), id="indented objects"),
        pytest.param(LINES.replace('"contents": ""', '"more": [\n{"id": "x", "vector": {}}\n]'), id="nested objects"),
    ],
)
@pytest.mark.parametrize("given_as", ["file", "folder"])
def test_files_as_people_save_them(tmp_path, content, given_as):
    file = write(tmp_path, content, "vectors/any name")
    assert converted(file if given_as == "file" else file.parent, tmp_path) == OPAQUE


def test_a_folder_is_read_in_order_of_name_without_its_hidden_files(tmp_path):
    write(tmp_path, as_jsonl(TOY[3:]), "vectors/c.json")
    write(tmp_path, as_jsonl(TOY[:1]), "vectors/a.jsonl")
    (tmp_path / "vectors/b").symlink_to(write(tmp_path, as_jsonl(TOY[1:3]), "elsewhere/part").parent)
    write(tmp_path, "", "vectors/_SUCCESS")
    write(tmp_path, b"\0\5\x16\7", "vectors/._a.jsonl")
    write(tmp_path, as_jsonl(TOY), "vectors/.ipynb_checkpoints/a.jsonl")
    assert converted(tmp_path / "vectors", tmp_path) == TOY


def test_what_is_plainly_not_data_is_skipped_and_named(tmp_path, caplog):
    write(tmp_path, as_jsonl(TOY), "vectors/part-0")
    others = {"README.md": "[![badge](x)]", "_SUCCESS": "", "dataset_info.json": '{"rows": 4}', "logs/run.log": "done"}
    for name, content in others.items():
        write(tmp_path, content, f"vectors/{name}")
    assert converted(tmp_path / "vectors", tmp_path) == TOY
    assert f"are skipped (4): {', '.join(others)}." in caplog.text


@pytest.mark.parametrize(
    ("name", "content"), [("part-1", 'r": {"x": 1}}'), ("more.jsonl", "404 Not Found"), ("more.parquet", "PAR1\x15")]
)
def test_a_file_that_may_be_data_is_never_skipped(tmp_path, name, content):
    write(tmp_path, as_jsonl(TOY), "vectors/part-0")
    write(tmp_path, content, f"vectors/{name}")
    with pytest.raises(GpuSparseError, match=name):
        convert_index(tmp_path / "vectors", tmp_path / "index")


@settings(max_examples=40)
@given(seed=st.integers(0, 999), run=st.integers(1, 150), batch=st.integers(1, 600), terms=st.integers(1, 80))
def test_any_sizes_of_run_and_batch_give_the_same_index(tmp_path, seed, run, batch, terms):
    collection = random_collection(seed, 40, terms, weights=[1, 2, 65_535, 65_536, 2**31 - 1][: 1 + seed % 5])
    sizes = {"run_postings": run, "vector_bytes": batch}
    assert converted(write(tmp_path, as_jsonl(collection)), tmp_path, sizes) == [each for each in collection if each[1]]


@settings(max_examples=60)
@given(st.integers(0, 999), st.sampled_from([None, 0, 2]), st.sampled_from(["\n", " ", ",\n", ""]), st.integers(1, 400))
def test_any_layout_of_the_objects_reads_back_the_same(tmp_path, seed, indent, separator, block):
    collection = [each for each in random_collection(seed, 20) + OPAQUE if each[1]]
    text = separator.join(json.dumps(each, indent=indent) for each in as_objects(collection))
    path = write(tmp_path, f"[{text}]" if seed % 2 else text)
    assert converted(path, tmp_path) == collection
    objects = read_objects(path, read_lines(path), json.loads, "", TextLimits(json_characters=block))
    assert [each for _, each in objects] == as_objects(collection)


def test_tokens_are_told_apart_however_they_are_spelled_and_whatever_the_cache_holds(tmp_path):
    rng = random.Random(0)
    tokens = [*OPAQUE_TOKENS, ":", ",", '":1,"', *("x" * size + end for size in range(30) for end in "ab")]
    collection = [(str(doc), {token: rng.randint(1, 99) for token in rng.sample(tokens, 9)}) for doc in range(300)]
    lines = [json.dumps(each, ensure_ascii=rng.random() < 0.5) for each in as_objects(collection)]
    for bits in (0, 3, 18):
        sizes = {"vector_bytes": 500, "token_cache_bits": bits}
        assert converted(write(tmp_path, "\n".join(lines)), tmp_path, sizes) == collection


def test_the_last_weight_of_a_repeated_token_counts_as_in_anserini(tmp_path):
    line = r'{"id": "a", "vector": {"é": 1, "x y": 2, "z": 1e1 , "\u00e9": 3, "x y": 4}}'
    assert converted(write(tmp_path, line), tmp_path) == [("a", {"é": 3, "x": 4, "y": 4, "z": 10})]


def test_memory_does_not_grow_with_the_postings(tmp_path):
    vector = {f"t{term}": 1 for term in range(500)}

    def peak_bytes(size):
        source = write(tmp_path, as_jsonl((doc, vector) for doc in range(size)))
        tracemalloc.start()
        try:
            convert_in_steps(source, tmp_path / "index", {"run_postings": 20_000})
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    convert_index(write(tmp_path, as_jsonl(TOY)), tmp_path / "index")  # compiles
    assert peak_bytes(1500) - peak_bytes(500) < 500_000  # under a byte for each further posting


def test_a_scale_rounds_weights_and_says_what_was_lost(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    collection = [("a", {"x": 0.9, "y": 0.004}), ("b", {"x": 1.996, "z": 0.125, "w": 0}), ("c", {"x": 1e-9})]
    call("convert", "--vectors", write(tmp_path, as_jsonl(collection)), "--scale", 100, "--output", tmp_path / "index")
    assert read_collection(tmp_path / "index") == [("a", {"x": 90}), ("b", {"x": 200, "z": 12})]
    assert "round to 0 at this scale are left out: 2." in caplog.text
    assert f"Documents left out: 1. The first is 'c' ({tmp_path / 'docs.jsonl'}, line 3)" in caplog.text


@pytest.mark.parametrize("scale", [0, -1, float("nan"), float("inf"), "100"])
def test_a_scale_must_be_a_positive_number(tmp_path, scale):
    with pytest.raises(GpuSparseError, match="scale must be a number above 0"):
        convert_index(write(tmp_path, LINES), tmp_path / "index", scale=scale)


def test_split_and_cut_tokens_are_reported(tmp_path, caplog):
    collection = [("a", {"z": 1}), ("b", {"new york": 3, "york": 1}), ("c", {"a" * 255 + "X": 200, "X": 200})]
    assert converted(write(tmp_path, as_jsonl(collection)), tmp_path)[1:] == [
        ("b", {"new": 3, "york": 4}),
        ("c", {"a" * 255: 200, "X": 400}),
    ]
    assert f"Tokens changed: 2. The first is 'new york' ({tmp_path / 'docs.jsonl'}, line 2)" in caplog.text


def test_repeated_docids_are_kept_and_reported(tmp_path, caplog):
    assert converted(write(tmp_path, as_jsonl(TOY + TOY[:1])), tmp_path) == TOY + TOY[:1]
    assert "repeat another's docid, such as '9'" in caplog.text


def test_a_clean_collection_draws_no_warning(tmp_path, caplog):
    convert_index(write(tmp_path, LINES), tmp_path / "index")
    assert not caplog.records


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "a", "vector": {"y": 1, "x": 0.9}}', r"the token 'x' has the weight 0\.9\. .*--scale"),
        ('{"id": "a", "vector": {"x": -1}}', r"the token 'x' has the weight -1\. "),
        ('{"id": "a", "vector": {"x": NaN}}', "not tokens and their weights"),
        ('{"id": "a", "vector": {"x": Infinity}}', "not tokens and their weights"),
        ('{"id": "a", "vector": {"x": "nan"}}', "the token 'x' has the weight nan"),
        ('{"id": "a", "vector": {"x": 1e999}}', "out of range"),
        ('{"id": "a", "vector": {"x": 2147483648}}', r"'x' has the weight 2147483648\. .*below 2\*\*31"),
        ('{"id": "a", "vector": {"x x": 2000000000}}', r"'x' has the weight 4000000000\. .*below 2\*\*31"),
        ('{"id": "a", "vector": {"x": null}}', "got `null`"),
        ('{"id": "a", "vector": {"x": {"y": 1}}}', "got `object`"),
        ('{"id": "a", "vector": {"x": [1]}}', "got `array`"),
        ('{"id": "a", "vector": "x"}', "Expected `object`, got `str`"),
        ('{"id": "a", "vector": [0.1, 0.2]}', "Expected `object`, got `array`"),
        ('{"id": "a", "contents": "text"}', "missing required field `vector`"),
        ('{"_id": "a", "vector": {"x": 1}}', "missing required field `id`"),
        ('{"id": "a", "vector": {"x": 1}', "never closed"),
        ('{"id": "a", "vector": {"x', "not valid JSON .Unterminated string"),
        ("{'id': 'a', 'vector': {'x': 1}}", "not valid JSON .Expecting property name"),
        ("a\tx x y", "is not a JSON object"),
        pytest.param('{"id": "a", "more": ' + "[" * 100_000 + "}", "nested too deeply", id="deep nesting"),
    ],
)
def test_a_bad_document_is_refused_by_file_and_line_and_the_old_index_stays(tmp_path, toy_index, line, message):
    source = write(tmp_path, as_jsonl(TOY) + f"\n{line}\n" + as_jsonl(TOY))
    with pytest.raises(GpuSparseError, match=f"docs.jsonl, line 6: .*{message}"):
        convert_index(source, toy_index)
    assert read_collection(toy_index) == TOY
    assert sorted(tmp_path.iterdir()) == [source, toy_index]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"PAR1\x15\x04", "is a Parquet file", id="Parquet"),
        pytest.param("", "no document with a weight above 0", id="empty"),
        pytest.param('{"id": "a", "vector": {}}', "no document with a weight above 0", id="no terms"),
        pytest.param(json.dumps(as_objects(TOY))[:-1], "line 1: .* cut short", id="half an array"),
        pytest.param(gzip.compress(LINES.encode())[:-9], "compressed data is damaged or cut short", id="half a gzip"),
        pytest.param(b"\x1f\x8bnonsense" * 9, "compressed data is damaged or cut short", id="not gzip"),
        pytest.param('{"id": "é", "vector": {"x": 1}}'.encode("latin-1"), "line 1: this is not UTF-8", id="Latin-1"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    with pytest.raises(GpuSparseError, match=f"docs.jsonl.*{message}"):
        convert_index(write(tmp_path, content), tmp_path / "index")


def test_an_unclosed_object_does_not_swallow_a_huge_file(tmp_path):
    long_line = json.dumps("x" * (32 << 20)) + ",\n"
    with pytest.raises(GpuSparseError, match="line 1: what starts here is not closed within"):
        convert_index(
            write(tmp_path, '{"more": [\n' + long_line * 2 + '"this line is not reached'),
            tmp_path / "index",
        )


def test_paths_that_cannot_be_converted_or_searched(tmp_path):
    write(tmp_path, b"?\xd7l\x17", "lucene/_0.doc")
    source = write(tmp_path, LINES, "vectors/docs.jsonl")
    with pytest.raises(GpuSparseError, match="is not an index, and holds no JSON.*segments_N"):
        convert_index(tmp_path / "lucene", tmp_path / "index")
    with pytest.raises(GpuSparseError, match="does not exist"):
        convert_index(tmp_path / "missing", tmp_path / "index")
    with pytest.raises(GpuSparseError, match="inside the source"):
        convert_index(source.parent, source.parent / "index")
    with pytest.raises(GpuSparseError, match="only with a matrix"):
        convert_index(source, tmp_path / "index", docids=["a"])
    with pytest.raises(GpuSparseError, match="must first go through `python -m gpusparse_pyserini.convert`"):
        GpuImpactSearcher(source)


@pytest.mark.slow
def test_mutated_files_are_refused_or_read_as_python_reads_them(tmp_path):
    accepted = 0
    for content in mutations(as_jsonl(TOY).encode(), 400, b'{}[]",:\\.-e019x'):
        try:
            ours = converted(write(tmp_path, content), tmp_path)
        except GpuSparseError:
            continue
        accepted += 1
        text, documents = content.decode(), []
        while text := text.lstrip(" \n,[]"):
            document, end = json.JSONDecoder().raw_decode(text)
            documents.append((str(document["id"]), {t: w for t, w in document["vector"].items() if t and w}))
            text = text[end:]
        assert ours == [each for each in documents if each[1]]
    assert 20 < accepted < 380


@pytest.mark.slow
def test_the_command_reads_a_pipe_in_an_ascii_locale(tmp_path):
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = spawn("convert", "--vectors", "/dev/stdin", "--output", tmp_path / "index", env=ascii_locale, input=LINES)
    assert done.returncode == 0, done.stderr
    assert read_collection(tmp_path / "index") == OPAQUE


def test_a_file_name_that_is_not_utf8(tmp_path):
    assert converted(write(tmp_path, LINES, os.fsdecode(b"caf\xe9.jsonl")), tmp_path) == OPAQUE


@pytest.mark.slow
def test_the_command_fails_without_a_traceback(tmp_path):
    source = write(tmp_path, as_jsonl([("a", {"x": 0.9})]))
    done = spawn("convert", "--vectors", source, "--output", tmp_path / "index")
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: {source}, line 1: the token 'x' has the weight 0.9.")


def test_a_killed_conversion_leaves_no_index_and_the_next_one_clears_up(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    command = [sys.executable, "-m", "gpusparse_pyserini.convert", "--vectors", "pipe", "--output", "index"]
    with subprocess.Popen(command, cwd=tmp_path) as child, (tmp_path / "pipe").open("w"):  # opens once it reads
        child.kill()
    assert len(list(tmp_path.glob(".index.*"))) == 1
    assert not (tmp_path / "index").exists()
    convert_index(write(tmp_path, LINES), tmp_path / "index")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["docs.jsonl", "index", "pipe"]


def test_a_tar_archive_of_vectors(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/0.jsonl.gz").write_bytes(PACKINGS["gz"](as_jsonl(TOY).encode()))
    assert converted(shutil.make_archive(tmp_path / "all", "tar", tmp_path, "parts"), tmp_path) == TOY


def test_only_a_file_of_vectors_that_are_not_stored_may_repeat_an_id_as_in_anserini(tmp_path):
    twice = [("a", {"x": 1}), ("a", {"x": 2})]
    (file := tmp_path / "vectors").write_text(as_jsonl(twice))
    assert converted(file, tmp_path) == twice
    for source, options in [(file, {"store": True}), (twice, {})]:
        with pytest.raises(GpuSparseError, match="Two documents have the id 'a'"):
            converted(source, tmp_path, **options)
    assert converted(twice, tmp_path, repeated_ids="last") == twice[1:]
    with pytest.raises(GpuSparseError, match="Document 0: the id 'a ' cannot stand in a run"):
        converted([("a ", {"x": 1})], tmp_path)
