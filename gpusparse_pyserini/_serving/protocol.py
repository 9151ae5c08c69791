"""uvicorn's fast HTTP parser, with a limit on headers. It has none, and takes quadratic time over a long one."""

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .messages import Error

_MOST_BYTES = 1 << 16  # which is also the parser's limit on a URL
_REASON = msgspec.json.encode(
    Error("The request is not HTTP, or its URL and headers are over the limit of 64 KB. Send a long query in a body.")
)
_HEAD = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"


class BoundedProtocol(HttpToolsProtocol):
    _unfinished_bytes = 0  # received since the parser last got to the end of a head or to some of a body

    def data_received(self, data: bytes) -> None:
        self._unfinished_bytes += len(data)
        super().data_received(data)
        if self._unfinished_bytes > _MOST_BYTES and not self.transport.is_closing():
            self.send_400_response("")

    def on_headers_complete(self) -> None:
        self._unfinished_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unfinished_bytes = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        self.transport.write(_HEAD % len(_REASON) + _REASON)
        self.transport.close()
