"""Pyserini's `LuceneIndexer`, which indexes documents that a program gives it one by one."""

import argparse
import json
import logging
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Self

import msgspec

from .._formats.anserini.documents import CollectionClass, Document, Generator, decode_record
from .._formats.anserini.jackson import pretty
from .._index.folder import is_index
from .._ingest.anserini import Plan, check_target, index_documents
from .._ingest.docids import check_ids
from .._util.atomic import write_errors
from .._util.errors import GpuSparseError, InputError
from .._util.lenient_json import decode_leniently, whole_characters
from .index_flags import add_index_flags, plan_of, with_two_dashes

_log = logging.getLogger(__name__)

_ENGLISH_IN_THIS_CLASS = ("ha", "so", "yo")  # Anserini's command and its searcher split these at whitespace


class ObjectNode(dict[str, Any]):
    """A JSON object, with the methods of Jackson's class that build and print one."""

    def put(self, name: str, value: Any) -> Self:
        self[name] = value
        return self

    set = put

    def toString(self) -> str:
        return json.dumps(self, ensure_ascii=False, separators=(",", ":"))

    def toPrettyString(self) -> str:
        return pretty(self)


class JacksonObjectMapper:
    """Makes the JSON objects that `LuceneIndexer.add_doc_json` takes, without Java."""

    def createObjectNode(self) -> ObjectNode:
        """An empty object. Its `put(name, value)` sets a field, and returns the object."""
        return ObjectNode()

    def readTree(self, text: str) -> ObjectNode:
        """The object that a JSON text spells."""
        return ObjectNode(json.loads(text))


class LuceneIndexer:
    """Builds an index of texts for `LuceneSearcher`. Documents wait on the index's disk, and `close` indexes them.

    A call with a bad document raises an error, and adds none of its documents.

    Args:
        index_dir: A folder that is new, empty, or holds a converted index. A Lucene index is never written to.
        args: Flags of the index command, such as `["-index", "folder", "-storeRaw"]`. Replacing an index that
            `update_index` has changed needs `-overwrite` among them.
        append: Add to the index in the folder, if there is one. As in Pyserini, documents with one id are all kept.
        threads: Has no effect, since all cores are used.
    """

    def __init__(
        self,
        index_dir: str | os.PathLike[str] | None = None,
        args: Sequence[str] | None = None,
        append: bool = False,
        threads: int = 8,
    ) -> None:
        self.index_dir, self.args, self.mapper = index_dir, args, JacksonObjectMapper()
        self._plan = _plan(index_dir, args or (), append)
        check_target(self._plan)
        self._generator, self._lock = Generator(self._plan.schema), threading.Lock()
        self._count = self._end = 0  # of the documents in the spool
        with write_errors(self._plan.folder):
            self._plan.folder.mkdir(parents=True, exist_ok=True)
            self._spool = tempfile.TemporaryFile(dir=self._plan.folder)  # noqa: SIM115 - `close` closes it

    def add_doc_raw(self, doc: str) -> None:
        """Add a document that is the JSON text of an object with `id` and `contents`."""
        self.add_batch_raw([doc])

    def add_doc_dict(self, doc: Mapping[str, str]) -> None:
        """Add a dict's `id` and `contents`. As in Pyserini, its other fields are not read."""
        self.add_batch_dict([doc])

    def add_doc_json(self, node: Any) -> None:
        """Add an object from a `JacksonObjectMapper`, ours or Pyserini's."""
        self.add_batch_json([node])

    def add_batch_raw(self, docs: Iterable[str]) -> None:
        """`add_doc_raw` for each document."""
        self._add(docs, _record_of_text)

    def add_batch_dict(self, docs: Iterable[Mapping[str, str]]) -> None:
        """`add_doc_dict` for each document."""
        self._add(docs, _record_of_dict)

    def add_batch_json(self, nodes: Iterable[Any]) -> None:
        """`add_doc_json` for each object."""
        self._add(nodes, _record_of_node)

    def close(self) -> None:
        """Index the documents. The index appears or changes only now, in one step. After an error, call it again."""
        with self._lock:
            if self._spool.closed:
                return
            if self._count or not (self._plan.appends and is_index(self._plan.folder)):
                index_documents(self._spooled(), self._plan)
            self._spool.close()

    def _add(self, given: Iterable[Any], record_of: Callable[[Any], Mapping[str, Any]]) -> None:
        with self._lock:
            if self._spool.closed:
                raise GpuSparseError("This indexer is closed. Make a new one, with append=True to add to its index.")
            documents = []
            for number, each in enumerate(given, self._count):
                try:
                    record = record_of(each)
                except (TypeError, ValueError, RecursionError, msgspec.DecodeError) as error:
                    raise InputError(f"Document {number}: {error}. {self._generator.remedy}") from error
                documents.append(self._generator.of_json(f"Document {number}", record))
            check_ids([each.docid for each in documents], lambda row: documents[row].place, lambda *_: None)
            with write_errors(self._plan.folder):
                self._spool.seek(self._end)  # over anything that a failed call wrote
                pickle.dump(documents, self._spool)
            self._count, self._end = self._count + len(documents), self._spool.tell()

    def _spooled(self) -> Iterator[Document]:
        self._spool.seek(0)
        while self._spool.tell() < self._end:
            yield from pickle.load(self._spool)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"LuceneIndexer cannot use its arguments: {message}. Give `index_dir`, or Anserini's flags.")


def _plan(index_dir: str | os.PathLike[str] | None, words: Sequence[str], append: bool) -> Plan:
    parser = _Parser(add_help=False)
    add_index_flags(parser)
    parser.add_argument("--quiet", action="store_true")
    index = [] if index_dir is None else [f"--index={os.fspath(index_dir)}"]
    args = parser.parse_args(
        [*index, *with_two_dashes(map(str, words)), "--input=", f"--collection={CollectionClass.JSON}"]
    )
    if args.language in _ENGLISH_IN_THIS_CLASS:
        raise InputError(
            f"Pyserini's LuceneIndexer ignores -language {args.language}. Leave it out for English's analyzer, or give "
            "-pretokenized in its place to split at whitespace, as the searcher does for that language."
        )
    for name in ("impact", "uniqueDocid"):
        if getattr(args, name):
            _log.warning(f"As in Pyserini, -{name} has no effect on a LuceneIndexer.")
    plan = plan_of(args)
    return replace(
        plan, folder=plan.folder.absolute(), appends=append or args.append, is_impact=False, has_unique_ids=False
    )


def _record_of_text(text: Any) -> Mapping[str, Any]:
    if not isinstance(text, str | bytes):
        raise TypeError(f"it is a {type(text).__name__}, and not JSON text")
    return decode_leniently(decode_record, text)


def _record_of_dict(fields: Any) -> Mapping[str, Any]:
    if not isinstance(fields, Mapping):
        raise TypeError(f"it is a {type(fields).__name__}, and not a dict")
    record = {name: fields[name] for name in ("id", "contents") if name in fields}
    for name, text in record.items():
        if not isinstance(text, str):
            raise TypeError(f"its `{name}` is {repr(text)[:40]}, and not a string")
        record[name] = str(text) if text.isascii() else whole_characters(text)
    return record


def _record_of_node(node: Any) -> Mapping[str, Any]:
    if not hasattr(node, "toString"):
        raise TypeError(f"it is a {type(node).__name__}, and not an object from a JacksonObjectMapper")
    return _record_of_text(node.toString())
