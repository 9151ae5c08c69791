"""What requests and answers hold. These types check requests, and are the OpenAPI description's schemas."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, field

from .._query.batch import WEIGHT_LIMIT
from .._util.arguments import Count, Parameter, Positive, Share
from .filters import NO_FILTER

Weights = dict[str, Annotated[float, Meta(ge=0, lt=WEIGHT_LIMIT)]]
Query = str | Weights
Fields = dict[str, Any]


class Error(Struct):
    error: str


class Health(Struct):
    status: Annotated[Literal["ok", "stale"], Meta(description="stale if a newer commit cannot be loaded")]
    commit: Annotated[str, Meta(description="the one that is served")]
    queued: Annotated[int, Meta(description="requests that wait for a batch")]
    requests: Annotated[int, Meta(description="whose search has succeeded")]
    batches: Annotated[int, Meta(description="searched so far")]


# Search-R1


class RetrieveRequest(Struct, forbid_unknown_fields=True):
    queries: list[Query]
    topk: Annotated[Count | None, Meta(description="3, if it is missing or 0")] = None
    return_scores: bool = False
    where: Annotated[Raw, Meta(description="a filter on fields, or a list with a filter or null for each query")] = (
        field(default_factory=lambda: NO_FILTER)
    )


class ScoredDocument(Struct, gc=False):
    document: Fields
    score: float


class RetrieveAnswer(Struct):
    result: Annotated[list[list[Any]], Meta(description="each query's documents, or objects of document and score")]


# Pyserini 2


# Pyserini's clients send these for its server's log, and they change no answer.
LOGGED_PARAMETERS = ("dataset", "qid", "question", "run_id", "agent", "model", "step")


class DocParameters(Struct, kw_only=True):
    parse: Annotated[bool, Meta(description="read a stored record as JSON")] = True
    max_doc_length: Annotated[Positive | None, Meta(description="cut a parsed text to so many characters")] = None


class SearchParameters(DocParameters, kw_only=True):
    query: Annotated[str, Meta(description="text, or a JSON object of weights")]
    hits: Positive = 10
    k1: Parameter | None = None
    b: Share | None = None
    retriever: Annotated[Literal["bm25", "bm25qs"] | None, Meta(description="bm25qs weighs the query too")] = None
    where: Annotated[str | None, Meta(description="a filter on fields, as JSON")] = None


class Candidate(Struct, gc=False):
    docid: str
    score: float
    rank: int
    doc: Any


class SearchAnswer(Struct):
    api: str
    index: str
    query: dict[str, str]
    candidates: list[Candidate]


class DocAnswer(Struct):
    api: str
    index: str
    docid: str
    doc: Any


# Pyserini 1


class Version1Request(Struct, forbid_unknown_fields=True):
    query: Query
    hits: Positive = 10
    qid: str = ""
    encoder: None = None  # the server's flags choose these two
    query_generator: None = None
    ef_search: int | None = None  # these two are for dense search, and Pyserini ignores them too
    instruction_config: str | None = None


class Version1Query(Struct):
    qid: str
    query_txt: str
    query_img_path: None = None
    query_modality: str = "text"
    fp16: bool = False


class Version1Candidate(Struct, gc=False):
    docid: str
    score: float
    document_txt: str
    document_img_path: None = None
    encoded_img: None = None


class Version1Answer(Struct):
    query: Version1Query
    candidates: list[Version1Candidate]
