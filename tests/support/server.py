"""Our server as a user starts it, on a free port of this machine, and a client for it."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest

from support.commands import wait_until


class Client:
    def __init__(self, process, port, log):
        self.process, self.port, self.log = process, port, log

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def ask(self, method, path, body=None, headers=None):
        """The status and the JSON of the answer."""
        with self.connect() as connection:
            connection.request(method, path, body, headers or {})
            return answer_of(connection)

    def get(self, path, headers=None, **parameters):
        return self.ask("GET", f"{path}?{urlencode(parameters)}", headers=headers)

    def post(self, path, headers=None, **body):
        return self.ask("POST", path, json.dumps(body), headers)

    def retrieve(self, queries, topk, **more):
        """Each query's pairs of docid and score."""
        status, answer = self.post("/retrieve", queries=queries, topk=topk, return_scores=True, **more)
        assert status == 200, answer
        return [[(hit["document"]["id"], hit["score"]) for hit in hits] for hits in answer["result"]]

    def health(self):
        return self.get("/health")[1]


def answer_of(connection):
    response = connection.getresponse()
    return response.status, json.loads(response.read())


@contextmanager
def serving(index, *flags, env=None, start=("-m", "gpusparse_pyserini.serve")):
    """It fails if the server prints a traceback, or does not stop cleanly."""
    pytest.importorskip("httptools")
    command = [sys.executable, *start, "--index", index, "--port", 0, "--device", "cpu", *flags]
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        with subprocess.Popen(list(map(str, command)), stderr=file, env=os.environ | (env or {})) as process:

            def port():
                assert process.poll() is None, log.read_text()
                return re.search(r"http://\S+:(\d+),", log.read_text())

            try:
                yield Client(process, int(wait_until(port)[1]), log)
                process.terminate()
                assert process.wait(120) == 0
            finally:
                process.kill()
        assert "Traceback" not in log.read_text()


def held_at_a_gate(fifo):
    """A `start` for `serving`. Its real search for the query "gate" first waits for a line from a named pipe."""
    os.mkfifo(fifo)
    script = f"""
import sys
from gpusparse_pyserini._cli.runner import run_command
from gpusparse_pyserini._search.pipeline import Pipeline
serve = Pipeline._serve
def held(self, calls):
    if any("gate" in call.queries for call in calls):
        open({str(fifo)!r}).readline()
    return serve(self, calls)
Pipeline._serve = held
run_command("serve", sys.argv[1:])
"""
    return "-c", script
