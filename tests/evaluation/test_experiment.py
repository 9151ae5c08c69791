"""An experiment from Python gives what the commands give: the same run file, and trec_eval's figures."""

import gzip
import hashlib
import json
import pickle
import random
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusparse_pyserini import (
    DocFilter,
    GpuImpactSearcher,
    GpuLuceneSearcher,
    GpuSparseError,
    Run,
    evaluate,
    read_qrels,
    read_run,
    read_topics,
)
from support import reference
from support.commands import call, disk_full_after, search_flags
from support.engines import in_small_steps
from support.indexes import ENERGY, as_text, random_collection, random_queries, write_index, write_topics
from support.models import WORDS, word_collection
from support.texts import random_documents, random_texts, write_text_index
from support.trec_eval import extract_trec_eval

COLLECTION = word_collection(3, 400)
rng = random.Random(4)
TOPICS = {str(qid): dict.fromkeys(rng.sample(WORDS[:60], 3), 2) for qid in rng.sample(range(200), 20)}
QRELS = {qid: {str(doc): rng.randint(0, 3) for doc in rng.sample(range(400), 60)} for qid in [*TOPICS, "999"]}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("experiment") / "index", COLLECTION)


@pytest.fixture(scope="module")
def text_index(tmp_path_factory):
    documents = [{"id": docid, "contents": as_text(counts)} for docid, counts in COLLECTION]
    return write_text_index(tmp_path_factory.mktemp("experiment") / "text", documents)


@pytest.fixture
def searcher(index):
    return GpuImpactSearcher(index, device="cpu")


@pytest.fixture
def commands_run(tmp_path):
    def commands_run(index, *flags, topics=None):
        topics = topics or write_topics(tmp_path / "topics", TOPICS)
        call("search", "--index", index, "--topics", topics, "--output", tmp_path / "theirs", "--device", "cpu", *flags)
        return (tmp_path / "theirs").read_bytes()

    return commands_run


@pytest.fixture
def saved(tmp_path):
    def saved(run, **options):
        run.save(tmp_path / "saved", **options)
        return (tmp_path / "saved").read_bytes()

    return saved


def test_a_run_has_the_reference_hits_in_the_order_of_its_topics(searcher):
    in_small_steps(searcher, hits=60)
    searcher.min_idf = -1
    run = searcher.retrieve({**TOPICS, "none": "unknown"}, k=20)
    assert list(run) == [*TOPICS, "none"]
    for qid, query in TOPICS.items():
        assert reference.triples(run[qid]) == reference.search(COLLECTION, query, 20)
    assert run == searcher.batch_search([*TOPICS.values(), "unknown"], list(run), 20)
    assert "none" in run
    assert run.get("other") is None


@pytest.mark.parametrize("form", ["trec", "msmarco"])
def test_a_saved_run_is_the_commands(index, searcher, commands_run, saved, tmp_path, form):
    expected = commands_run(index, "--impact", "--output-format", form)
    assert saved(searcher.retrieve(read_topics(tmp_path / "topics")), format=form) == expected
    assert saved(searcher.retrieve({int(qid): query for qid, query in TOPICS.items()}), format=form) == expected
    assert saved(Run(searcher.batch_search(list(TOPICS.values()), list(TOPICS), 1000)), format=form) == expected
    assert saved(read_run(tmp_path / "theirs"), format=form) == expected


def test_topics_keep_an_order_that_their_format_gives_them(index, searcher, commands_run, saved, tmp_path):
    path = tmp_path / "raw.jsonl"
    path.write_text("".join(json.dumps({"qid": qid, "query": WORDS[int(qid)]}) + "\n" for qid in ["9", "10", "2"]))
    topics = pickle.loads(pickle.dumps(read_topics(path, format="raw_jsonl")))
    assert list(topics) == ["9", "10", "2"]
    run = pickle.loads(pickle.dumps(searcher.retrieve(topics)))
    assert saved(run) == commands_run(index, "--impact", "--topics-format", "raw_jsonl", topics=path)


def test_pyserinis_form_of_topics(searcher):
    assert searcher.retrieve({7: {"title": WORDS[9]}})[7] == searcher.search(WORDS[9], 1000)


@pytest.mark.parametrize(
    "options",
    [
        {"remove_query": True},
        {"remove_duplicates": True},
        {"max_passage": True, "max_passage_hits": 7, "max_passage_delimiter": "1"},
    ],
)
def test_a_shaped_run_is_that_of_the_commands_flags(tmp_path, commands_run, saved, options):
    index = write_index(tmp_path / "index", [(str(2 + int(docid) % 8) + docid[1:], row) for docid, row in COLLECTION])
    flags = [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in options.items()]
    run = GpuImpactSearcher(index, device="cpu").retrieve(TOPICS)
    shaped = pickle.loads(pickle.dumps(run.shaped(**options)))
    assert saved(shaped) == commands_run(index, "--impact", *flags) != saved(run)


OPTIONS = [
    ({"rm3": True}, "--rm3"),
    (
        {"rm3": {"fb_terms": 3, "fb_docs": 4, "original_query_weight": 0.25, "filter_terms": False}},
        "--rm3 --rm3-fb-terms 3 --rm3-fb-docs 4 --rm3-original-query-weight 0.25 --rm3-no-term-filter",
    ),
    (
        {"rocchio": {"top_fb_terms": 4, "top_fb_docs": 3, "alpha": 0.5, "beta": 2}},
        "--rocchio --rocchio-top-fb-terms 4 --rocchio-top-fb-docs 3 --rocchio-alpha 0.5 --rocchio-beta 2",
    ),
    (
        {"rocchio": {"use_negative": True, "bottom_fb_terms": 40, "bottom_fb_docs": 5, "gamma": 0.5}},
        "--rocchio --rocchio-use-negative --rocchio-bottom-fb-terms 40 --rocchio-bottom-fb-docs 5 --rocchio-gamma 0.5",
    ),
]


@pytest.mark.parametrize(("options", "flags"), [*OPTIONS, ({"min_idf": 2}, "--min-idf 2")])
def test_a_calls_options_are_the_commands_flags(index, searcher, commands_run, saved, options, flags):
    plain = saved(searcher.retrieve(TOPICS, 30))
    expected = commands_run(index, "--impact", "--hits", 30, *flags.split())
    assert saved(searcher.retrieve(TOPICS, 30, **options)) == expected != plain
    assert saved(searcher.retrieve(TOPICS, 30)) == plain


@pytest.mark.pyserini
@pytest.mark.parametrize(("options", "flags"), [*OPTIONS, ({"k1": 2, "b": 0.9}, "--k1 2 --b 0.9")])
def test_the_same_for_text(text_index, commands_run, saved, tmp_path, options, flags):
    expected = commands_run(text_index, "--hits", 30, *flags.split())
    searcher, topics = GpuLuceneSearcher(text_index, device="cpu"), read_topics(tmp_path / "topics")
    assert saved(searcher.retrieve(topics, 30, **options)) == expected != saved(searcher.retrieve(topics, 30))


def test_an_option_replaces_the_searchers_setting_only_if_it_is_given(searcher):
    plain, rm3, rocchio = (searcher.retrieve(TOPICS, 30, **each) for each in ({}, {"rm3": {}}, {"rocchio": True}))
    searcher.set_rm3()
    assert searcher.retrieve(TOPICS, 30) == searcher.retrieve(TOPICS, 30, rocchio=False) == rm3 != plain
    assert searcher.retrieve(TOPICS, 30, rm3=False) == plain
    assert searcher.retrieve(TOPICS, 30, rocchio=True) == rocchio
    assert (searcher.is_using_rm3(), searcher.is_using_rocchio()) == (True, False)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_threads_with_options_of_their_own_do_not_interfere(tmp_path, device):
    folder = write_text_index(tmp_path / "index", random_documents(0, 3000))
    searcher, alone = GpuLuceneSearcher(folder, device=device), GpuLuceneSearcher(folder, device="cpu")
    settings = [{"k1": k1, "b": b, "rocchio": k1 > 1} for k1 in (0.5, 1, 3) for b in (0.1, 0.9)]
    topics = {str(number): text.split() for number, text in enumerate(random_texts(0, 40))}
    expected = []
    for each in settings:
        alone.set_bm25(each["k1"], each["b"])
        (alone.set_rocchio if each["rocchio"] else alone.unset_rocchio)()
        expected.append(alone.batch_search(list(topics.values()), list(topics), 5))
    assert all(expected[0] != other for other in expected[1:])
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(lambda each: searcher.retrieve(topics, 5, **each), settings * 5)) == expected * 5
    searcher.set_bm25(3, 0.9)
    assert searcher.retrieve(topics, 5, k1=0.5) == expected[1]


def test_filters_go_by_qid(searcher):
    in_small_steps(searcher, hits=9)
    *_, other, last = TOPICS
    plain = searcher.retrieve(TOPICS, 3)
    not_best = DocFilter(exclude=[plain[last][0].docid])
    run = searcher.retrieve(TOPICS, 3, filter={last: not_best})
    assert run[last] == searcher.search(TOPICS[last], 3, filter=not_best) != plain[last]
    assert run[other] == plain[other]
    assert searcher.retrieve(TOPICS, 3, filter=not_best)[last] == run[last]


def test_the_forms_of_a_run(tmp_path):
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", ENERGY), device="cpu")
    run = searcher.retrieve({"<q>": {"wind": 1}, "q2": "coal", "007": "panel"})
    assert [tuple(hit) for hit in run["<q>"]] == [("d2", 150), ("d3", 20)]
    assert run.to_dict() == {"<q>": {"d2": 150, "d3": 20}, "q2": {}, "007": {"d1": 85}}
    rows = {"qid": ["<q>", "<q>", "007"], "docid": ["d2", "d3", "d1"], "rank": [1, 2, 1], "score": [150, 20, 85]}
    assert run.to_pandas().to_dict("list") == rows
    assert repr(run).splitlines()[:3] == [
        "<Run: 3 hits for 3 queries>",
        "qid  docid  rank       score",
        "<q>     d2     1  150.000000",
    ]
    assert "<td>&lt;q&gt;</td><td>d2</td>" in run._repr_html_()  # noqa: SLF001 - as a notebook calls it
    run.save(tmp_path / "run.gz", tag="mine")
    assert gzip.decompress((tmp_path / "run.gz").read_bytes()).startswith(b"007 Q0 d1 1 85.000000 mine\n")


@pytest.mark.parametrize("topics", [{}, {"q": "unknown"}])
def test_a_run_with_no_hits(searcher, saved, topics):
    run = pickle.loads(pickle.dumps(searcher.retrieve(topics).shaped(remove_query=True, max_passage=True)))
    assert (run.to_dict(), len(run.to_pandas()), saved(run)) == (dict.fromkeys(topics, {}), 0, b"")
    assert repr(Run(run)).startswith("<Run: 0 hits")


def test_a_run_pickles_small_shows_little_and_outlives_its_searcher(tmp_path, saved):
    with GpuImpactSearcher(write_index(tmp_path / "index", random_collection(1, 5000)), device="cpu") as searcher:
        topics = dict(enumerate(random_queries(2, 100)))
        run, tiny = searcher.retrieve(topics), searcher.retrieve({"q": "t3"}, 5)
    assert len(pickle.dumps(run)) < len(saved(run)) / 4
    assert len(pickle.dumps(tiny)) < 1500
    assert dict(pickle.loads(pickle.dumps(run))) == dict(run)
    assert len(repr(run).splitlines()) < 15


@given(
    st.dictionaries(
        st.sampled_from("abc"),
        st.dictionaries(st.sampled_from("déf"), st.floats(allow_nan=False), min_size=1),
        min_size=1,
    )
)
def test_another_programs_scores_survive_saving_and_pickling(tmp_path_factory, scores):
    path = tmp_path_factory.mktemp("runs") / "run"
    Run(scores).save(path)
    run = pickle.loads(pickle.dumps(read_run(path)))
    assert run.to_dict() == scores
    for qid, row in scores.items():
        assert [hit.score for hit in run[qid]] == sorted(row.values(), reverse=True)


def test_another_programs_hits_keep_their_digits_in_a_new_run():
    run = Run({"q": {"d": 0.1234567891, "e": 0}})
    assert Run({"q": run["q"][:1]}).to_dict() == {"q": {"d": 0.1234567891}}


def test_a_failed_save_keeps_the_earlier_file(index, searcher, tmp_path):
    run, path = searcher.retrieve(TOPICS), tmp_path / "run"
    path.write_text("earlier")
    with disk_full_after(100), pytest.raises(GpuSparseError, match="run"):
        run.save(path)
    assert path.read_text() == "earlier"
    with pytest.raises(GpuSparseError, match="part of an index"):
        run.save(index / "gpusparse.json")


def write_qrels(path):
    path.write_text("".join(f"{qid} 0 {docid} {grade}\n" for qid, row in QRELS.items() for docid, grade in row.items()))
    return path


@pytest.mark.pyserini
@pytest.mark.parametrize("scale", [1, 1e-5])
def test_evaluate_gives_what_trec_eval_prints_for_the_saved_run(index, tmp_path, scale):
    """With tiny weights, scores that differ in memory are equal in the file."""
    searcher = GpuImpactSearcher(index, device="cpu", fractional_weights=True)
    topics = {qid: {word: scale * weight for word, weight in query.items()} for qid, query in TOPICS.items()}
    run, qrels = searcher.retrieve(topics | {"999": "unknown"}), write_qrels(tmp_path / "qrels")
    run.save(tmp_path / "run")
    printed = extract_trec_eval(tmp_path)("-c", "-q", "-m", "all_trec", qrels, tmp_path / "run").splitlines()
    expected = {
        (name, qid): value for name, qid, value in map(str.split, printed) if name not in ("relstring", "runid")
    }
    expected = {key: float(value) for key, value in expected.items()}
    for form in (run, run.to_dict(), read_run(tmp_path / "run"), tmp_path / "run"):
        found = {(name, "all"): mean for name, mean in evaluate(qrels, form, "all_trec").items() if name != "runid"}
        for name, values in evaluate(read_qrels(qrels), form, "all_trec", per_query=True).items():
            assert values.pop("999") == 0
            found |= {(name, qid): value for qid, value in values.items()}
        assert {key: float(f"{value:.4f}") for key, value in found.items()} == expected


@pytest.mark.slow
def test_evaluate_takes_the_names_of_ir_measures_and_agrees_with_it():
    ir_measures = pytest.importorskip("ir_measures")
    scores = {qid: {str(doc): rng.random() for doc in range(0, 400, 2)} for qid in QRELS}
    names = [
        "nDCG",
        "nDCG@10",
        "nDCG@100",
        "AP",
        "AP@20",
        "AP(rel=2)",
        "P@5",
        "P(rel=3)@5",
        "R@100",
        "R(rel=2)@100",
        "RR",
        "RR@3",
        "RR(rel=2)@10",
        "Bpref",
        "Rprec",
        "Success@2",
        "Judged@10",
        "SetP",
        "SetR",
        "SetF",
        "SetAP",
        "NumQ",
        "NumRet",
        "NumRel",
        "NumRelRet",
        "IPrec@0.2",
        "infAP",
        "nDCG(judged_only=True)@10",
        "P(rel=2,judged_only=True)@5",
    ]
    measures = list(map(ir_measures.parse_measure, names))
    expected = {measure: measure.calc_aggregate(QRELS, scores) for measure in measures}
    assert evaluate(QRELS, scores, measures) == pytest.approx(expected)
    assert evaluate(QRELS, scores, names) == pytest.approx(dict(zip(names, expected.values(), strict=True)))


def test_evaluate_by_eye(caplog):
    qrels, run = {"q1": {"a": 1, "b": 2}, 2: {"c": np.int64(1)}}, {"q1": {"x": 3, "b": np.float32(2)}, "q9": {"a": 1}}
    means = evaluate(qrels, run, ["RR@10", "recall.1,2", "P_2", "R(rel=2)@2"])
    assert means == {"RR@10": 0.25, "recall_1": 0, "recall_2": 0.25, "P_2": 0.25, "R(rel=2)@2": 0.5}
    assert caplog.text.count("lacks 1 of the 2 judged queries") == 1
    assert evaluate(qrels, run, "map", per_query=True) == {"map": {"q1": 0.25, "2": 0}}
    assert evaluate(qrels, {"q1": {}}, ["map", "RR@10", "judged.5"]) == {"map": 0, "RR@10": 0, "judged.5": 0}


@pytest.mark.pyserini
@pytest.mark.slow
def test_five_lines_give_the_published_figures_on_nfcorpus(shared_data, saved):
    folder = shared_data / "nfcorpus"
    run = GpuImpactSearcher(folder / "index.lucene9").retrieve(read_topics(folder / "topics.splade-v3.tsv.gz"))
    means = evaluate(folder / "qrels.txt", run, ["nDCG@10", "recall.1000"])
    assert means == pytest.approx({"nDCG@10": 0.3624, "recall.1000": 0.6172}, abs=5e-5)
    assert hashlib.sha256(saved(run)).hexdigest().startswith("722c4779ecc96e719af6a7f1fa6ad460")
    run = GpuLuceneSearcher(folder / "index.bm25").retrieve(read_topics(folder / "topics.tsv"))
    assert evaluate(folder / "qrels.txt", run, "nDCG@10")["nDCG@10"] == pytest.approx(0.3218, abs=5e-5)


ONE = {"q": {"d": 1}}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s: s.retrieve("topics.tsv"), "Found a str as the topics.*read_topics"),
        (lambda s: s.retrieve(["a query"]), "Found a list as the topics"),
        (lambda s: s.retrieve({1: "a", "1": "b"}), "Found the id 1 .* once"),
        (lambda s: s.retrieve({"q": 5}), "must be text or a dict"),
        (lambda s: s.retrieve(TOPICS, 0), "k must be"),
        (lambda s: s.retrieve(TOPICS, rm3=True, rocchio={}), "either `rm3` or `rocchio`"),
        (lambda s: s.retrieve(TOPICS, rm3=10), "`rm3` must be True, False or a dict"),
        (lambda s: s.retrieve(TOPICS, rm3={"terms": 3}), "no setting 'terms'. Choose from fb_terms"),
        (lambda s: s.retrieve(TOPICS, rocchio={"alpha": -1}), "alpha must be"),
        (lambda s: s.retrieve(TOPICS, min_idf="high"), "min_idf must be a number"),
        (lambda s: s.retrieve(TOPICS, filter={"q": ["d1"]}), "list as the filter of query q"),
        (lambda s: s.retrieve({"a b": "x"}).save("run"), "qid 'a b' cannot stand in a run"),
        (lambda s: Run(ONE).save("run", tag="my run"), "tag 'my run' cannot stand"),
        (lambda s: Run(ONE).save("run", format="kilt"), "trec or msmarco"),
        (lambda s: Run(ONE).save("."), "is a folder"),
        (lambda s: Run({"q": {"d": float("nan")}}), "gives the document d the score nan"),
        (lambda s: Run({"q": {"d": "high"}}), "the score 'high'"),
        (lambda s: Run({"q": ["d"]}), "list as the query q of the run"),
        (lambda s: evaluate(Run(ONE), ONE, "map"), "qrels first"),
        (lambda s: evaluate({"q": {"d": 0.5}}, ONE, "map"), "grades the document d 0.5"),
        (lambda s: evaluate({"q": {}}, ONE, "map"), "no judgments"),
        (lambda s: evaluate(ONE, {"other": {"d": 1}}, "map"), "no query in common"),
        (lambda s: evaluate(ONE, ONE, "nDGC@10"), "Unknown measure"),
        (lambda s: evaluate(ONE, ONE, "nDCG(dcg='exp-log2')@10"), "Cannot use .*rel=N"),
        (lambda s: evaluate(ONE, ONE, "gm_map", per_query=True), "no value for each query"),
        (lambda s: evaluate("absent.txt", ONE, "map"), "Found no qrels called absent.txt"),
        (lambda s: read_topics("absent.tsv"), "absent.tsv"),
        (lambda s: read_topics(TOPICS), "name or path of the topics"),
        (lambda s: read_topics("topics.tsv", format="tsv"), "Choose from default"),
        (lambda s: read_run("absent.txt"), "absent.txt"),
    ],
)
def test_a_mistake_is_named(searcher, tmp_path, monkeypatch, mistake, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GpuSparseError, match=message):
        mistake(searcher)
    assert not list(tmp_path.iterdir())


def test_a_repeated_docid_keeps_its_best_score_and_cannot_be_evaluated(tmp_path):
    index = write_index(tmp_path / "index", [("d", {"x": 1}), ("d", {"x": 5}), ("e", {"y": 1})])
    run = GpuImpactSearcher(index, device="cpu").retrieve({"q": "x"})
    assert run.to_dict() == {"q": {"d": 5}}
    with pytest.raises(GpuSparseError, match="twice.*remove_duplicates"):
        evaluate(ONE, run, "map")
    assert evaluate(ONE, run.shaped(remove_duplicates=True), "map") == {"map": 1}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rm3-fb-terms 5", "--rm3-fb-terms is a setting of RM3. Give it with --rm3"),
        ("--rm3 --rocchio --rm3-no-term-filter", "--rm3-no-term-filter is a setting of RM3"),
        ("--rm3 --rocchio-beta 1", "--rocchio-beta has no effect without --rocchio."),
        ("--rocchio --rocchio-gamma 1", "without --rocchio --rocchio-use-negative"),
    ],
)
def test_a_feedback_flag_that_would_have_no_effect_is_refused(flags, message):
    with pytest.raises(GpuSparseError, match=re.escape(message)):
        call("search", *search_flags("index", "topics", "run"), *flags.split())


@pytest.mark.parametrize("flag", ["--rm3-fb-docs=2.5", "--rm3-original-query-weight=2", "--rocchio-alpha=nan"])
def test_a_feedback_flag_is_checked(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        call("search", *search_flags("index", "topics", "run"), flag)
    assert f"{flag.partition('=')[0]}: it must be" in capsys.readouterr().err


def test_a_filter_under_a_mistyped_qid_is_refused_and_one_for_more_topics_is_not(toy_index):
    searcher, only_b = GpuImpactSearcher(toy_index), DocFilter(allow=["b"])
    with pytest.raises(GpuSparseError, match="`filter` names the query 'Q1', which is not among the topics"):
        searcher.retrieve({"q1": "y"}, filter={"Q1": only_b})
    assert searcher.retrieve({"q1": "y"}, filter={"q1": only_b, "q2": None}).to_dict() == {"q1": {"b": 7}}


def test_query_likelihood_for_one_call(tmp_path):
    index = write_text_index(tmp_path / "index", random_documents(0, 50))
    searcher, by_setter, topics = GpuLuceneSearcher(index), GpuLuceneSearcher(index), {"1": ["solar", "the"]}
    for options in ({"qld": True}, {"mu": 30}):
        by_setter.set_qld(options.get("mu", 1000))
        assert searcher.retrieve(topics, **options) == by_setter.retrieve(topics) != searcher.retrieve(topics)
    assert by_setter.retrieve(topics, qld=True) == by_setter.retrieve(topics)
    assert by_setter.retrieve(topics, qld=False) == searcher.retrieve(topics)
    with pytest.raises(GpuSparseError, match="Give one kind"):
        searcher.retrieve(topics, qld=True, k1=1)


def test_evaluate_takes_data_frames_and_tells_a_sweep_once_of_its_missing_queries(caplog):
    pd = pytest.importorskip("pandas")
    run, qrels = Run({"q1": {"x": 3, "a": 2}, "q2": {}}), {"q1": {"a": 1}, "q2": {"a": 1}}
    assert [evaluate(qrels, each, "RR") for each in (run, run.to_pandas(), run)] == [{"RR": 0.25}] * 3
    assert caplog.text.count("lacks 1 of the 2 judged queries") == 1
    frame = pd.DataFrame({"qid": ["q1", "q2"], "docno": ["a", "a"], "label": [1, 1]})
    assert evaluate(frame, run, ["RR", "Judged@2", "judged.2"]) == {"RR": 0.25, "Judged@2": 0.25, "judged.2": 0.5}
