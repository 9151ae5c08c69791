"""The examples in a Markdown page, and how to run them.

A fenced block runs according to its language, in the current folder, and a page's blocks share their Python names:

    python    as a script
    pycon     as a doctest
    bash      as a script that stops at the first failure
    console   lines that start with "$ " as in bash; the others are their standard output, where ... matches anything

Blocks in other languages are not examples. A comment on the line above a block holds it back:

    <!-- example: needs pyterrier scipy -->       unless these modules are installed
    <!-- example: not run, since it ... -->       always
"""

import doctest
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_BLOCK = re.compile(
    r"^(?:<!-- example: (?P<note>[^\n]*) -->\n)?```(?P<language>\w*)\n(?P<code>.*?)^```$", re.MULTILINE | re.DOTALL
)
_LEEWAY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


class Example(NamedTuple):
    page: Path
    line: int  # of the opening fence
    language: str
    code: str
    note: str

    def missing_modules(self):
        needed = self.note.split()[1:] if self.note.startswith("needs ") else []
        return [module for module in needed if not importlib.util.find_spec(module)]

    def run(self, names):
        _RUNNERS[self.language](self, names)


def read_examples(page):
    text = page.read_text("utf-8")
    return [
        Example(page, text.count("\n", 0, block.start("code")), block["language"], block["code"], block["note"] or "")
        for block in _BLOCK.finditer(text)
        if block["language"] in _RUNNERS and not (block["note"] or "").startswith("not run")
    ]


def _run_python(example, names):
    exec(compile("\n" * example.line + example.code, example.page, "exec"), names)


def _run_doctest(example, names):
    test = doctest.DocTestParser().get_doctest(example.code, names, "example", str(example.page), example.line)
    report = []
    outcome = doctest.DocTestRunner(verbose=False, optionflags=_LEEWAY).run(test, out=report.append, clear_globs=False)
    names.update(test.globs)
    assert outcome.attempted, f"{example.page}, line {example.line}: no >>> prompt"
    assert not outcome.failed, "".join(report)


def _run_bash(example, names):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-euo", "pipefail", "-c", example.code]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{example.page}, line {example.line}:\n{done.stderr}"
    return done.stdout


def _run_console(example, names):
    command = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)
    output = _run_bash(example._replace(code="".join(command.findall(example.code))), names)
    is_as_shown = doctest.OutputChecker().check_output(command.sub("", example.code), output, _LEEWAY)
    assert is_as_shown, f"{example.page}, line {example.line} prints:\n{output}"


_RUNNERS = {"python": _run_python, "pycon": _run_doctest, "bash": _run_bash, "console": _run_console}
