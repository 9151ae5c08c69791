"""What users may rely on. A public name may be added. A change needs its upgrade step in CHANGELOG.md."""

import inspect
import re
from pathlib import Path

import pytest

import gpusparse_pyserini
from support.commands import ROOT, call, run_python

PACKAGE = Path(gpusparse_pyserini.__file__).parent

# Each class's public members, with the arguments of those that take any.
PUBLIC = {
    "DocFilter": "__init__(*, allow=None, exclude=None, where=None)",
    "GpuImpactSearcher": """
        __init__(index_dir, query_encoder=None, min_idf=None, encoder_type='pytorch', prebuilt_index_name=None, *,
            device=None, gpu_memory=None, shards=None, ray_address=None, fractional_weights=None,
            max_query_length=None, exact_encoding=True, allow_other_model=False, vocabulary=None)
        batch_search(queries, qids, k=10, threads=1, fields=None, *, filter=None)
        close() doc(docid) doc_by_field(field, q) encode(query) explain(query, docid)
        from_prebuilt_index(prebuilt_index_name, query_encoder=None, min_idf=0, encoder_type='pytorch', **options)
        from_vectors(vectors, *, scale=None, vocabulary=None, docids=None, store=False, **options)
        idf is_using_rm3() is_using_rocchio() list_prebuilt_indexes() num_docs object
        refresh() retrieve(topics, k=1000, *, rm3=None, rocchio=None, min_idf=None, filter=None) score(queries, docids)
        search(q, k=10, fields=None, *, filter=None) search_arrays(queries, k=10, *, filter=None)
        set_analyzer(analyzer) set_language(language)
        set_rm3(fb_terms=10, fb_docs=10, original_query_weight=0.5, debug=False, filter_terms=True)
        set_rocchio(top_fb_terms=10, top_fb_docs=10, bottom_fb_terms=10, bottom_fb_docs=10, alpha=1, beta=0.75,
            gamma=0, debug=False, use_negative=False)
        unset_rm3() unset_rocchio()
    """,
    "GpuLuceneSearcher": """
        __init__(index_dir, prebuilt_index_name=None, index_reader=None, *, device=None, gpu_memory=None, shards=None,
            ray_address=None)
        batch_doc(docids, threads=1)
        batch_search(queries, qids, k=10, threads=1, query_generator=None, fields=None, *, filter=None)
        batch_search_raw(queries, qids, k=10, threads=1, query_generator=None, fields=None, *, filter=None)
        close() doc(docid) doc_by_field(field, q) explain(query, docid, *, query_generator=None, fields=None)
        from_prebuilt_index(prebuilt_index_name, verbose=False, **options)
        get_feedback_terms(q) get_similarity() index_reader is_using_rm3() is_using_rocchio() list_prebuilt_indexes()
        num_docs object
        refresh()
        retrieve(topics, k=1000, *, rm3=None, rocchio=None, k1=None, b=None, qld=None, mu=None, query_generator=None,
            fields=None, filter=None)
        rm3 rocchio score(queries, docids, *, query_generator=None, fields=None)
        search(q, k=10, query_generator=None, fields=None, strip_segment_id=False, remove_dups=False, *, filter=None)
        search_arrays(queries, k=10, *, query_generator=None, fields=None, filter=None)
        search_raw(q, k=10, query_generator=None, fields=None, strip_segment_id=False, remove_dups=False, *,
            filter=None)
        set_analyzer(analyzer) set_bm25(k1=0.9, b=0.4) set_language(language) set_qld(mu=1000)
        set_rm3(fb_terms=10, fb_docs=10, original_query_weight=0.5, debug=False, filter_terms=True, use_python=False)
        set_rocchio(top_fb_terms=10, top_fb_docs=10, bottom_fb_terms=10, bottom_fb_docs=10, alpha=1, beta=0.75,
            gamma=0, debug=False, use_negative=False, use_python=False)
        unset_rm3() unset_rocchio()
    """,
    "GpuSparseError": "",
    "Hit": "__init__(*args, **kwargs) contents docid lucene_docid lucene_document raw score",
    "Run": """
        __init__(scores) save(path, *, format='trec', tag=None)
        shaped(*, remove_query=False, remove_duplicates=False, max_passage=False, max_passage_hits=100,
            max_passage_delimiter='#')
        to_dict() to_pandas()
    """,
    "SearchArrays": "__init__(offsets, lucene_docids, scores, all_docids) docids",
    "SlimSearcher": """
        __init__(encoded_corpus, *args, **kwargs)
        from_prebuilt_index(encoded_corpus, prebuilt_index_name, query_encoder, min_idf=0, **options)
    """,
}
FUNCTIONS = {
    "convert_index": """(source, output, *, scale=None, vocabulary=None, docids=None, encoder=None, bm25=False,
        language=None, store=False, device=None, max_length=None, fp16=False, pretokenized=False, id_field=None,
        text_fields=None, quoting=None, repeated_ids=None, corpus=None, overwrite=False, stemmer=None,
        keep_stopwords=False, stopwords=None)""",
    "evaluate": "(qrels, run, measures, *, per_query=False)",
    "export_index": "(index_dir, *, vectors=None, ciff=None, npz=None)",
    "read_qrels": "(source)",
    "read_run": "(path)",
    "read_topics": "(source, *, format='default')",
    "show_progress": "(shown)",
    "update_index": """(index_dir, *, add=None, delete=None, delete_where=None, scale=None, vocabulary=None,
        docids=None, encoder=None, language=None, device=None, pretokenized=False, id_field=None, text_fields=None,
        quoting=None, allow_other_model=False, stemmer=None, keep_stopwords=False, stopwords=None, merge=False)""",
}
PYSERINIS_PATHS = {
    "analysis": "Analyzer JAnalyzer JAnalyzerUtils JDefaultEnglishAnalyzer JWhiteSpaceAnalyzer get_lucene_analyzer",
    "eval.trec_eval": "trec_eval",
    "index": "Document IndexReader IndexTerm LuceneIndexReader Posting",
    "index.lucene": "Document IndexReader IndexTerm JacksonObjectMapper LuceneIndexReader LuceneIndexer Posting",
    "pyclass": "autoclass cast",
    "search": """LuceneImpactSearcher LuceneSearcher SimpleSearcher get_qrels get_qrels_file get_topics
        get_topics_with_reader""",
    "search.lucene": """JBagOfWordsQueryGenerator JQuery JQueryGenerator JQuerySideBm25QueryGenerator JScoredDoc
        LuceneImpactSearcher LuceneSearcher LuceneSimilarities SlimSearcher""",
    "search.lucene.querybuilder": """JBooleanClauseOccur JBoostQuery JTerm JTermQuery get_boolean_query_builder
        get_boost_query get_term_query""",
    "vectorizer": "BM25Vectorizer TfidfVectorizer Vectorizer",
}
DEVICE_FLAGS = "--device --gpu-memory --ray-address --shards"
TEXT_FLAGS = "--b --bm25 --bm25qs --fields --k1 --language --qld --stopwords"
MODEL_FLAGS = """--encoded-corpus --encoder --exact-encoding --fractional-weights --impact --max-query-length --min-idf
    --onnx-encoder --pretokenized --tokenizer --rm3 --rm3-fb-docs --rm3-fb-terms --rm3-no-term-filter
    --rm3-original-query-weight --rocchio --rocchio-alpha --rocchio-beta --rocchio-bottom-fb-docs
    --rocchio-bottom-fb-terms --rocchio-gamma --rocchio-top-fb-docs --rocchio-top-fb-terms --rocchio-use-negative
    --allow-other-model --no-exact-encoding --no-fractional-weights"""
CORPUS_FLAGS = "--id-field --quoting --text-fields"
ANALYSIS_FLAGS = "--keep-stopwords --stemmer --stopwords"
FLAGS = {
    "index": """--collection --fields --generator --impact --index --input --keepStopwords --language --optimize
        --overwrite --pretokenized --stemmer --stopwords --storeContents --storeDocvectors --storePositions --storeRaw
        --threads --uniqueDocid""",
    "convert": f"""--bm25 --ciff --corpus --device --empty --encoder --fp16 --index --language --max-length --output
        --scale --store --vectors {CORPUS_FLAGS} --overwrite --pretokenized --repeated-ids {ANALYSIS_FLAGS}""",
    "export": "--ciff --index --npz --vectors",
    "update": f"""--add --allow-other-model --delete --delete-where --device --encoder --index --language --merge
        --pretokenized --scale {CORPUS_FLAGS} {ANALYSIS_FLAGS}""",
    "info": "--index",
    "search": f"""{DEVICE_FLAGS} {MODEL_FLAGS} {TEXT_FLAGS} --batch-size --hits --index --max-passage
        --max-passage-delimiter --max-passage-hits --output --output-format --prcl --prcl.alpha --prcl.n --prcl.r
        --prcl.vectorizer --qrels --remove-duplicates --remove-query --threads --topics --topics-format --where""",
    "serve": f"""{DEVICE_FLAGS} {MODEL_FLAGS} {TEXT_FLAGS} --api-key --host --index --max-body-bytes --max-k
        --max-queries --max-query-size --max-total-hits --max-waiting --port {CORPUS_FLAGS} --allowed-hosts
        --client-timeout --corpus --max-comparisons --max-filter-bytes""",
    "eval": "-J -M -c -l -m -n -q -remove-unjudged",
    "verify": f"""{DEVICE_FLAGS} --brute-force --encoder --hits --impact --index --lucene --min-idf --onnx-encoder
        --sample --seed --topics {TEXT_FLAGS} --pretokenized --rm3 --rocchio --rocchio-use-negative""",
}


def described(name, member):
    if not inspect.isroutine(member) or not callable(member):
        return name
    parameters = inspect.signature(member).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def test_the_public_modules_and_names():
    modules = {path.stem for path in PACKAGE.iterdir() if path.name[0] not in "_." and path.name != "py.typed"}
    assert modules == {
        *FLAGS,
        "analysis",
        "beir",
        "langchain",
        "llama_index",
        "mteb",
        "pyclass",
        "pyterrier",
        "vectorizer",
    }
    names = {name for name in dir(gpusparse_pyserini) if not name.startswith("_")} - modules
    assert names == set(gpusparse_pyserini.__all__) == {*PUBLIC, *FUNCTIONS, "LuceneImpactSearcher", "LuceneSearcher"}
    assert {getattr(gpusparse_pyserini, name).__module__ for name in names} == {"gpusparse_pyserini"}
    for name, arguments in FUNCTIONS.items():
        assert described("", getattr(gpusparse_pyserini, name)).split() == arguments.split()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_members_and_their_arguments(name):
    owner = getattr(gpusparse_pyserini, name)
    private_bases = [base for base in owner.__bases__ if base.__module__.startswith("gpusparse_pyserini._")]
    own = {member for each in (owner, *private_bases) for member in vars(each)}
    members = sorted(member for member in own if not member.startswith("_") or member == "__init__")
    found = " ".join(described(member, getattr(owner, member)) for member in members)
    assert found.split() == PUBLIC[name].split()


def test_what_release_0_1_0_pickled_loads_and_is_pickled_again_by_public_names():
    script = """
import pickle, sys
old = pickle.load(open(sys.argv[1], "rb"))
assert b"gpusparse_pyserini." not in pickle.dumps(old)
for hits, [pair], arrays, run, only_b in (old, pickle.loads(pickle.dumps(old))):
    print(hits[0], hits[0].note, tuple(pair), arrays.docids.tolist(), arrays.scores.tolist(), run["q2"][0][0], only_b)
"""
    done = run_python("-c", script, ROOT / "tests/data/hits-0.1.0.pickle")
    hits = "Hit(docid='b', score=7.0, lucene_docid=1) kept ('c', 1.0) ['b', 'a', 'c'] [7.0, 3.0, 1.0] c"
    assert done.stdout == f"{hits} <DocFilter: allow 1 docids>\n" * 2, done.stderr


@pytest.mark.slow
def test_pyserinis_paths_have_their_names_and_start_nothing():
    script = """
import importlib, sys
for path in sys.argv[1:]:
    module = importlib.import_module(f"gpusparse_pyserini.{path}")
    print(*(name for name in module.__all__ if getattr(module, name)))
print(*sys.modules.keys() & {"cuda", "jnius", "pyserini", "torch", "triton"}, end="")
"""
    done = run_python("-c", script, *PYSERINIS_PATHS)
    assert list(map(str.split, done.stdout.splitlines())) == list(map(str.split, PYSERINIS_PATHS.values())), done.stderr


@pytest.mark.parametrize(
    ("statement", "theirs"),
    [
        ("from gpusparse_pyserini.search.faiss import FaissSearcher", "search.faiss"),
        ("from gpusparse_pyserini import encode", "encode"),
        ("from gpusparse_pyserini.search.lucene import LuceneFusionSearcher", "search.lucene.LuceneFusionSearcher"),
    ],
)
def test_what_only_pyserini_has_says_so(statement, theirs):
    with pytest.raises(ImportError, match=f"Keep Pyserini's pyserini.{theirs} for this"):
        exec(statement)


@pytest.mark.slow
def test_pyserinis_commands_run_by_their_paths_or_say_that_they_are_missing():
    for path in ("search.lucene", "index.lucene", "eval.trec_eval"):
        assert run_python("-m", f"gpusparse_pyserini.{path}", "--version").stdout.startswith("gpusparse_pyserini 0.")
    missing = run_python("-m", "gpusparse_pyserini.search.faiss")
    assert (missing.returncode, "Traceback" in missing.stderr, "Keep Pyserini's" in missing.stderr) == (1, False, True)


def test_the_pyterrier_transformer():
    pytest.importorskip("pyterrier")
    from gpusparse_pyserini import pyterrier

    assert pyterrier.__all__ == ["GpuImpactRetriever", "GpuLuceneRetriever"]
    assert described("", pyterrier.GpuImpactRetriever.__init__) == "(searcher, *, num_results=1000, verbose=False)"
    signature = described("", pyterrier.GpuLuceneRetriever.__init__)
    assert signature == "(searcher, *, num_results=1000, verbose=False, fields=None)"


def test_the_adapters_for_mteb_and_beir():
    from gpusparse_pyserini import beir, mteb

    assert (mteb.__all__, beir.__all__) == (["GpuSearchBackend"], ["GpuSearch"])
    assert described("", mteb.GpuSearchBackend.__init__) == "(*, scale=None, **options)"
    assert described("", beir.GpuSearch.__init__) == "(searcher=None, *, encoder=None, device=None, **options)"


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        call(command, "--help")
    usage = capsys.readouterr().out.partition("\n\n")[0].partition("[-h]")[2]
    assert set(re.findall(r"(?<![\w-])-[\w.-]+", usage)) == {"--quiet", "--version", *FLAGS[command].split()}
