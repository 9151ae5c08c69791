"""Making the index that Anserini's indexer would make, and appending to an index as it does."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from .._analysis.queries import PRETOKENIZED
from .._formats.anserini.collection import CollectionFiles
from .._formats.anserini.documents import CollectionClass, Document, Schema, in_batches
from .._index.commits import writing_index
from .._index.folder import check_replaceable, is_index
from .._index.index import Index
from .._index.manifest import Analysis, Method, Source, Traits
from .._index.opening import read_index
from .._index.sizes import STEP_SIZES, StepSizes
from .._index.vocabulary import Vocabulary
from .._index.writer import IndexWriter
from .._java.lucene_folder import is_lucene_index
from .._util.atomic import locking, scratch_folder
from .._util.errors import InputError
from .._util.progress import counted
from .additions import analysis_for
from .docids import last_of_each, with_fit_ids
from .indexer.inverter import Inverter, inverting
from .indexer.merging import copy_kept, copy_with_deletions
from .indexer.vectors import index_vectors
from .indexer.words import index_words
from .segments import Changes, commit_changes
from .update import ready_for_changes, updated_source

_KIND = "anserini"  # of the index's source
_MOST_DELETED = 0.2  # Lucene's merges drop deleted documents once they are a larger share than this

Fill = Callable[[Inverter], None]


@dataclass(frozen=True)
class Plan:
    """What Anserini's flags ask for."""

    folder: Path
    schema: Schema
    analysis: Analysis | None = None  # None for the default, which is the index's own when appending
    is_impact: bool = False
    has_unique_ids: bool = False
    optimizes: bool = False
    appends: bool = False
    overwrites: bool = False
    sizes: StepSizes = STEP_SIZES


def index_files(path: Path, plan: Plan) -> None:
    check_target(plan)
    files = CollectionFiles(path, plan.schema, plan.folder)
    is_whole_tokens = plan.is_impact and plan.analysis == Analysis(language=PRETOKENIZED) and not plan.schema.fields
    if plan.schema.collection == CollectionClass.VECTORS and is_whole_tokens:
        fill = partial(_fill_with_vectors, files)
    else:
        fill = partial(_fill_with_words, files.documents(), plan)
    with writing_index(
        plan.folder, Source(_KIND, str(path.resolve())), [path], plan.overwrites, sizes=plan.sizes
    ) as writer:
        _write(fill, plan, writer, str(path))


def index_documents(documents: Iterable[Document], plan: Plan) -> None:
    check_target(plan)
    if plan.appends and is_index(plan.folder):
        _append(documents, plan)
        return
    name = "What was added" if is_index(plan.folder) else None  # an empty index replaces none
    with writing_index(plan.folder, Source(_KIND), overwrite=plan.overwrites, sizes=plan.sizes) as writer:
        _write(partial(_fill_with_words, documents, plan), plan, writer, name)


def check_target(plan: Plan) -> None:
    """Raise an error unless the plan's index may be written. Anserini would replace whatever index is there."""
    if is_lucene_index(plan.folder):
        convert = "Convert it with `python -m gpusparse_pyserini.convert` and append to the result, or use Pyserini."
        remedy = convert if plan.appends else "Search it as it is, give another folder, or remove it first."
        raise InputError(f"{plan.folder} is a Lucene index, which is never written to. {remedy}")
    if plan.appends and is_index(plan.folder):
        _analysis_of_additions(read_index(plan.folder), plan)
    else:
        check_replaceable(plan.folder, plan.overwrites)


def _write(fill: Fill, plan: Plan, writer: IndexWriter, name: str | None) -> None:
    """The source with this `name` must have a document with a term. One with no name may leave the index empty."""

    def invert(into: IndexWriter) -> None:
        if not _invert(fill, plan, into).posting_count and name:
            raise InputError(f"{name} has no document with a term, so no index was written. Check the documents.")

    if not plan.has_unique_ids:
        invert(writer)
        return
    with writer.scratch_writer() as scratch:
        invert(scratch)
        everything = scratch.finish(Source(_KIND))
        is_kept = last_of_each(everything, {})  # an empty document replaces none
        are_dropped = plan.optimizes or np.count_nonzero(~is_kept) > _MOST_DELETED * len(is_kept)
        (copy_kept if are_dropped else copy_with_deletions)(everything, is_kept, writer)


def _invert(fill: Fill, plan: Plan, writer: IndexWriter) -> Inverter:
    writer.traits = Traits(has_store=True)  # as in Lucene, `doc` finds a document even if only its id is stored
    with inverting(writer, plan.schema.fields, plan.is_impact) as inverter:
        fill(inverter)
    if plan.is_impact:
        writer.method = Method()  # a language would mark it as an index for BM25
    return inverter


def _fill_with_words(documents: Iterable[Document], plan: Plan, inverter: Inverter) -> None:
    texts = in_batches(documents, plan.schema, plan.sizes.text_characters)
    index_words(with_fit_ids(texts), plan.analysis, inverter)


def _fill_with_vectors(files: CollectionFiles, inverter: Inverter) -> None:
    vocabulary = Vocabulary()
    vectors = with_fit_ids(files.vectors(vocabulary, inverter.writer.sizes))
    with closing(counted("Reading", vectors, lambda batch: len(batch.rows), "postings")) as batches:
        index_vectors(batches, vocabulary, None, inverter)


def _append(documents: Iterable[Document], plan: Plan) -> None:
    """Unlike an update, this replaces no document, whatever its id."""
    with locking(plan.folder), scratch_folder(plan.folder) as scratch:
        old, writer = ready_for_changes(plan.folder), IndexWriter(scratch, plan.sizes)
        plan = replace(plan, analysis=_analysis_of_additions(old, plan))
        source = old.source if old.source.kind == _KIND else updated_source(old)
        _invert(partial(_fill_with_words, documents, plan), plan, writer)
        changes = Changes(
            source, Method.of(plan.analysis), np.empty(0, np.int32), writer.finish(source), plan.optimizes
        )
        commit_changes(old, changes, plan.sizes)


def _analysis_of_additions(old: Index, plan: Plan) -> Analysis | None:
    if not old.holds_text:
        raise InputError(f"{old} is an index for impact search. Add vectors or texts to it with `update_index`.")
    return analysis_for(old, plan.analysis)
