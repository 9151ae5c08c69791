"""What every request passes before its route: the API key, and the limits on bodies and on waiting requests."""

import asyncio
import base64
import hmac
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .limits import BODIES_HELD, BODY_SECONDS, Limits, Refusal
from .messages import Error

OPEN_PATHS = ("/health", "/docs", "/openapi.json")  # they need no key, and never wait

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}


def json_response(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, _HEADERS.get(status), "application/json")


def error_response(status: int, message: str) -> Response:
    return json_response(Error(message), status)


class Guard:
    """ASGI middleware. It reads each body whole, so a client that sends slowly takes no place among those waiting."""

    def __init__(self, app: ASGIApp, limits: Limits, api_key: str | None) -> None:
        self._app, self._limits = app, limits
        self._key = api_key and api_key.encode(errors="surrogateescape")
        self._waiting = self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in OPEN_PATHS:
            return await self._app(scope, receive, send)
        headers, chunks = dict(scope["headers"]), list[bytes]()
        try:
            self._check_key(headers)
            self._limits.check_body(int(headers.get(b"content-length", 0)))
            self._check_room()
            if scope["method"] == "GET" or await self._read_body(receive, chunks):
                self._check_room()
                await self._pass_on(scope, b"".join(chunks), send)
        except Refusal as refusal:
            await error_response(refusal.status, str(refusal))(scope, receive, send)
        finally:
            self._held_bytes -= sum(map(len, chunks))

    async def _pass_on(self, scope: Scope, body: bytes, send: Send) -> None:
        async def receive() -> Message:
            return {"type": "http.request", "body": body}

        self._waiting += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._waiting -= 1

    async def _read_body(self, receive: Receive, chunks: list[bytes]) -> bool:
        """Returns False if the client has left."""
        size = 0
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    chunks.append(message["body"])
                    size += len(chunks[-1])
                    self._held_bytes += len(chunks[-1])
                    self._limits.check_body(size)
                    if self._held_bytes > BODIES_HELD * self._limits.max_body_bytes:
                        raise Refusal(503, "The server holds as many bytes of requests as it may. Try again shortly.")
                    if not message.get("more_body"):
                        return True
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {BODY_SECONDS} seconds. Send it again.") from None
        return False

    def _check_key(self, headers: dict[bytes, bytes]) -> None:
        if self._key and not any(hmac.compare_digest(key, self._key) for key in _offered_keys(headers)):
            raise Refusal(401, "This server needs its API key. Send it as `Authorization: Bearer KEY` or `X-API-Key`.")

    def _check_room(self) -> None:
        if self._waiting >= self._limits.max_waiting:
            raise Refusal(
                503, f"{self._waiting:,} requests are waiting, which is the limit (--max-waiting). Try again shortly."
            )


def _offered_keys(headers: dict[bytes, bytes]) -> Iterator[bytes]:
    yield headers.get(b"x-api-key", b"").strip()
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        yield value.strip()
    elif scheme.lower() == b"basic":  # the password in a URL, for clients that take nothing else
        with suppress(ValueError):
            yield base64.b64decode(value).partition(b":")[2]
