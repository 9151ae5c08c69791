"""The quick reader of runs gives what the row-by-row reader gives, or declines."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusparse_pyserini import GpuSparseError
from gpusparse_pyserini._formats.runs import reader as run_reader

numbers = st.one_of(
    st.from_regex(r"[0-9]{1,18}(\.[0-9]{0,18})?", fullmatch=True),
    st.floats(allow_nan=False).map(repr),
    st.sampled_from(["0.1", "999999999999999", "9007199254740993", "900719925474099.3", ".5", "+1", "1_0"]),
)
queries = st.dictionaries(st.sampled_from(["d1", "d#2", "3", "d,4", "d" * 40]), numbers, min_size=1)
runs = st.dictionaries(st.sampled_from(["1", "10", "q2"]), queries, min_size=1)
FORMS = ["{0} Q0 {1} {2} {3} tag{2}", "{0}\tQ0\t{1}\t{2}\t{3}\tt", "{0}\t{1}\t{2}", "{0} {1} {3}"]
FAULTS = [
    "",
    "# a comment",
    "1 Q0 d1 9 nan t",
    "1 Q0 d1 9 1 t",
    "1 Q0 é 9 1 t",
    '7 Q0 "x" 9 1 t',
    "7  Q0 x 9 1 t",
    "7\0",
]


def outcome(path):
    try:
        run = run_reader.read_run_file(path, block_bytes=30)
    except GpuSparseError as error:
        return str(error)
    rows = [
        (qid, hits.docids.tolist(), hits.ranks.tobytes(), hits.scores.tobytes()) for qid, hits in run.rankings.items()
    ]
    return run.tag, rows


@given(
    runs, st.sampled_from(FORMS), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.none() | st.sampled_from(FAULTS)
)
def test_both_readers_agree(tmp_path_factory, run, form, ending, is_ended, fault):
    lines = [
        form.format(qid, docid, rank, hits[docid]) for qid, hits in run.items() for rank, docid in enumerate(hits, 1)
    ]
    path = tmp_path_factory.mktemp("runs") / "run"
    path.write_bytes((ending.join(lines + [fault] * (fault is not None)) + ending * is_ended).encode())
    with pytest.MonkeyPatch.context() as patch:
        quick = outcome(path)
        patch.setattr(run_reader, "read_plain_run", lambda *_: None)
        assert quick == outcome(path)


@pytest.mark.parametrize("form", FORMS)
def test_a_plain_run_is_not_read_row_by_row(tmp_path, monkeypatch, form):
    (tmp_path / "run").write_text("".join(form.format(n // 4, f"d{n}", n % 4 + 1, 9.5 - n) + "\n" for n in range(9)))
    monkeypatch.delattr(run_reader, "_read_hits")
    assert [docids for _, docids, *_ in outcome(tmp_path / "run")[1]][1:] == [["d4", "d5", "d6", "d7"], ["d8"]]
