"""The routes: Search-R1's, those of Pyserini 2 and of Pyserini 1, and our own.

A request's text is only ever a query, a docid or a name to compare. Nothing here opens a path.
"""

from collections.abc import Collection
from functools import partial
from typing import Any, TypeVar

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from starlette.convertors import PathConvertor, register_url_convertor

from .._query.similarity import Bm25
from .._util.lenient_json import decode_leniently
from .description import as_page, described
from .documents import as_pyserini_doc, as_record
from .filters import filters_of_body, one_filter
from .guard import json_response
from .limits import Refusal
from .messages import (
    LOGGED_PARAMETERS,
    Candidate,
    DocAnswer,
    DocParameters,
    Fields,
    Health,
    Query,
    RetrieveAnswer,
    RetrieveRequest,
    ScoredDocument,
    SearchAnswer,
    SearchParameters,
    Version1Answer,
    Version1Candidate,
    Version1Query,
    Version1Request,
    Weights,
)
from .service import Found, Scoring, Service

_SEARCH_R1_TOPK = 3

Message = TypeVar("Message")


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # Starlette's stops at a line break, which a docid from Lucene may hold


register_url_convertor("docid", _AnyText())
router = APIRouter()


@router.post("/retrieve", **described(RetrieveAnswer, body=RetrieveRequest))
async def retrieve(request: Request) -> Response:
    """Search-R1's route: the best documents for each of many queries."""
    service, asked = _service(request), await _body(request, RetrieveRequest)
    filters = filters_of_body(asked.where, len(asked.queries), service.limits)

    def write(found: Found) -> Any:
        rows: list[list[Any]]
        if asked.return_scores:
            rows = [[ScoredDocument(as_record(hit.docid, fields), hit.score) for hit, fields in row] for row in found]
        else:
            rows = [[as_record(hit.docid, fields) for hit, fields in row] for row in found]
        return msgspec.Raw(memoryview(msgspec.json.encode(rows))[1:-1])  # the rows, without the brackets of their list

    parts = await service.search(asked.queries, asked.topk or _SEARCH_R1_TOPK, write, filters)
    return json_response(RetrieveAnswer(parts if asked.queries else []))


@router.get("/v1/{index}/search", **described(SearchAnswer, parameters=SearchParameters))
async def search(request: Request, index: str) -> Response:
    """Pyserini's route: the best documents for one query."""
    service, asked = _service(request, index), _parameters(request, SearchParameters)
    if (asked.k1 is None) != (asked.b is None):
        raise Refusal(400, "Give both k1 and b, or neither.")
    bm25 = None if asked.k1 is None or asked.b is None else Bm25(asked.k1, asked.b)
    scoring = Scoring(bm25, asked.retriever) if bm25 or asked.retriever else None
    if len(wheres := request.query_params.getlist("where")) > 1:
        raise Refusal(400, "`where` is given twice. Join the filters with $and.")
    doc_filter = one_filter(wheres[0], service.limits) if wheres else None  # a blank one is an error

    def write(found: Found) -> Response:
        candidates = [
            Candidate(hit.docid, hit.score, rank, as_pyserini_doc(fields, asked))
            for rank, (hit, fields) in enumerate(found[0], 1)
        ]
        return json_response(SearchAnswer("v1", index, {"text": asked.query}, candidates))

    return (await service.search([_text_or_weights(asked.query)], asked.hits, write, doc_filter, scoring))[0]


@router.get("/v1/{index}/doc/{docid:docid}", **described(DocAnswer, parameters=DocParameters))
async def document(request: Request, index: str, docid: str) -> Response:
    """Pyserini's route: one stored document."""
    service, asked = _service(request, index), _parameters(request, DocParameters)
    return json_response(DocAnswer("v1", index, docid, as_pyserini_doc(service.stored_fields(docid), asked)))


@router.post("/v1/indexes/{index}/search", **described(Version1Answer, body=Version1Request))
async def search_as_pyserini_1(request: Request, index: str) -> Response:
    """The route of Pyserini 1: the best documents for one query."""
    service, asked = _service(request, index), await _body(request, Version1Request)
    text = asked.query if isinstance(asked.query, str) else msgspec.json.encode(asked.query).decode()

    def write(found: Found) -> Response:
        candidates = [
            Version1Candidate(hit.docid, hit.score, as_record(hit.docid, fields).get("contents", ""))
            for hit, fields in found[0]
        ]
        return json_response(Version1Answer(Version1Query(asked.qid, text), candidates))

    return (await service.search([asked.query], asked.hits, write))[0]


@router.get("/v1/indexes/{index}/documents/{docid:docid}", **described(Fields))
async def document_as_pyserini_1(request: Request, index: str, docid: str) -> Response:
    """The route of Pyserini 1: one stored document."""
    _refuse_unknown_parameters(request, ())
    return json_response(as_record(docid, _service(request, index).stored_fields(docid)))


@router.get("/health", **described(Health))
async def health(request: Request) -> Response:
    """Answers once the index is ready. This route needs no API key."""
    service = _service(request)
    counts = service.scheduler.waiting, service.request_count, service.scheduler.batch_count
    return json_response(Health("stale" if service.is_stale else "ok", service.pipeline.index.commit, *counts))


@router.get("/docs", include_in_schema=False)
async def docs(request: Request) -> Response:
    return HTMLResponse(as_page(request.app.openapi()))


def _service(request: Request, index: str | None = None) -> Service:
    service: Service = request.app.state.service
    if index is not None and index != service.name:
        raise Refusal(400, f"There is no index {index!r} here. This server has {service.name!r}.")
    return service


async def _body(request: Request, kind: type[Message]) -> Message:
    _refuse_unknown_parameters(request, ())
    try:
        # As null, a NaN in place of a filter would mean no filter. As an empty object, it is refused.
        return decode_leniently(partial(msgspec.json.decode, type=kind, strict=False), await request.body(), nan={})
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, f"Cannot use the request's body: {error}. /docs describes it.") from None


def _parameters(request: Request, kind: type[DocParameters]) -> Any:
    # Pyserini takes a search's parameters for a document too. They cannot change the answer.
    for_pyserini = set(SearchParameters.__struct_fields__) - {"where"}
    _refuse_unknown_parameters(request, (*kind.__struct_fields__, *for_pyserini, *LOGGED_PARAMETERS))
    given = {name: value for name, value in request.query_params.items() if value.strip()}  # a blank is no value
    try:
        asked = msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"Cannot use the request's parameters: {error}. /docs describes them.") from None
    if asked.max_doc_length and not asked.parse:
        raise Refusal(400, "max_doc_length cuts a parsed document. Leave out either that or parse=false.")
    return asked


def _refuse_unknown_parameters(request: Request, known: Collection[str]) -> None:
    """One that was ignored could give the caller hits that it meant to exclude."""
    for name in request.query_params if request.scope["query_string"] else ():
        if name not in known:
            raise Refusal(400, f"This route has no parameter {name[:80]!r}. Leave it out; /docs describes the routes.")


def _text_or_weights(query: str) -> Query:
    if not query.lstrip().startswith("{"):
        return query
    try:
        return msgspec.json.decode(query, type=Weights)
    except (msgspec.ValidationError, RecursionError) as error:
        raise Refusal(400, f"Cannot use the query as a JSON object of weights: {error}.") from None
    except msgspec.DecodeError:
        return query
