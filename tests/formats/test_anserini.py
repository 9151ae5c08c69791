"""Our Jackson and jsoup, against the libraries in Anserini's jar."""

import json
import random
import struct

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gpusparse_pyserini._formats.anserini.documents import decode_record
from gpusparse_pyserini._formats.anserini.jackson import as_text, pretty
from gpusparse_pyserini._formats.anserini.jsoup import text_of
from support.lucene import java_class

pytestmark = pytest.mark.pyserini

TEXTS = st.text(st.sampled_from('aé"\\/u0\x1b\x7f\n\t\b\u2028😀'), max_size=8)
NUMBERS = st.integers() | st.floats(-1e30, 1e30) | st.sampled_from([1e-3, 9.99e-4, 1e7, 9999999.0, 1e22, -0.0])
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=8,
)
WORDS = [
    *["solar", "wind", "U.S.", " ", " ", "\n", "\n", "\t", "\xa0", "so\xadft", "é", "3 < 4", "a > b", "<3", "AT&T"],
    *["&amp;", "&amp", "&lt;b&gt;", "&hyph;", "&blank;", "&sect;5", "&copyright", "&copy ", "&nbsp;", "&frac12"],
    *["&#233;", "&#xE9", "&#150;", "&#1;", "&#xD800;", "&#99999999999;", "&#;", "&", "<BR>", "<HR>", "<P>", "</P>"],
    *["<!-- PJG <x> -->", "<?pi x?>", "<![CDATA[a  <b>]]>", "<X/>", "<TD>", "</DIV>", "</ x>"],
    *["<script>if (a<b) c</script>", "<TITLE> a  <B>b</B> &amp;</TITLE>", "<PRE>\na  b</PRE>"],
]
TAGS = ["TEXT", "HEADLINE", "HL", "DATE", "F P=102", 'FIG ID="a>b"', "TI", "H3", "DIV", "SECTION", "CENTER", "SPAN"]


def random_markup(rng, depth=3):
    if not depth or rng.random() < 0.3:
        return rng.choice(WORDS)
    inner = "".join(random_markup(rng, depth - 1) for _ in range(rng.randint(0, 4)))
    tag = rng.choice([each for each in TAGS if each != "H3" or depth == 1])
    return f"<{tag}>{inner}</{tag.split()[0]}>"


@given(st.dictionaries(TEXTS, VALUES, max_size=4))
@example({"least": 5e-324, "next": 1e-323, "round": 2e23})
def test_json_is_printed_as_jackson_prints_it(record):
    text = json.dumps(record)
    node = java_class("com.fasterxml.jackson.databind.ObjectMapper")().readTree(text)
    assert pretty(decode_record(text)) == node.toPrettyString()
    assert list(map(as_text, record.values())) == [each.asText() for each in node.elements()]


def test_any_double_is_printed_as_java_prints_it():
    rng, mapper = random.Random(0), java_class("com.fasterxml.jackson.databind.ObjectMapper")()
    numbers = [struct.unpack("d", struct.pack("Q", rng.randrange(1 << 52, 2047 << 52)))[0] for _ in range(2000)]
    assert pretty(numbers) == mapper.readTree(json.dumps(numbers)).toPrettyString()


def test_markup_gives_jsoups_text():
    rng, jsoup = random.Random(0), java_class("org.jsoup.Jsoup")
    table = "<TABLE>\n<TR><TD>a</TD><TD>b</TD></TR>\n</TABLE>c"
    for markup in [table, "if a <b then", "<HEAD>a</HEAD>\n<HEAD>b</HEAD>", *(random_markup(rng) for _ in range(2000))]:
        assert text_of(markup) == jsoup.parse(markup).text(), markup
