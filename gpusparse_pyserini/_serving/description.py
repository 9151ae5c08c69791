"""Describing a route in OpenAPI. FastAPI would do it from pydantic's types, which are several times slower to check."""

from typing import Any

import msgspec

from .messages import Error

SCHEMAS: dict[str, Any] = {}  # by name, of all routes described so far


def described(answer: Any, *, body: Any = None, parameters: Any = None) -> dict[str, Any]:
    """The keywords of a route that has messages of these msgspec types."""
    extra: dict[str, Any] = {}
    if body:
        extra["requestBody"] = {"required": True, "content": _content(body)}
    if parameters:
        schema = msgspec.json.schema_components([parameters])[1][parameters.__name__]
        extra["parameters"] = [
            {"name": name, "in": "query", "required": name in schema["required"], "schema": field}
            for name, field in schema["properties"].items()
        ]
    refused = {"description": "Refused, with the reason", "content": _content(Error)}
    return {"openapi_extra": extra, "responses": {200: {"content": _content(answer)}, "default": refused}}


def _content(kind: Any) -> dict[str, Any]:
    [schema], named = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    SCHEMAS.update(named)
    return {"application/json": {"schema": schema}}
