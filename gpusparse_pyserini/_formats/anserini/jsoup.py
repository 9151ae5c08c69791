"""The text of a TREC document's markup, as the HTML parser jsoup 1.15 gives it to Anserini.

No tree is built: tags only decide where a space goes. So text that jsoup moves out of a malformed table stays in place.
"""

import html
import re
from collections import deque
from html.entities import html5

from ..._index.vocabulary import JAVA_BLANKS


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TABLE_PARTS = _names("caption col colgroup tbody td tfoot th thead tr")
_PARAGRAPH_ENDERS = _names(
    "address article aside blockquote center dd details dir div dl dt fieldset figcaption figure footer form h1 h2 h3 "
    "h4 h5 h6 header hgroup hr li listing main menu nav ol p pre section ul"
)
_OTHER_BLOCKS = _names("applet audio canvas del ins link marquee math meta noscript svg table title video")
_BLOCKS = _TABLE_PARTS | _PARAGRAPH_ENDERS | _OTHER_BLOCKS
_EMPTY = _names("area base br col embed hr img input link meta param source track wbr")
_DEEPEST = 256  # open elements that an end tag can close

_ATTRIBUTES = r"""(?:=\s*"[^"]*"?|=\s*'[^']*'?|[^>])*+(?:>|\Z)"""
_MARKUP = re.compile(
    rf"""<(?: !--(?:-?>|.*?(?:--!?>|\Z))
        | !\[CDATA\[(?P<cdata>.*?)(?:]]>|\Z)
        | (?:[!?]|/(?=[^a-z]))[^>]*>?
        | (?P<code>script|style)(?=[\s/>]){_ATTRIBUTES}.*?(?:</(?P=code)\s*>|\Z)
        | (?P<end>/?)(?P<name>[a-z][^\s/<>]*+)(?:\s*(?=<)|{_ATTRIBUTES}) )""",
    re.ASCII | re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_TITLE_END = re.compile(r"</title\s*>", re.IGNORECASE)
_START_OR_NOTHING = re.compile(r"(?=<[a-zA-Z])|\Z")
_REFERENCE = re.compile(r"&(?:#(?:([0-9]+)|[xX]([0-9a-fA-F]+))|([^\W\d_]+[0-9]*))(;?)")
_SPACES = re.compile(r"[ \t\n\f\r\xa0]+")
_INVISIBLE = re.compile("[\xad\u200b]")


def text_of(markup: str) -> str:
    """`Jsoup.parse(markup).text()`."""
    text, at = _Text(), 0
    last_title_end = max((end.start() for end in _TITLE_END.finditer(markup)), default=-1)
    while found := _MARKUP.search(markup, at):
        text.add(_unescaped(markup[at : found.start()]))
        name, at = (found["name"] or "").lower(), found.end()
        if found["end"]:
            text.close(name)
        elif name:
            text.open(name, found[0].endswith("/>"))
            if name == "pre" and markup.startswith("\n", at):
                at += 1
            elif name == "title" and not found[0].endswith("/>"):  # tags in a title are text, if it is ever closed
                end = (_TITLE_END if at <= last_title_end else _START_OR_NOTHING).search(markup, at)
                assert end
                text.add(_unescaped(markup[at : end.start()]), as_it_is=True)
                text.close(name)
                at = end.end()
        elif found["code"]:
            text.space()
        elif found["cdata"]:
            text.add(found["cdata"], as_it_is=True)
        else:
            text.follows_block = False  # a comment is between them
    text.add(_unescaped(markup[at:]))
    return "".join(text.pieces).strip(JAVA_BLANKS)


class _Text:
    """Gathers text. A space goes before a block, and after one that text follows at once."""

    def __init__(self) -> None:
        self.pieces = [" "]
        self._open = deque[str](maxlen=_DEEPEST)  # the innermost first
        self.follows_block = False

    def add(self, text: str, as_it_is: bool = False) -> None:
        if text and self.follows_block:
            self.space()
        if not as_it_is and "pre" not in self._open:
            text = _SPACES.sub(" ", text if text.isascii() else _INVISIBLE.sub("", text))
            text = text.removeprefix(" ") if self.pieces[-1][-1] == " " else text
        if text:
            self.pieces.append(text)

    def space(self) -> None:
        self.follows_block = False
        if self.pieces[-1][-1] != " ":
            self.pieces.append(" ")

    def open(self, name: str, is_empty: bool) -> None:
        if name in ("html", "head", "body") or (name in _TABLE_PARTS and "table" not in self._open):
            return
        if name in _PARAGRAPH_ENDERS and "p" in self._open:
            self.close("p")
        if name in _BLOCKS or name == "br":
            self.space()
        if is_empty or name in _EMPTY:
            self.follows_block = name in _BLOCKS
        else:
            self.follows_block = False
            self._open.appendleft(name)

    def close(self, name: str) -> None:
        if name not in self._open:
            if name in ("p", "br"):  # which HTML takes for an element
                self.space()
            return
        inner = list(self._open)[: self._open.index(name)]
        if name in _BLOCKS or _BLOCKS.isdisjoint(inner):
            for _ in range(1 + len(inner)):
                self._open.popleft()
            self.follows_block = name in _BLOCKS


def _unescaped(text: str) -> str:
    """Unlike `html.unescape`, this keeps control characters, and leaves "&copyright" as it is."""

    def character(reference: re.Match[str]) -> str:
        decimal, hexadecimal, name, semicolon = reference.groups()
        if name:
            return html5.get(name + semicolon, reference[0])
        code = int((decimal or hexadecimal).lstrip("0")[:8] or "0", 10 if decimal else 16)
        return html.unescape(f"&#{code};") or chr(code)

    return _REFERENCE.sub(character, text)
