"""JSON lines that are read many at a time give what they give one by one."""

import io
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuSparseError
from gpusparse_pyserini._formats.corpus.roles import Reading, TextReader
from gpusparse_pyserini._formats.json_objects import FileObjects, read_objects
from gpusparse_pyserini._formats.text import lines_of

DECODE = msgspec.json.Decoder(dict).decode
USUAL = [{"id": "d-1", "contents": "é\u2028"}, {"_id": "2", "title": "", "text": "x"}, {"text": "no id"}]
UNUSUAL = [{"id": 7, "contents": "x"}, {"id": " ", "contents": "x"}, {"_id": "2", "title": None, "text": ["a", "b"]}]
ODD_LINES = ["", " ", "7", "[", "],", '{"id": "a",', '"contents": "b"}', '{"id": "a", "contents": "\\ud800"}']
ODD_LINES += ['\ufeff{"id": "a", "contents": NaN}', '{"id": "a", "contents": "\udcff"}', *map(json.dumps, UNUSUAL)]
RUNS = st.builds(
    lambda record, end, count: [json.dumps(record, ensure_ascii=False) + end] * count,
    st.sampled_from(USUAL),
    st.sampled_from(["", " ", "\r"]),
    st.integers(1, 9),
)


def documents(records, batch_characters):
    """Each document's line, id, texts and JSON, or else the error."""
    reader = TextReader(Reading(), True, False, batch_characters)
    try:
        batches = list(reader.batches("file, line", records))
    except GpuSparseError as error:
        return str(error)
    columns = ((each.numbers, each.docids, each.titles, each.bodies, each.raws) for each in batches)
    return [document for batch in columns for document in zip(*batch, strict=True)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@settings(max_examples=150)
@given(
    runs=st.lists(RUNS | st.lists(st.sampled_from(ODD_LINES), max_size=1), max_size=5),
    end=st.sampled_from(["", "\n"]),
    batch_characters=st.sampled_from([1, 1000, 1 << 20]),
)
def test_blocks_give_the_documents_and_errors_of_single_lines(encoding, runs, end, batch_characters):
    text = "\n".join(line for run in runs for line in run) + end
    content = text.encode(encoding, "surrogatepass")
    one, other = (io.BufferedReader(io.BytesIO(content)) for _ in range(2))
    objects = read_objects("file", lines_of("file", one), lambda raw: (DECODE(raw), raw), "")
    expected = documents(((number, *both) for number, both in objects), batch_characters)
    assert documents(FileObjects("file", other, DECODE, ""), batch_characters) == expected


def test_a_line_past_the_limit_is_refused_after_whole_blocks():
    content = b'{"a": 1}\n' * 10_000 + b'{"a": "' + b"x" * (64 << 20) + b'"}\n'
    with pytest.raises(GpuSparseError, match="line 10001: longer than the limit of 67,108,864 characters"):
        list(FileObjects("file", io.BufferedReader(io.BytesIO(content)), DECODE, ""))
