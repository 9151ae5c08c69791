"""Every engine against the brute-force reference."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuSparseError
from support import reference
from support.devices import free_bytes
from support.engines import (
    DOCUMENT_WEIGHTS,
    ENGINES,
    EXAMPLES,
    QUERY_WEIGHTS,
    assert_exact,
    assert_same_arrays,
    engine_of,
    open_searcher,
    search_all,
)
from support.indexes import random_collection, random_queries, write_index


@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=EXAMPLES)
@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([1, 2, 127, 128, 129, 257, 400]),
    document_weights=st.sampled_from(DOCUMENT_WEIGHTS),
    query_weights=st.lists(st.sampled_from(QUERY_WEIGHTS), min_size=2, max_size=2),
    k=st.sampled_from([1, 3, 10, 130, 1000]),
    dense_lists=st.sampled_from([0, 3, 100]),
    deviations=st.sampled_from([4.5, 0]),
)
def test_random_collections(
    tmp_path_factory, engine, seed, size, document_weights, query_weights, k, dense_lists, deviations
):
    collection = random_collection(seed, size, weights=document_weights)
    folder = tmp_path_factory.mktemp("random")
    searcher = open_searcher(folder, collection, engine, dense_lists=dense_lists, deviations=deviations)
    assert_exact(searcher, collection, [random_queries(seed, 1, weights=each)[0] for each in query_weights], k)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("document_weights", DOCUMENT_WEIGHTS[2:])
def test_every_kind_of_weight(tmp_path, engine, document_weights):
    collection = random_collection(3, 140, terms=4, weights=document_weights)
    queries = [random_queries(seed, 1, 4, weights)[0] for seed, weights in enumerate(QUERY_WEIGHTS)]
    assert_exact(open_searcher(tmp_path, collection, engine), collection, queries, 5)


@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=EXAMPLES // 2)
@given(seed=st.integers(0, 1000), share=st.sampled_from([0, 0.02, 0.5, 1]), k=st.sampled_from([1, 8]))
def test_filters(tmp_path_factory, engine, seed, share, k):
    collection, rng = random_collection(seed, 270, terms=4), random.Random(seed)
    searcher = open_searcher(tmp_path_factory.mktemp("filters"), collection, engine, shards=1 + seed % 2)
    queries = [*random_queries(seed, 2, 4), {"t0": 0.5, "t1": 0}]
    listed = {docid for docid, _ in collection if rng.random() < share}
    kinds = [
        (DocFilter(allow=listed), listed.__contains__),
        (DocFilter(exclude=listed), lambda docid: docid not in listed),
        (None, lambda docid: True),
    ]
    rng.shuffle(kinds)
    filters, tests = zip(*kinds, strict=True)
    for chosen, allowed in [(filters, tests), (filters[0], [tests[0]] * 3)]:
        expected = [reference.search(collection, *each) for each in zip(queries, [k] * 3, allowed, strict=True)]
        assert search_all(searcher, queries, k, filter=chosen) == expected


# With 4 tiles the first is the sample, and it holds every fourth document.
RETRIES = {
    "too few candidates": lambda number: 1000 - number if number % 4 == 0 and number < 80 else 1 + number % 7,
    "too many candidates": lambda number: 1 if number % 4 == 0 else 1 + number % 250,
    "all tied": lambda number: 5,
}


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize("weight", [3, 0.3])
@pytest.mark.parametrize("case", RETRIES)
def test_a_wrong_threshold_is_retried(tmp_path, attempts, engine, weight, case):
    collection = [(str(number), {"x": RETRIES[case](number)}) for number in range(512)]
    searcher = open_searcher(tmp_path, collection, engine, deviations=1)
    assert_exact(searcher, collection, [{"x": weight}], 24)
    assert 1 < len(attempts) <= 4


@pytest.mark.parametrize("engine", ENGINES)
def test_sums_that_differ_but_round_alike_are_tied(tmp_path, engine):
    vectors = [{"a": 256, "b": 256, "c": 256, "d": 256, "e": 1 + number % 5} for number in range(500)]
    collection = [(str(number), vector) for number, vector in enumerate(vectors)]
    query = {"a": 65_535, "b": 65_535, "c": 65_535, "d": 65_535, "e": 1}
    assert_exact(open_searcher(tmp_path, collection, engine, deviations=0), collection, [query], 4)


@pytest.mark.parametrize("engine", ENGINES)
def test_more_chunks_than_threads(tmp_path, engine):
    collection = random_collection(4, 100, terms=150, weights=[7, 1000])
    assert_exact(open_searcher(tmp_path, collection, engine), collection, [{f"t{i}": 1 + i for i in range(150)}], 3)


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize("size", [5, 200])
def test_a_large_batch_sorts_its_keys(tmp_path, engine, size):
    collection = random_collection(9, size, terms=3)
    searcher = open_searcher(tmp_path, collection, engine, counted_pairs=0)
    assert_exact(searcher, collection, [{"t0": 3}, {"t0": 0.3, "t2": 7}], 6)


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize(("size", "k", "block_keys"), [(30, 30, 8), (150, 41, 64), (45, 45, 64), (400, 4, 8)])
def test_many_keys_are_selected_by_a_merge_sort(tmp_path, attempts, engine, size, k, block_keys):
    """Runs are whole, cut at k, or alone in their pair. The filter turns some keys into NO_HIT."""
    collection = random_collection(9, size, terms=3, weights=[1, 2] if k > 4 else [1])
    searcher = open_searcher(tmp_path, collection, engine, block_keys=block_keys)
    queries, excluded = [{"t0": 3, "t1": 1, "t2": 1}, {"t2": 0.3}], {docid for docid, _ in collection[:9]}
    expected = [reference.search(collection, query, k, lambda docid: docid not in excluded) for query in queries]
    assert search_all(searcher, queries, k, filter=DocFilter(exclude=excluded)) == expected
    assert any(sizes.needs_merging(engine_of(searcher)._launchers[0].tuning) for sizes in attempts)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_default_tile(tmp_path, engine):
    """Slots use all 14 bits, sublists have many chunks, and a filter uses whole words."""
    collection = random_collection(5, 16_384, terms=2)
    searcher = open_searcher(tmp_path, collection, engine, tile=16_384, threads=512, sample_size=4096, block_keys=4096)
    query, allowed = {"t0": 3, "t1": 200}, {docid for docid, _ in collection[::3]}
    assert_exact(searcher, collection, [query], 20)
    expected = reference.search(collection, query, 20, allowed.__contains__)
    assert search_all(searcher, [query], 20, filter=DocFilter(allow=allowed)) == [expected]


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_a_batch_is_searched_in_parts_while_the_host_works(tmp_path, engine):
    """One part needs a second attempt, one mixes whole and fractional weights, and one has few hits."""
    collection = [(str(number), {"x": 5, f"t{number % 200}": 1 + number % 3}) for number in range(512)]
    searcher = open_searcher(tmp_path, collection, engine, part_queries=2, part_pairs=0, deviations=1)
    assert engine_of(searcher).part_size == 2
    assert_exact(searcher, collection, [{"x": 1}, {"t1": 2}, {"t2": 0.3}, {"t3": 1}, {}, {"t4": 1}], 24)
    with pytest.raises(GpuSparseError, match="has the weight -1"):
        searcher.search_arrays([{"t1": 1}] * 3 + [{"t1": -1}])


@pytest.mark.gpu
@pytest.mark.parametrize("ptx", [0, 70])
def test_the_kernels_for_other_gpus(tmp_path, ptx):
    collection, queries = random_collection(5, 9000), [*random_queries(5, 8), {"t0": 0.3, "t1": 2}]
    searcher = open_searcher(tmp_path, collection, "ptx", ptx=ptx, tile=8192, threads=256, sample_size=4096)
    assert_exact(searcher, collection, queries, 20)


@pytest.mark.parametrize("engine", ["cpu", pytest.param("ptx", marks=pytest.mark.gpu)])
def test_threads_share_a_searcher(tmp_path, in_threads, engine):
    collection, queries = random_collection(6, 600), random_queries(6, 64)
    searcher = open_searcher(tmp_path, collection, engine)
    found = in_threads(lambda query: reference.triples(searcher.search(query, 9)), queries, 8)
    assert found == [reference.search(collection, query, 9) for query in queries]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_very_long_queries(tmp_path, device):
    rng = random.Random(7)
    collection = [(str(n), {f"t{t}": rng.randint(1, 255) for t in range(n, 30_522, 40)}) for n in range(60)]
    searcher = GpuImpactSearcher(write_index(tmp_path, collection), device=device)
    queries = [{f"t{term}": 3000 for term in range(count)} for count in (1, 1024, 1025, 30_522)]
    assert_exact(searcher, collection, queries, 10)


@pytest.mark.gpu
@pytest.mark.parametrize("k", [1, 10, 1000, 5000, 10**9])
def test_default_settings_on_the_gpu_equal_the_cpu(tmp_path_factory, large_index, k):
    queries = [query for seed, weights in enumerate(QUERY_WEIGHTS) for query in random_queries(seed, 25, 12, weights)]
    options = {"min_idf": -1, "fractional_weights": True}
    cpu, gpu = (GpuImpactSearcher(large_index, device=device, **options) for device in ("cpu", "cuda"))
    for batch in (queries[:1], queries[30:33], queries[100:140], queries[::7] if k > 5000 else queries * 8):
        assert_same_arrays(gpu.search_arrays(batch, k), cpu.search_arrays(batch, k))


@pytest.mark.gpu
def test_threads_with_their_own_k_and_filters_on_the_gpu(large_index, in_threads):
    cpu, gpu = (GpuImpactSearcher(large_index, min_idf=-1, device=device) for device in ("cpu", "cuda"))
    filters = [None, None, DocFilter(exclude=[hit.docid for hit in cpu.search("t0 t1", 500)])]
    cases = [(query, 1 + 7 * (n % 30), filters[n % 3]) for n, query in enumerate(random_queries(10, 300, 12))]
    found = in_threads(lambda case: gpu.search(*case[:2], filter=case[2]), cases, 32)
    assert found == [cpu.search(*case[:2], filter=case[2]) for case in cases]


@pytest.mark.gpu
def test_batches_of_many_shapes_stay_within_the_budget(large_index):
    cpu, queries = GpuImpactSearcher(large_index, min_idf=-1, device="cpu"), random_queries(9, 40, 12)
    before = free_bytes()
    with GpuImpactSearcher(large_index, min_idf=-1, gpu_memory="128M") as gpu:
        for k in range(900, 980):
            batch = queries[: 1 + k % 20]
            assert gpu.search_arrays(batch, k).scores.tobytes() == cpu.search_arrays(batch, k).scores.tobytes()
        assert before - free_bytes() <= 128 << 20
