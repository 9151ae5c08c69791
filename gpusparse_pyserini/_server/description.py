"""Describing the routes. FastAPI would do it from pydantic's types, which are several times slower to check."""

import html
import json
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


def as_page(description: dict[str, Any]) -> str:
    """An OpenAPI description as HTML. FastAPI's own page would run another host's script in the index's origin."""

    def section(title: str, text: str, details: Any) -> str:
        parts = map(html.escape, (title, text, json.dumps(details, indent=2)))
        return "<h2>{}</h2><p>{}</p><details><summary>Schema</summary><pre>{}</pre></details>".format(*parts)

    sections = [
        section(f"{method.upper()} {path}", route.get("description", ""), route)
        for path, methods in description["paths"].items()
        for method, route in methods.items()
    ]
    sections += [section(name, ", ".join(schema["properties"]), schema) for name, schema in SCHEMAS.items()]
    return f"<!doctype html><title>gpusparse_pyserini</title><h1>gpusparse_pyserini</h1>{''.join(sections)}"


def _content(kind: Any) -> dict[str, Any]:
    [schema], named = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    SCHEMAS.update(named)
    return {"application/json": {"schema": schema}}
