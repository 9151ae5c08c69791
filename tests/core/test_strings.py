"""The string table, against Python's own strings."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini._core.strings import StringTable, string_array


@settings(max_examples=60)
@given(st.lists(st.text("a\0\n é😀～", max_size=3).flatmap(lambda text: st.sampled_from([text, "prefix" + text]))))
def test_a_string_table_keeps_sorts_and_finds_any_strings(strings):
    table = StringTable.of(strings)
    assert table.tolist() == string_array([table]).tolist() == strings
    order = table.byte_order()
    assert order.tolist() == sorted(range(len(strings)), key=lambda row: strings[row].encode())
    wanted = [*strings, "absent"]
    for string, first, last in zip(wanted, *table.find(StringTable.of(wanted), order), strict=True):
        assert order[first:last].tolist() == [row for row, each in enumerate(strings) if each == string]
    assert table.rows_of(StringTable.of(wanted)).tolist() == [*map(strings.index, strings), -1]
    assert len(table.repeats(order)) == len(strings) - len(set(strings))
    assert table.cut_at("é").tolist() == [string.partition("é")[0] for string in strings]


def test_bytes_that_are_not_utf8_are_replaced():
    table = StringTable(np.frombuffer(b"a\xffb", np.uint8), np.array([0, 2, 3]))
    assert table.tolist() * 2 == string_array([table, table]).tolist() == ["a\ufffd", "b"] * 2
