"""Topics between tags: TREC's <top>, CACM's <DOC>, and the XML <topic> of TREC Web and TREC-COVID."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from ..._util.errors import FirstWarnings, InputError
from ..text import Block, Head, Lines
from .fields import ID_NAMES, Entry

_log = logging.getLogger(__name__)

_TOPIC_TAG = re.compile(r"<(/?)(top|topic|doc)(?:\s[^<>]*)?>", re.IGNORECASE)
_TAG = re.compile(r"<(/?[A-Za-z][\w.-]*)(?:\s[^<>]*)?>")
_ID_TAG = re.compile(r"<(num|docno)>", re.IGNORECASE)
_DOCUMENT = re.compile(r"</docno>(?:\s*<text>)?", re.IGNORECASE)
_NUMBER = re.compile(r"[^\W\d]*-?0*(\d+)")
_XML_QUERIES = ("query", "title", "question", "text")


def has_tagged_topics(head: Head) -> bool:
    """Whether the first line starts with < and has no tab, or any line of `head` starts with a topic's tag."""
    first = head[0][1].strip()
    return (first.startswith("<") and "\t" not in first) or any(_TOPIC_TAG.match(line.lstrip()) for _, line in head)


def parse_tagged(path: Path, lines: Lines) -> Iterator[Entry]:
    warn = FirstWarnings(_log)
    for tag, block in _blocks(path, _without_comments(lines)):
        number, text = block.line_numbers[0], block.text()
        place = f"{path}, line {number}"
        if tag == "topic":
            yield Entry(number, *_xml_topic(text, place))
        else:
            yield Entry(number, *_trec_topic(text, place, warn))


def _without_comments(lines: Lines) -> Lines:
    """The lines without each <!-- comment -->, which may hold whole topics."""
    is_open = False
    for number, line in lines:
        kept = []
        for piece in re.split("(<!--|-->)", line):
            if not is_open and piece != "<!--":
                kept.append(piece)
            is_open = piece == "<!--" or (is_open and piece != "-->")
        yield number, "".join(kept)


def _blocks(path: Path, lines: Lines) -> Iterator[tuple[str, Block]]:
    """Yield each topic's tag and its text from that tag on. Its end tag, the next topic or the file's end closes it."""
    tag, block = "", Block(path)
    for number, line in lines:
        start = 0
        for found in [*_TOPIC_TAG.finditer(line), None]:
            if found and tag and found[2].lower() != tag:  # such as a <topic> field inside a <top>
                continue
            text = line[start : found.start() if found else None]
            if tag and text:
                block.add(number, text)
            elif _ID_TAG.search(text):
                raise InputError(f"{path}, line {number}: this topic has no <top> or <DOC> before it. Add one.")
            if found:
                if tag:
                    yield tag, block
                tag, block, start = "" if found[1] else found[2].lower(), Block(path), found.start()
    if tag:
        yield tag, block


def _trec_topic(text: str, place: str, warn: FirstWarnings) -> tuple[str, str]:
    """The id and query of a <top> or a <DOC>. They are not XML: a field ends at the next tag."""
    _, *parts = _TAG.split(text)
    fields = [(name.lower(), " ".join(value.split())) for name, value in zip(parts[::2], parts[1::2], strict=True)]
    labels = [value for name, value in fields if name in ("num", "docno")]
    titles = [value for name, value in fields if name.endswith("title") and name[0] != "/"]
    titles += [value for name, value in fields if name == "query"]
    document = _DOCUMENT.split(text, maxsplit=1)[1:]
    if len(labels) != 1 or not labels[0] or not (titles or document):
        raise InputError(f"{place}: a topic needs a <num> and a <title>, or a <DOCNO>, once each. Correct it.")
    label = re.sub(r"(?i)^(?:number|topic)\b\s*:?|^.*:", "", labels[0]).strip()
    number = _NUMBER.fullmatch(label.replace(" ", ""))
    qid = number[1] if number else label  # these formats pad and prefix their numbers, and their qrels do not
    if not titles:
        return qid, re.sub(r"(?i)</text>", "", document[0]).strip()
    title = re.sub(r"(?i)^(?:topic|title)\s*:", "", titles[0]).strip()
    if ":" in title:
        warn("colon", f"{place}: the whole title is searched. Pyserini would drop what comes before its colon.")
    return qid, title


def _xml_topic(text: str, place: str) -> tuple[str, str]:
    try:
        topic = ElementTree.fromstring(text + f"</{text[1:6]}>")
    except ElementTree.ParseError as error:
        problem = str(error).partition(":")[0]
        raise InputError(
            f"{place}: this topic is not valid XML ({problem}). Write & as &amp;, and < as &lt;."
        ) from error
    fields = {child.tag.lower(): "".join(child.itertext()) for child in reversed(topic)}
    fields |= {name.lower(): value for name, value in topic.attrib.items()}
    qid = next((fields[name] for name in ("number", "num", *ID_NAMES) if name in fields), None)
    queries = [fields[name] for name in _XML_QUERIES if name in fields]
    if qid is None or not queries:
        raise InputError(f'{place}: no number or no query. Write <topic number="1"><query>the text</query></topic>.')
    return qid.strip(), " ".join(next(filter(str.strip, queries), "").split())
