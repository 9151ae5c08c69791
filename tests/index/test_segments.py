"""Whatever the adds, deletes, merges and reopenings, a searcher answers as one on a fresh conversion does."""

import copy
import json
import random

import numpy as np
import pytest

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, LuceneSearcher, convert_index, export_index, update_index
from gpusparse_pyserini._engines import choice
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini.index.lucene import LuceneIndexer, LuceneIndexReader
from gpusparse_pyserini.search.lucene import querybuilder
from support.commands import call
from support.devices import HAS_GPU
from support.engines import ENGINES, small_engine
from support.indexes import random_collection, random_queries
from support.sources import as_objects, content_of, read_collection, snapshot
from support.texts import QUERY_SIDE, random_documents, random_texts
from support.updates import NEVER_MERGING, add_segment, after_update, update_in_steps

POLICIES = [NEVER_MERGING, {"merge_ratio": 1, "small_segment_bytes": 0, "most_deleted": 0.4}, {}]
CASES = [
    pytest.param(engine, seed, marks=getattr(marked, "marks", ()))
    for engine, marked, count in zip(("cpu", "portable", "ptx"), ENGINES, (12, 1, 6), strict=True)
    for seed in range(count)
]


def pairs(hits):
    return [(hit.docid, hit.score) for hit in hits]


def searchable(folder):
    """The norm of a field in which a document has no term depends on its segment, and no score depends on it."""
    content = content_of(folder)
    return content["docids"], {name: field[:3] for name, field in content["fields"].items()}


def follow(tmp_path, monkeypatch, engine, seed, build, draw, answers, searcher_class):
    """`build(records, folder)` converts, `draw(seed, size)` makes records, and `answers(searcher, records)` asks."""
    rng, sizes = random.Random(seed), POLICIES[seed % 3] | {"pack_postings": 50, "merge_postings": 70}
    records, folder = after_update([], draw(seed, rng.choice([150, 0, 40]) if seed else 150)), tmp_path / "index"
    build(records, folder)

    def open_searcher():
        return searcher_class(folder, device="cpu")

    def expected():
        build(records, tmp_path / "fresh")
        assert searchable(folder) == searchable(tmp_path / "fresh")
        with monkeypatch.context() as patch:
            patch.setattr(choice, "_open", usual_open)
            return answers(searcher_class(tmp_path / "fresh", device="cpu"), records)

    usual_open = choice._open
    monkeypatch.setattr(choice, "_open", lambda get_segment, _: small_engine(get_segment(), engine))
    searcher, last = open_searcher(), None
    for _ in range(6 if engine == "cpu" or HAS_GPU else 2):
        for _ in range(rng.randint(1, 2)):
            add = draw(rng.randrange(999), rng.choice([0, 1, 1, 3, 25]))
            delete = [each["id"] for each in records if rng.random() < rng.choice([0.02, 0.2])]
            delete = [each["id"] for each in records] if seed and rng.random() < 0.06 else delete
            update_in_steps(folder, sizes, add, delete, merge=seed > 0 and rng.random() < 0.1)
            records = after_update(records, add, delete)
        earlier = copy.copy(searcher)
        searcher = open_searcher() if rng.random() < 0.2 else searcher
        searcher.refresh()
        now = records, expected()
        assert answers(searcher, records) == now[1]
        if last and (engine == "cpu" or HAS_GPU):  # it shares engines with the refreshed one, and keeps its own view
            assert answers(earlier, last[0]) == last[1]
        last = now


@pytest.mark.parametrize(("engine", "seed"), CASES)
def test_vectors(tmp_path, monkeypatch, engine, seed):
    def draw(seed, size):
        """Few weights and ids, for many ties and replacements. Some terms come and go with a few documents."""
        vectors = random_collection(seed, size, 5 + seed % 30, weights=[1, 2, 70_000][: 2 + seed % 2])
        return as_objects((str(int(docid) % 200), vector | {"all": 1}) for docid, vector in vectors)

    def answers(searcher, records):
        queries, docids = random_queries(seed, 3, 35, [1, 2]) + [{"all": 1}], [each["id"] for each in records]
        filters = [DocFilter(allow=docids[::2]), DocFilter(exclude=docids[::3]), None, DocFilter(exclude=docids[-2:])]
        found = [searcher.idf, [searcher.doc(docid).raw() for docid in docids]]
        for k, searcher.min_idf, filter in [(7, -1, None), (300, 0, None), (5, 1.5, None), (9, -1, filters)]:
            found += map(pairs, searcher.batch_search(queries, range(4), k, filter=filter).values())
        found += [each.tolist() for each in searcher.score(queries, [docids] * 4)]
        found += [searcher.explain(queries[0], docid) for docid in docids[-3:]]
        searcher.set_rocchio(use_negative=True, gamma=0.2) if seed % 2 else searcher.set_rm3()
        found += map(pairs, searcher.batch_search(queries, range(4), 20).values())
        searcher.unset_rm3()
        return found

    def build(records, folder):
        convert_index(records, folder, store=True)

    follow(tmp_path, monkeypatch, engine, seed, build, draw, answers, GpuImpactSearcher)


@pytest.mark.parametrize(("engine", "seed"), CASES)
def test_texts_with_fields(tmp_path, monkeypatch, engine, seed):
    def draw(seed, size):
        return [each | {"id": each["id"][:4]} for each in random_documents(seed, size) if each["contents"]]

    def build(records, folder):
        """The first document only shows the index that it has these fields."""
        indexer = LuceneIndexer(args=["-index", str(folder), "-overwrite", "-fields", "anchor", "title"])
        first = {"id": "first", "contents": "x", "anchor": "x", "title": "x"}
        indexer.add_batch_raw(map(json.dumps, records or [first]))
        indexer.close()
        if not records:
            update_index(folder, delete=["first"])

    def answers(searcher, records):
        queries, docids, reader = random_texts(seed, 3), [each["id"] for each in records], searcher.index_reader
        builder = querybuilder.get_boolean_query_builder()
        for word, occur in [("solar", "must"), ("wind", "should"), ("balk", "must_not")]:
            builder.add(querybuilder.get_term_query(word), querybuilder.JBooleanClauseOccur[occur].value)
        found = [reader.stats(), list(reader.terms()), list(map(reader.get_document_vector, docids[-3:]))]
        found += [
            [(reader.convert_internal_docid_to_collection_docid(each.docid), each.tf) for each in postings or ()]
            for postings in map(reader.get_postings_list, ["solar", "wump"])
        ]
        for similarity in (searcher.set_qld, searcher.set_bm25):
            similarity()
            for options in ({}, {"fields": {"contents": 1, "title": 0.5, "anchor": 1}, "query_generator": QUERY_SIDE}):
                found += map(pairs, searcher.batch_search(queries, range(3), 12, **options).values())
        found += [pairs(searcher.search(builder.build(), 30)), searcher.score(queries[:1], [docids])[0].tolist()]
        searcher.set_rm3()
        found += [pairs(searcher.search(queries[0])), searcher.get_feedback_terms(queries[1])]
        searcher.unset_rm3()
        return found

    follow(tmp_path, monkeypatch, engine, seed, build, draw, answers, LuceneSearcher)


def test_an_update_writes_only_what_changed_and_segments_stay_few(tmp_path):
    records = as_objects(random_collection(0, 20_000, terms=40))
    convert_index(records, index := tmp_path / "index", store=True)
    [first] = index.glob("segment-*")
    before, counts = snapshot(index)[first], []
    for number in range(60):
        update_in_steps(index, {"small_segment_bytes": 0}, [records[number] | {"vector": {"new": 1}}])
        counts.append(len(open_index(index).segments))
        assert len(list(index.iterdir())) == counts[-1] + 1
    assert snapshot(index)[first] == before
    assert sum(path.stat().st_size for path in index.iterdir()) < 1.05 * first.stat().st_size
    assert 2 < max(counts) <= 5


def test_a_segment_is_merged_once_a_tenth_of_it_is_deleted(tmp_path):
    records = as_objects((str(number), {"x": 1 + number}) for number in range(3000))
    convert_index(records, tmp_path)
    searcher = GpuImpactSearcher(tmp_path, device="cpu")
    for deleted, count, number in [(range(300), 3000, 2999), ([300], 2699, 2698)]:
        update_index(tmp_path, delete=map(str, deleted))
        searcher.refresh()
        assert (searcher.num_docs, searcher.search({"x": 1})[0].lucene_docid) == (count, number)


def test_a_deleted_document_is_not_served_and_a_merge_takes_all_of_it_off_the_disk(tmp_path):
    """The secret is in every block, and so in the dictionary too."""
    rng, secret = random.Random(0), "qzjxkvwy"
    records = [
        {"id": f"{secret}{n}" if n % 20 == 0 else str(n), "contents": text + f" {secret}" * 5 * (n % 20 == 0)}
        for n, text in enumerate(" ".join(rng.choices(["sun", "wind", "tide", "coal"], k=4)) for _ in range(9000))
    ]
    convert_index(records, tmp_path, bm25=True, store=True)
    assert secret.encode() in open_index(tmp_path).segments[0].arrays["stored_dictionary"].tobytes()
    update_index(tmp_path, delete=[each["id"] for each in records[::20]])
    searcher, reader = LuceneSearcher(tmp_path, device="cpu"), LuceneIndexReader(tmp_path)
    assert [searcher.doc(0), searcher.doc(f"{secret}0"), searcher.doc_by_field("contents", records[0]["contents"])] == [
        None
    ] * 3
    assert (searcher.search(secret), reader.convert_internal_docid_to_collection_docid(0)) == ([], None)
    assert searcher.doc(1).contents() == records[1]["contents"]
    call("update", "--index", tmp_path, "--merge")
    assert secret not in repr(content_of(tmp_path)) + repr(open_index(tmp_path).terms.tolist())
    assert not any(secret.encode() in path.read_bytes() for path in tmp_path.iterdir())
    merged = snapshot(tmp_path)
    update_index(tmp_path, merge=True)
    assert snapshot(tmp_path) == merged


@pytest.mark.parametrize("flags", [["--bm25", "--store"], ["--scale", 10]])
def test_an_index_starts_empty_and_becomes_empty_again(tmp_path, flags):
    call("convert", "--empty", "--output", index := tmp_path / "index", *flags)
    is_text = "--bm25" in flags
    searcher, record = (LuceneSearcher, GpuImpactSearcher)[not is_text](index), {"id": "a", "contents": "Suns"}
    for changes, docids in [
        ({}, []),
        ({"add": [record if is_text else ("a", {"sun": 0.5})]}, ["a"]),
        ({"delete": ["a"]}, []),
    ]:
        update_index(index, **changes, merge=not changes)
        searcher.refresh()
        searcher.set_rm3()
        assert ([hit.docid for hit in searcher.search("sun")], searcher.num_docs) == (docids, len(docids))
        assert read_collection(index) == [(docid, {"sun": 1 if is_text else 5}) for docid in docids]
        assert not is_text or (searcher.doc("a") and searcher.doc("a").contents()) == ("Suns" if docids else None)
        call("info", index)
        export_index(index, vectors=tmp_path / "vectors", ciff=tmp_path / "ciff", npz=tmp_path / "npz")
        assert np.load(tmp_path / "npz")["docids"].tolist() == docids


def test_segments_are_exported_as_their_fresh_conversion_is(tmp_path):
    records = as_objects(random_collection(0, 400))
    records = [each for each in records if each["vector"]]
    convert_index(records[:200], index := tmp_path / "index", store=True)
    add_segment(index, add=records[190:300], delete=[records[5]["id"]])
    add_segment(index, add=records[300:], delete=[records[250]["id"]])
    convert_index([each for at, each in enumerate(records) if at not in (5, 250)], tmp_path / "fresh", store=True)
    for name in ("index", "fresh"):
        export_index(tmp_path / name, vectors=tmp_path / f"{name}.jsonl", ciff=tmp_path / f"{name}.ciff")
        convert_index(tmp_path / f"{name}.jsonl", tmp_path / f"{name} again")
    assert (tmp_path / "index.ciff").read_bytes() == (tmp_path / "fresh.ciff").read_bytes()
    assert read_collection(tmp_path / "index again") == read_collection(tmp_path / "fresh")
