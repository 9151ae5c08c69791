"""What every request passes before its route: its host or API key, and the limits on what the server holds."""

import asyncio
import base64
import hmac
import ipaddress
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .limits import BODIES_HELD, UNSENT_BYTES, Limits, Refusal
from .messages import Error
from .protocol import CONNECTION, BoundedProtocol

OPEN_PATHS = ("/health", "/docs", "/openapi.json")  # they need no key, and never wait

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_SMALL_ANSWER_BYTES = 1 << 14  # which a socket takes at once
_PIECE_BYTES = 1 << 20  # of a larger answer, each of which the client must take within its timeout


class Access(NamedTuple):
    api_key: str | None
    hosts: Iterable[str]  # the names that a request may use for a server with no key, beside this machine's own


def json_response(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, _HEADERS.get(status), "application/json")


def error_response(status: int, message: str) -> Response:
    return json_response(Error(message), status)


class Guard:
    """ASGI middleware. It reads each body whole, so a client that sends slowly takes no place among those waiting."""

    def __init__(self, app: ASGIApp, limits: Limits, access: Access) -> None:
        self._app, self._limits = app, limits
        self._key = access.api_key and access.api_key.encode(errors="surrogateescape")
        self._hosts = frozenset(_name_in(host.encode(errors="surrogateescape")) for host in access.hosts)
        self._waiting = self._held_bytes = self._unsent_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, chunks = dict(scope["headers"]), list[bytes]()
        try:
            self._check_host(headers.get(b"host", b"localhost"))
            if scope["path"] in OPEN_PATHS:
                return await self._app(scope, receive, send)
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
        """A request waits until its answer has been sent. If its client leaves, the rest of the work is dropped."""

        async def receive() -> Message:
            return {"type": "http.request", "body": body}

        connection: BoundedProtocol = scope[CONNECTION]
        task = asyncio.current_task()
        if connection.is_lost or task is None:
            return
        self._waiting, connection.on_lost = self._waiting + 1, task.cancel
        try:
            await self._app(scope, receive, partial(self._send, send))
        except asyncio.CancelledError:
            if not connection.is_lost:
                raise
        finally:
            self._waiting, connection.on_lost = self._waiting - 1, None

    async def _send(self, send: Send, message: Message) -> None:
        """uvicorn's `send` waits for the earlier bytes to leave, but not for its own."""
        if len(body := message.get("body", b"")) <= _SMALL_ANSWER_BYTES:
            return await send(message)
        self._unsent_bytes += len(body)
        try:
            for start in range(0, len(body), _PIECE_BYTES):
                await send({**message, "body": body[start : start + _PIECE_BYTES], "more_body": True})
            await send({**message, "body": b""})
        finally:
            self._unsent_bytes -= len(body)

    async def _read_body(self, receive: Receive, chunks: list[bytes]) -> bool:
        """Returns False if the client has left."""
        size, seconds = 0, self._limits.client_timeout
        try:
            async with asyncio.timeout(seconds):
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
            raise Refusal(408, f"The body did not arrive within {seconds} s (--client-timeout).") from None
        return False

    def _check_host(self, host: bytes) -> None:
        """A web page can reach this machine under its own name, by DNS rebinding, and would then read the answers."""
        if not self._key and (name := _name_in(host)) not in self._hosts and not _cannot_be_rebound(name):
            raise Refusal(
                403,
                f"This server has no API key, and is not known as {name!r}. To allow that name, add --allowed-hosts.",
            )

    def _check_key(self, headers: dict[bytes, bytes]) -> None:
        if self._key and not any(hmac.compare_digest(key, self._key) for key in _offered_keys(headers)):
            raise Refusal(401, "This server needs its API key. Send it as `Authorization: Bearer KEY` or `X-API-Key`.")

    def _check_room(self) -> None:
        if self._waiting >= self._limits.max_waiting:
            raise Refusal(
                503, f"{self._waiting:,} requests are waiting, which is the limit (--max-waiting). Try again shortly."
            )
        if self._unsent_bytes > UNSENT_BYTES:
            raise Refusal(503, "The server holds as many bytes of unread answers as it may. Try again shortly.")


@lru_cache(64)
def _name_in(host: bytes) -> str:
    """Without its port."""
    text = host.decode("latin-1")
    with suppress(ValueError):
        return (urlsplit(f"//{text}").hostname or text).removesuffix(".") if "@" not in text else text
    return text


@lru_cache(64)
def _cannot_be_rebound(name: str) -> bool:
    with suppress(ValueError):
        return name.rpartition(".")[2] == "localhost" or bool(ipaddress.ip_address(name))
    return False


def _offered_keys(headers: dict[bytes, bytes]) -> Iterator[bytes]:
    yield headers.get(b"x-api-key", b"").strip()
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        yield value.strip()
    elif scheme.lower() == b"basic":  # the password in a URL, for clients that take nothing else
        with suppress(ValueError):
            yield base64.b64decode(value).partition(b":")[2]
