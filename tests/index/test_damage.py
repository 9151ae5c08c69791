"""A damaged index is an error, and never a read out of bounds."""

import json
import random
import shutil
from contextlib import suppress

import numpy as np
import pytest
import xxhash

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, LuceneSearcher, convert_index, update_index
from gpusparse_pyserini._index.folder import MANIFEST_NAME
from gpusparse_pyserini._index.manifest import checksum
from gpusparse_pyserini._index.segments.file import ARRAYS
from support.commands import ROOT
from support.indexes import TOY, rewrite_array
from support.sources import content_of, mutations, read_collection
from support.texts import random_corpus
from support.updates import add_segment

VERSION_1 = ROOT / "tests/data/index-v1"
MAY_HOLD_ANYTHING = {"block_smallest_norms", "term_text", "total_freqs", "docid_text", "norms", "token_counts"}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Its second segment deletes documents of the first, and has lists of several blocks."""
    folder, records = tmp_path_factory.mktemp("sound"), random_corpus(0, 900)
    convert_index(records[:300], folder, bm25=True, store=True)
    add_segment(folder, add=records[290:])
    return folder


def test_a_checksum_is_the_hash_of_the_hashes_of_all_blocks():
    hashes = b"".join(map(xxhash.xxh3_64_digest, [b"01234", b"56789", b"ab"]))
    assert checksum(np.frombuffer(b"0123456789ab", "<i4"), block_bytes=5) == xxhash.xxh3_64_hexdigest(hashes)


def test_any_change_to_a_segments_file_is_caught(tmp_path):
    index = shutil.copytree(ROOT / "tests/data/index-v4", tmp_path / "index")
    for path in list(index.glob("segment-*")):
        sound = path.read_bytes()
        flipped = [sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :] for at in range(len(sound))]
        for content in [*flipped, b"", sound[:-1], sound + bytes(8), None]:
            path.unlink()
            if content is not None:
                path.write_bytes(content)
            with pytest.raises(GpuSparseError, match="is damaged: .* convert it again"):
                LuceneSearcher(index, device="cpu")
        path.write_bytes(sound)


@pytest.mark.parametrize("name", ["docid_starts", "tie_order", "postings", "stored"])
def test_an_update_reads_a_damaged_segment_safely_and_a_merge_refuses_it(tmp_path, sound, name):
    """A small update does not read the whole index, so it need not notice."""
    index = shutil.copytree(sound, tmp_path / "index")
    entry = json.loads((index / MANIFEST_NAME).read_bytes())["segments"][0]
    _, _, offset, size = entry["arrays"][name]
    with (index / f"segment-{entry['checksum']}.bin").open("r+b") as file:
        file.seek(offset)
        file.write(random.Random(0).randbytes(size))
    add_segment(index, add=random_corpus(0, 20))
    for use in (LuceneSearcher, lambda folder: update_index(folder, merge=True)):
        with pytest.raises(GpuSparseError, match=f"{entry['checksum']}.bin does not match its checksum"):
            use(index)


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays_that_would_be_read_out_of_bounds_are_refused_whatever_their_checksums(tmp_path, sound, name):
    """What is not refused must be read without a crash, and only some arrays can change without being noticed."""
    rng, refused, index = np.random.default_rng(0), 0, tmp_path / "index"

    def changed(values):
        places = rng.integers(0, len(values), 2) if len(values) else []
        values[places] = values[places] ^ 1 << rng.integers(0, 8 * values.itemsize, len(places)).astype(values.dtype)
        return values

    for change in [lambda values: values[1:], lambda values: np.append(values, 1), np.flip, *[changed] * 8]:
        shutil.rmtree(index, ignore_errors=True)
        rewrite_array(shutil.copytree(sound, index), name, change)
        try:
            searcher = LuceneSearcher(index, device="cpu")
            for similarity in (searcher.set_qld, searcher.set_bm25, searcher.set_rm3):
                similarity()
                searcher.search("solar wind balk", 900)
            content_of(index)
        except (GpuSparseError, AssertionError) as error:
            refused += "is damaged" in str(error)
    is_checked = name.startswith(("block_", "list_", "row_")) and name not in MAY_HOLD_ANYTHING
    assert refused >= (11 if is_checked else name in MAY_HOLD_ANYTHING)


def test_row_lengths_that_add_up_but_belong_to_other_documents_are_refused(toy_index):
    rewrite_array(toy_index, "row_lengths", np.flip)
    with pytest.raises(GpuSparseError, match="its arrays do not fit together"):
        GpuImpactSearcher(toy_index, device="cpu")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(version=5, segments="new"), "has index format 5, and this release reads up to 4. Upgrade"),
        (lambda m: m.update(format="other"), "unknown format"),
        (lambda m: m.update(segments=[]), "do not fit together"),
        (lambda m: m["traits"].update(has_lengths=True), "do not fit together"),
        (lambda m: m["traits"].update(has_store=True), "do not fit together"),
        (lambda m: m["segments"][0].update(checksum="../../secret"), "is not valid"),
        (lambda m: m["segments"][0].update(doc_count=3), "do not fit together"),
        (lambda m: m["segments"][0].update(posting_count=6), "do not fit together"),
        (lambda m: m["segments"][0].update(largest_weight=7), "do not fit together"),
        (lambda m: m["segments"][0].update(fields=[]), "do not fit together"),
        (lambda m: m["segments"][0]["fields"][0].update(term_count=2), "do not fit together"),
        (lambda m: m["segments"][0]["arrays"].pop("norms"), "no valid entry for norms"),
        (lambda m: m["segments"][0]["arrays"].update(norms=["O", 0, 0, 0]), "is not valid"),
        (lambda m: m["segments"][0]["arrays"].update(norms=["u1", 9, 1 << 20, 9]), "no valid entry for norms"),
        (lambda m: m["segments"][0]["arrays"].update(term_text=["u1", 1 << 50, 0, 9]), "no valid entry for term_text"),
    ],
)
def test_a_wrong_manifest_is_explained(toy_index, change, message):
    content = json.loads((toy_index / MANIFEST_NAME).read_bytes())
    change(content)
    del content["checksum"]
    content["checksum"] = xxhash.xxh3_64_hexdigest(json.dumps(content, sort_keys=True).encode())
    (toy_index / MANIFEST_NAME).write_text(json.dumps(content))
    with pytest.raises(GpuSparseError, match=message):
        GpuImpactSearcher(toy_index, device="cpu")


def test_an_edited_manifest_is_damaged_and_one_that_is_only_laid_out_anew_is_not(tmp_path):
    convert_index({"é": {"x": 0.5}}, tmp_path, scale=1e16 / 2**30)
    content = json.loads((tmp_path / MANIFEST_NAME).read_bytes())
    (tmp_path / MANIFEST_NAME).write_text(json.dumps(content, sort_keys=True))
    assert GpuImpactSearcher(tmp_path, device="cpu").num_docs == 1
    content["method"]["language"] = "de"
    (tmp_path / MANIFEST_NAME).write_text(json.dumps(content))
    with pytest.raises(GpuSparseError, match="is damaged: gpusparse.json does not match its checksum"):
        GpuImpactSearcher(tmp_path, device="cpu")


def test_a_folder_that_is_nearly_an_index_is_explained(toy_index, tmp_path_factory):
    for use in (GpuImpactSearcher, lambda path: convert_index(path, tmp_path_factory.mktemp("output"))):
        with pytest.raises(GpuSparseError, match=f"is not an index, but {VERSION_1} is"):
            use(VERSION_1.parent)
        (toy_index / MANIFEST_NAME).unlink(missing_ok=True)
        with pytest.raises(GpuSparseError, match="is damaged: gpusparse.json is missing"):
            use(toy_index)


def test_a_mangled_manifest_is_refused_or_changes_nothing(toy_index):
    sound, opened = (toy_index / MANIFEST_NAME).read_bytes(), 0
    too_deep = sound.replace(b"{", b'{"x": ' + b"[" * 100_000, 1)
    for content in [*mutations(sound, 300, b'{}[]",: 0189e-\xff'), b"", sound[:-9], too_deep]:
        (toy_index / MANIFEST_NAME).write_bytes(content)
        with suppress(GpuSparseError):
            assert read_collection(toy_index) == TOY
            opened += 1
    assert 0 < opened < 150


def test_no_writer_removes_the_segment_that_a_damaged_manifest_misnames(toy_index):
    [segment], manifest = toy_index.glob("segment-*"), toy_index / MANIFEST_NAME
    manifest.write_text(manifest.read_text().replace(segment.stem[-16:], "0" * 16))
    for write in (lambda: update_index(toy_index, merge=True), lambda: convert_index(toy_index, toy_index)):
        with pytest.raises(GpuSparseError, match="does not match its checksum"):
            write()
    assert segment.exists()
