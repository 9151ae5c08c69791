"""The server's limits, its API key, the batches that requests share, and how it starts and stops."""

import base64
import http.client
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from gpusparse_pyserini import GpuSparseError, convert_index
from support.commands import call, run_python, spawn, wait_until
from support.indexes import ENERGY, write_index
from support.server import answer_of, held_at_a_gate, serving

pytestmark = pytest.mark.slow

SOLAR, WIND = [("d1", 120), ("d2", 40)], [("d2", 150), ("d3", 20)]
LIMITS = "--max-body-bytes 1000 --max-queries 5 --max-query-size 16 --max-k 10 --max-total-hits 20 --max-waiting 8"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("guards") / "index", ENERGY)


@pytest.fixture(scope="module")
def table(index):
    """An encoder that fails on any other text, which only a search finds out."""
    entries = [{"contents": word, "vector": {word: 1}} for word in ("solar", "wind", "gate")]
    index.with_name("table.jsonl").write_text("\n".join(map(json.dumps, entries)))
    return index.with_name("table.jsonl")


@pytest.fixture(scope="module")
def server(index, table):
    with serving(
        index,
        "--encoder",
        table,
        *LIMITS.split(),
        "--allowed-hosts",
        "Proxy.example",
        start=held_at_a_gate(index.with_name("gate")),
    ) as client:
        yield client


@contextmanager
def busy(client, gate):
    """During the block, the server is in the middle of a search. It gives a pool of threads for further requests."""
    with ThreadPoolExecutor(16) as threads:
        first = threads.submit(client.retrieve, ["gate", "wind"], 2)
        with gate.open("w") as pipe:  # which waits until the search has opened it
            try:
                yield threads
            finally:
                print(file=pipe)
        assert first.result() == [[], WIND]


def test_waiting_requests_share_a_batch_and_a_bad_one_fails_alone(server, index):
    before = server.health()
    with busy(server, index.with_name("gate")) as threads:
        good = [threads.submit(server.retrieve, queries, 2) for queries in (["solar"], ["wind", "solar"], ["wind"])]
        bad = threads.submit(server.post, "/retrieve", queries=["solar", "not in the table"], topk=2)
        shallow = threads.submit(server.retrieve, ["wind"], 1)
        wait_until(lambda: server.health()["queued"] == 5)
    assert [each.result() for each in good] == [[SOLAR], [WIND, SOLAR], [WIND]]
    assert shallow.result() == [WIND[:1]]
    assert bad.result()[0] == 400
    assert "not in the table" in bad.result()[1]["error"]
    after = server.health()
    assert (after["requests"] - before["requests"], after["batches"] - before["batches"]) == (5, 2)


def test_a_batch_has_room_for_one_very_long_query_and_short_ones_beside_it(index, tmp_path):
    long_query = "solar".ljust(600_000)
    with serving(index, start=held_at_a_gate(tmp_path / "gate")) as client:
        with busy(client, tmp_path / "gate") as threads:
            long = threads.submit(client.retrieve, [long_query] * 3, 2)
            other_long = threads.submit(client.retrieve, [long_query], 2)
            short = threads.submit(client.retrieve, ["wind"], 2)
            wait_until(lambda: client.health()["queued"] == 3)
        assert (long.result(), other_long.result(), short.result()) == ([SOLAR] * 3, [SOLAR], [WIND])
        assert client.health()["batches"] == 1 + 4


def test_one_request_too_many_gets_503_while_the_others_wait(server, index):
    with busy(server, index.with_name("gate")) as threads:
        waiting = [threads.submit(server.retrieve, ["solar"], 2) for _ in range(7)]
        wait_until(lambda: server.health()["queued"] == 7)
        status, answer = server.post("/retrieve", queries=["solar"])
        assert (status, "--max-waiting" in answer["error"]) == (503, True)
    assert [each.result() for each in waiting] == [[SOLAR]] * 7
    assert server.retrieve(["solar"], 2) == [SOLAR]


def test_each_limit_is_met_exactly_and_named_when_passed(server):
    for count, k, status, flag in [(5, 4, 200, ""), (2, 10, 200, ""), (6, 1, 413, "--max-queries"),
                                   (1, 11, 400, "--max-k"), (3, 7, 413, "--max-total-hits")]:  # fmt: skip
        found, answer = server.post("/retrieve", queries=["solar"] * count, topk=k)
        assert (found, flag in answer.get("error", "")) == (status, True)
    weights = dict.fromkeys("abcdefghijklmnop", 1)
    assert server.retrieve([weights], 1) == [[]]
    for query in (weights | {"q": 1}, "x" * 17):
        status, answer = server.post("/retrieve", queries=["solar", query])
        assert (status, "--max-query-size" in answer["error"]) == (413, True)
    body = b'{"queries": ["solar"]}'
    for size, status in [(1000, 200), (1001, 413)]:
        assert server.ask("POST", "/retrieve", body.ljust(size))[0] == status
        assert server.ask("POST", "/retrieve", iter([body, b" " * (size - len(body))]))[0] == status  # in chunks


def begin_post(connection, size, start):
    connection.putrequest("POST", "/retrieve")
    connection.putheader("Content-Length", str(size))
    connection.endheaders(start)


def test_a_huge_body_is_refused_before_it_is_sent(server):
    with server.connect() as connection:
        begin_post(connection, 10**12, b"")
        assert answer_of(connection)[0] == 413


def test_endless_headers_are_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX: ".ljust(2**16 + 1, b"a"))
        assert b"64 KB" in connection.makefile("rb").read()


def test_clients_that_stall_or_leave_take_no_place_from_others(server):
    with ExitStack() as stack:
        for _ in range(20):
            begin_post(stack.enter_context(server.connect()), 500, b'{"queries": ')
        assert server.retrieve(["solar"], 2) == [SOLAR]
    with ExitStack() as stack:
        for _ in range(17):
            begin_post(stack.enter_context(server.connect()), 1000, b" " * 999)
        wait_until(lambda: server.post("/retrieve", queries=["solar"] * 5)[0] == 503)
    wait_until(lambda: server.post("/retrieve", queries=["solar"] * 5)[0] == 200)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_running_requests_finish(index, tmp_path, number):
    def is_refused():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", client.port)) != 0

    with serving(index, start=held_at_a_gate(tmp_path / "gate")) as client:
        with busy(client, tmp_path / "gate") as threads:
            waiting = threads.submit(client.retrieve, ["solar"], 2)
            wait_until(lambda: client.health()["queued"] == 1)
            client.process.send_signal(number)
            wait_until(is_refused)
        assert waiting.result() == [SOLAR]
        assert client.process.wait(60) == 0


def test_with_a_key_every_route_but_health_and_the_description_needs_it(index):
    basic = base64.b64encode(b"anyone:s3cret").decode()
    with serving(index, env={"GPUSPARSE_API_KEY": "s3cret"}) as client:
        for headers in (
            {"X-API-Key": "s3cret", "Host": "any.example"},
            {"Authorization": "bearer s3cret"},
            {"Authorization": f"Basic {basic}"},
        ):
            assert client.post("/retrieve", headers, queries=["solar"])[0] == 200
        for headers in ({}, {"X-API-Key": "s3cre"}, {"X-API-Key": "é"}, {"Authorization": "Basic !a"}):
            assert client.post("/retrieve", headers, queries=["solar"])[0] == 401
            assert client.get("/v1/index/doc/d1", headers)[0] == 401
        assert client.get("/health")[0] == client.get("/openapi.json")[0] == 200
        assert "s3cret" not in client.log.read_text()


def test_with_no_key_a_request_must_name_this_machine_or_an_allowed_proxy(server):
    for host in ("localhost", "LOCALHOST.:80", "app.localhost", "127.0.0.1:1", "[::1]:8081", "proxy.example:443"):
        assert server.get("/v1/index/doc/d1", {"Host": host})[0] == 200
    for host in ("other.example", "localhost.example", "127.0.0.1.example:80", "other.example@localhost", "[", ""):
        for path in ("/v1/index/doc/d1", "/health"):
            status, answer = server.get(path, {"Host": host})
            assert (status, "--allowed-hosts" in answer["error"]) == (403, True)


def test_the_search_of_a_client_that_has_left_is_dropped(server, index):
    before = server.health()
    with busy(server, index.with_name("gate")):
        with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
            connection.sendall(b"GET /v1/index/search?query=solar&hits=3 HTTP/1.1\r\n\r\n")
            wait_until(lambda: server.health()["queued"] == 1)
        wait_until(lambda: server.health()["queued"] == 0)
    assert server.retrieve(["solar"], 2) == [SOLAR]
    assert server.health()["batches"] - before["batches"] == 2


@pytest.fixture(scope="module")
def long_documents(tmp_path_factory):
    """One query's answer has 20 MB, which is more than a socket's buffers hold."""
    folder = tmp_path_factory.mktemp("long") / "index"
    convert_index(({"id": n, "contents": "a" * 10**5, "vector": {"x": 1}} for n in range(200)), folder, store=True)
    return folder


@contextmanager
def never_reading(client):
    """During the block, the server has begun an answer that nobody reads."""
    with socket.create_connection(("127.0.0.1", client.port), 60) as connection:
        connection.sendall(b"GET /v1/index/search?query=x&hits=200 HTTP/1.1\r\n\r\n" * 2)
        assert connection.recv(12) == b"HTTP/1.1 200"
        yield connection


def test_an_unsent_answer_keeps_its_place_and_does_not_hold_up_a_signal(long_documents):
    with serving(long_documents, "--max-waiting", 1, "--client-timeout", 3600) as client:
        with never_reading(client):
            assert client.post("/retrieve", queries=["x"])[0] == 503
        wait_until(lambda: client.post("/retrieve", queries=["x"])[0] == 200)
        assert len(client.retrieve(["x"], 200)[0]) == 200
        with never_reading(client):
            client.process.terminate()
            assert client.process.wait(60) == 0


def test_a_client_that_stalls_at_any_point_is_cut_off(long_documents):
    starts = [b"", b"GET /health HTTP/1.1\r\nX: ", b"GET /health HTTP/1.1\r\n\r\n"]
    with serving(long_documents, "--max-waiting", 1, "--client-timeout", 1) as client, ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection(("127.0.0.1", client.port), 60)) for _ in starts]
        for connection, start in zip(connections, starts, strict=True):
            connection.sendall(start)
        answered = http.client.HTTPResponse(connections[-1])
        answered.begin()
        answered.read()
        connections[-1].sendall(b"GET /hea")
        with never_reading(client):
            wait_until(lambda: client.post("/retrieve", queries=["x"])[0] == 200)
        assert [connection.recv(1) for connection in connections] == [b""] * 3


def test_it_listens_on_loopback_and_needs_a_key_for_any_other_address(server, index, monkeypatch):
    monkeypatch.delenv("GPUSPARSE_API_KEY", raising=False)
    assert "http://127.0.0.1:" in server.log.read_text()
    for flags, message in [
        (["--host", "0.0.0.0"], "needs an API key"),
        (["--host", "0"], "needs an API key"),
        (["--host", "0.0.0.0", "--api-key", " "], "API key is empty"),
        (["--encoder", "splade", "--k1", "1"], "--encoder is for impact search, and --k1 for text"),
    ]:
        with pytest.raises(GpuSparseError, match=message):
            call("serve", "--index", index, "--port", 0, *flags)


def test_a_port_in_use_and_a_missing_extra_are_named(server, index):
    done = spawn("serve", "--index", index, "--port", server.port)
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: Cannot listen on 127.0.0.1, port {server.port}: Address already in use.")
    script = "import sys, gpusparse_pyserini.__main__ as m; sys.modules['uvicorn'] = None; m._main()"
    assert (
        run_python("-c", script, "serve", "--index", index).stderr
        == "Error: The server needs uvicorn. Run `pip install uvicorn`.\n"
    )


def test_a_fault_in_a_route_is_logged_and_answered_with_500(index):
    script = """
import sys
from gpusparse_pyserini._cli.runner import run_command
from gpusparse_pyserini._server import routes
routes.as_pyserini_doc = lambda *_: 1 / 0
run_command("serve", sys.argv[1:])
"""
    with serving(index, start=("-c", script)) as client:
        assert client.get("/v1/index/doc/d1") == (500, {"error": "The server failed, and its log says how."})
        assert client.retrieve(["solar"], 2) == [SOLAR]
        assert "ZeroDivisionError" in client.log.read_text()
        client.log.write_text("")  # since `serving` fails on any traceback
