"""Starting a server on this machine, and loading it with clients that each wait for one answer at a time."""

import asyncio
import itertools
import json
import multiprocessing
import re
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import psutil

HOST = "127.0.0.1"
_CLIENTS_PER_PROCESS = 32
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Server(NamedTuple):
    process: psutil.Popen
    port: int


class Load(NamedTuple):
    """What some clients saw."""

    seconds: float
    latencies: np.ndarray  # of the answers with the status 200
    errors: int


def get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()


def post(path: str, body: object) -> bytes:
    text = json.dumps(body)
    headers = f"Host: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{text}".encode()


@contextmanager
def serving(module: str, *flags: object) -> Iterator[Server]:
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    command = map(str, [sys.executable, "-m", module, *flags, "--host", HOST, "--port", port])
    with tempfile.TemporaryFile("w+") as log, psutil.Popen(list(command), stdout=log, stderr=log) as process:
        try:
            while not _is_listening(port):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(log.read())
                time.sleep(0.1)
            yield Server(process, port)
        finally:
            if process.poll() is None:
                process.terminate()


def answers(server: Server, requests: Sequence[bytes]) -> list:
    """The JSON of each answer."""

    async def ask() -> list:
        connection = await asyncio.open_connection(HOST, server.port)
        return [json.loads((await _exchange(*connection, request))[1]) for request in requests]

    return asyncio.run(ask())


def load(server: Server, cases: Sequence[tuple[Sequence[bytes], int]], seconds: float) -> list[Load]:
    """Each case is some requests, and the number of clients that split and repeat them. All cases run at once."""
    groups = [list(_groups(*case)) for case in cases]
    with ProcessPoolExecutor(sum(map(len, groups)), multiprocessing.get_context("fork")) as pool:
        futures = [[pool.submit(_run_clients, server.port, shares, seconds) for shares in case] for case in groups]
    columns = (zip(*(future.result() for future in case), strict=True) for case in futures)
    return [Load(max(times), np.concatenate(latencies), sum(errors)) for times, latencies, errors in columns]


def _groups(requests: Sequence[bytes], clients: int) -> Iterator[list[Sequence[bytes]]]:
    """For each process, the requests of each of its clients."""
    shares = [requests[number % len(requests) :: clients] for number in range(clients)]
    return (shares[start : start + _CLIENTS_PER_PROCESS] for start in range(0, clients, _CLIENTS_PER_PROCESS))


def _run_clients(port: int, shares: list[Sequence[bytes]], seconds: float) -> Load:
    latencies, errors = [], []

    async def client(requests: Sequence[bytes]) -> None:
        connection = await asyncio.open_connection(HOST, port)
        for request in itertools.cycle(requests):
            sent = time.perf_counter()
            is_ok, _ = await _exchange(*connection, request)
            (latencies if is_ok else errors).append(time.perf_counter() - sent)
            if not is_ok:  # a server may close the connection after an error
                connection = await asyncio.open_connection(HOST, port)
            if time.perf_counter() > start + seconds:
                return

    async def all_clients() -> None:
        await asyncio.gather(*map(client, shares))

    start = time.perf_counter()
    asyncio.run(all_clients())
    return Load(time.perf_counter() - start, np.array(latencies), len(errors))


async def _exchange(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: bytes) -> tuple[bool, bytes]:
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    return head.startswith(b"HTTP/1.1 200"), await reader.readexactly(int(_LENGTH.search(head)[1]))


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
