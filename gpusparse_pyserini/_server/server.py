"""Listening for requests, until a signal."""

import ipaddress
import logging
import signal
import socket
from functools import partial
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from .. import __version__
from .._util.errors import GpuSparseError, InputError
from .description import SCHEMAS
from .guard import Access, Guard, error_response
from .limits import Refusal, status_and_reason
from .protocol import BoundedProtocol
from .routes import router
from .service import Service

_log = logging.getLogger(__name__)

_IDLE_SECONDS = 75  # longer than clients keep a connection for reuse, so that none is closed under them
_STOPPING_SECONDS = 120
_BACKLOG = 4096


def bind(host: str, port: int, has_key: bool) -> socket.socket:
    """A socket that refuses connections until `serve`. Binding it early shows a port in use before the index loads."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot find the host {host!r}: {error}. Give --host an address of this machine.") from None
    if not has_key and not ipaddress.ip_address(address[0]).is_loopback:
        raise InputError(
            f"Other machines could reach {host}, so it needs an API key. Set GPUSPARSE_API_KEY, or give --api-key."
        )
    listener = socket.socket(family, kind, protocol)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Give another --port or --host."
        ) from None
    return listener


def serve(service: Service, listener: socket.socket, access: Access) -> None:
    """After SIGTERM or Ctrl-C it takes no more requests, answers those that it has, and returns."""
    config = uvicorn.Config(
        Guard(partial(_answer, _app(service)), service.limits, access),
        interface="asgi3",
        http=partial(BoundedProtocol, client_timeout=service.limits.client_timeout),  # type: ignore[arg-type]
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_STOPPING_SECONDS,
    )
    server = uvicorn.Server(config)
    signal.set_wakeup_fd(-1)  # through which a signal ends every other command at once
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    listener.listen(_BACKLOG)
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    _log.info("Serving %s at http://%s:%d, searching on %s.", service.name, host, port, service.pipeline.engine)
    server.run([listener])


def _app(service: Service) -> FastAPI:
    without: Any = {"docs_url": None, "redoc_url": None, "redirect_slashes": False}
    app = FastAPI(title="gpusparse_pyserini", version=__version__, routes=router.routes, **without)
    app.state.service = service
    app.openapi()["components"] = {"schemas": SCHEMAS}
    app.add_exception_handler(HTTPException, _no_such_route)
    return app


async def _answer(app: FastAPI, scope: Scope, receive: Receive, send: Send) -> None:
    """Call a route's function directly. FastAPI's middleware and dependencies would slow a small request by a third."""
    route: Any
    for route in router.routes:
        match, found = route.matches(scope)
        if match is Match.FULL:
            try:
                response = await route.endpoint(Request({**scope, "app": app}, receive), **found["path_params"])
            except Exception as error:
                if not isinstance(error, Refusal | GpuSparseError):
                    _log.exception("A request failed.")
                response = error_response(*status_and_reason(error))
            return await response(scope, receive, send)
    return await app(scope, receive, send)  # which has /openapi.json, and the errors for other paths and methods


async def _no_such_route(request: Request, error: Any) -> Response:
    routes = "POST /retrieve, GET /v1/{index}/search or GET /v1/{index}/doc/{docid}"
    return error_response(error.status_code, f"{error.detail}. Try {routes}; /docs describes them.")
