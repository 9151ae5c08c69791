"""The string table, against Python's own strings."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini._index.strings import StringTable


@settings(max_examples=60)
@given(st.lists(st.text("a\0\n é😀～", max_size=3).flatmap(lambda text: st.sampled_from([text, "prefix" + text]))))
def test_a_string_table_keeps_sorts_and_finds_any_strings(strings):
    table = StringTable.of(strings)
    assert table.tolist() == table.to_numpy().tolist() == strings
    order = table.byte_order()
    assert order.tolist() == sorted(range(len(strings)), key=lambda row: strings[row].encode())
    assert table.repeats(order, per_task=2).tolist() == [row for row in order if strings[row] in strings[:row]]
    wanted = [*strings, "absent"]
    assert list(zip(*table.find(StringTable.of(wanted * 5), order), strict=True)) == [
        (row, place) for place, string in enumerate(wanted * 5) for row, each in enumerate(strings) if each == string
    ]
    assert table.rows_of(StringTable.of(wanted)).tolist() == [*map(strings.index, strings), -1]
    assert len(table.repeats(order)) == len(strings) - len(set(strings))
    assert table.cut_at("é").tolist() == [string.partition("é")[0] for string in strings]


def test_lists_of_any_kind_become_one_table():
    offsets, table = StringTable.of_lists([["a", "long" * 99], (), iter(["\ud800", ""]), np.array(["é"])])
    assert offsets.tolist() == [0, 2, 2, 4, 5]
    assert table.text.tobytes() == b"a" + b"long" * 99 + b"\xed\xa0\x80\xc3\xa9"
    assert np.diff(table.starts).tolist() == [1, 396, 3, 0, 2]


def test_bytes_that_are_not_utf8_are_replaced():
    table = StringTable(np.frombuffer(b"a\xffb", np.uint8), np.array([0, 2, 3]))
    assert table.tolist() == table.to_numpy().tolist() == ["a\ufffd", "b"]


def test_strings_that_differ_in_one_byte_are_told_apart():
    strings = ["a" * place + "b" + "a" * (size - place - 1) for size in range(1, 40) for place in range(size)]
    absent = [string.replace("b", letter) for letter in "ac" for string in strings]
    rows = StringTable.of(strings).rows_of(StringTable.of(strings + absent))
    assert rows.tolist() == [*range(len(strings)), *[-1] * len(absent)]
