"""TREC's documents: `<DOC>` blocks of SGML, each with a `<DOCNO>`."""

import html
import re
from collections.abc import Iterator

from ..._util.errors import InputError
from ..text import Lines
from ..text import Record as Block
from .files import TREC_START
from .roles import Record

_INDEXED_TAGS = ("text", "headline", "title", "hl", "head", "ttl", "dd", "date", "lp", "leadpara")  # by Anserini
_END = re.compile(r"(?<=</DOC>)", re.IGNORECASE)
_TAG = re.compile(r"<(/?)([a-zA-Z]\w*)[^<>]*>|<!--[^<>]*-->")


def trec_records(name: str, lines: Lines) -> Iterator[Record]:
    block = Block(name)
    for number, line in lines:
        for piece in filter(str.strip, _END.split(line)):
            if bool(TREC_START.match(piece + " ")) == bool(block.characters):
                raise _unpaired(name, block.line_numbers[0] if block.characters else number)
            block.add(number, piece)
            if piece.upper().endswith("</DOC>"):
                yield block.line_numbers[0], _fields(block.text()), None
                block = Block(name)
    if block.characters:
        raise _unpaired(name, block.line_numbers[0])


def _fields(block: str) -> dict[str, str]:
    """`contents` has the elements that Anserini indexes, or else all text but the id. Others keep their tags' names."""
    pieces: dict[str, list[str]] = {}
    open_tags: list[str] = []
    for text, slash, tag in zip(*[iter([*_TAG.split(block), None, None])] * 3, strict=True):
        if text.strip():
            is_indexed = any(each in _INDEXED_TAGS for each in open_tags)
            pieces.setdefault("contents" if is_indexed else [*open_tags, "", ""][1], []).append(html.unescape(text))
        if tag and not slash:
            open_tags.append(tag.lower())
        elif tag and tag.lower() in open_tags:  # HTML leaves some tags open
            del open_tags[open_tags.index(tag.lower()) :]
    fields = {name: "\n".join(map(str.strip, texts)) for name, texts in pieces.items()}
    if "contents" not in fields:
        others = [name for name in fields if name not in ("docno", "docid", "dochdr", "docoldno")]
        fields["contents"] = "\n".join([fields.pop(name) for name in others])
    return {"id": fields.pop("docno", ""), **fields}


def _unpaired(name: str, number: int) -> InputError:
    return InputError(f"{name}, line {number}: <DOC> and </DOC> do not pair up. The file may be damaged or cut short.")
