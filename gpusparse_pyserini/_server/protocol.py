"""uvicorn's fast HTTP connection, with the limits that it lacks: on the size of headers, and on stalled clients."""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from .messages import Error

CONNECTION = "gpusparse.connection"  # the key of a request's `BoundedProtocol` in its ASGI scope

_MOST_BYTES = 1 << 16  # which is also the parser's limit on a URL. It takes quadratic time over a long header
_SECONDS_WHEN_STOPPING = 3  # for a client to take more of its answer
_REASON = msgspec.json.encode(
    Error("The request is not HTTP, or its URL and headers are over the limit of 64 KB. Send a long query in a body.")
)
_HEAD = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"


class BoundedProtocol(HttpToolsProtocol):
    def __init__(self, *arguments: Any, client_timeout: float, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.on_lost: Callable[[], object] | None = None  # set while a request is being answered
        self.is_lost = False
        self._timeout = client_timeout
        self._unfinished_bytes = 0  # received since the parser last got to the end of a head or to some of a body
        self._unanswered: list[RequestResponseCycle] = []
        self._deadlines: dict[str, asyncio.TimerHandle] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so that `pause_writing` tells of any byte that is unsent
        self._start_waiting("head")

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.is_lost = True
        for cycle in self._unanswered:  # uvicorn tells only the last, if a client sent several at once
            cycle.disconnected = True
        for what in list(self._deadlines):
            self._stop_waiting(what)
        if self.on_lost:
            self.on_lost()

    def data_received(self, data: bytes) -> None:
        self._unfinished_bytes += len(data)
        super().data_received(data)
        if self._unfinished_bytes > _MOST_BYTES and not self.transport.is_closing():
            self.send_400_response("")
        if self.cycle is None or self.cycle.response_complete:
            self._start_waiting("head")

    def on_headers_complete(self) -> None:
        self._unfinished_bytes = 0
        self._stop_waiting("head")
        self.scope[CONNECTION] = self  # type: ignore[literal-required]
        super().on_headers_complete()
        self._unanswered = [*(cycle for cycle in self._unanswered if not cycle.response_complete), self.cycle]

    def on_body(self, body: bytes) -> None:
        self._unfinished_bytes = 0
        super().on_body(body)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start_waiting("reading")

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_waiting("reading")

    def shutdown(self) -> None:
        self._timeout = min(self._timeout, _SECONDS_WHEN_STOPPING)
        if "reading" in self._deadlines:
            self._stop_waiting("reading")
            self._start_waiting("reading")
        super().shutdown()

    def send_400_response(self, msg: str) -> None:
        self.transport.write(_HEAD % len(_REASON) + _REASON)
        self.transport.close()

    def _start_waiting(self, what: str) -> None:
        if what not in self._deadlines:
            self._deadlines[what] = self.loop.call_later(self._timeout, self.transport.abort)

    def _stop_waiting(self, what: str) -> None:
        if deadline := self._deadlines.pop(what, None):
            deadline.cancel()
