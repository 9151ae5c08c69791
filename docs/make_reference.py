"""Write docs/reference.md from the package's docstrings and argument parsers. Run `python docs/make_reference.py`."""

import argparse
import importlib
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from gpusparse_pyserini._cli.runner import COMMANDS

PACKAGE = "gpusparse_pyserini"
PYSERINIS_PATHS = (
    "search search.lucene search.lucene.querybuilder index.lucene analysis eval.trec_eval vectorizer pyclass"
)
MODULES = [
    PACKAGE,
    *(f"{PACKAGE}.{path}" for path in f"{PYSERINIS_PATHS} langchain llama_index pyterrier beir mteb".split()),
]
PAGE = Path(__file__).with_name("reference.md")

_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?: {4}.*\n?)+)", re.MULTILINE)


def reference() -> str:
    """The text of the page. It has no annotations or usage lines, which each Python version prints differently."""
    modules = [importlib.import_module(name) for name in MODULES]
    blocks = [
        "# Reference",
        "Every command's flags, and every public name. `python docs/make_reference.py` writes this page from the code.",
        f"- Commands: {', '.join(f'[{name}](#gpusparse-{name})' for name in COMMANDS)}\n"
        + "\n".join(f"- `{module.__name__}`: {', '.join(map(_link, module.__all__))}" for module in modules),
        "## Commands",
        f"`gpusparse NAME` is short for `python -m {PACKAGE}.NAME`.",
        *(block for name in COMMANDS for block in _command(name)),
        *(block for module in modules for block in _module(module, modules[: modules.index(module)])),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _link(name: str) -> str:
    return f"[{name}](#{name.lower()})"


def _command(name: str) -> Iterator[str]:
    parser = _parser_of(name)
    yield f"### gpusparse {name}"
    yield parser.description or ""
    for group in parser._action_groups:  # noqa: SLF001 - argparse has no public list of its groups or their flags
        actions = [action for action in group._group_actions if action.help != argparse.SUPPRESS]  # noqa: SLF001
        if rows := [_row(action) for action in actions if action.dest != "help"]:
            title = group.title or ""
            yield "\n".join([f"| {title[:1].upper()}{title[1:]} | |", "|---|---|", *rows])


def _parser_of(command: str) -> argparse.ArgumentParser:
    """The parser that would print the command's help."""
    with mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help, suppress(SystemExit):
        importlib.import_module(f"{PACKAGE}._cli.{command}").main(["--help"])
    return print_help.call_args.args[0]


def _row(action: argparse.Action) -> str:
    default_name = action.dest.upper() if action.option_strings else action.dest
    value = action.metavar or (f"{{{','.join(action.choices)}}}" if action.choices else default_name)
    value = {0: "", "+": f"{value} ...", "*": f"[{value} ...]"}.get(action.nargs, value)
    usage = f"{', '.join(action.option_strings)} {value}".strip()
    required = " (required)" if action.required and action.option_strings else ""
    cells = f"`{usage}`{required}", (action.help or "") % vars(action)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _module(module: ModuleType, earlier: list[ModuleType]) -> Iterator[str]:
    """A module's names. One that an earlier module has too is described only there."""
    described = {name for each in earlier for name in each.__all__}
    yield f"## `{module.__name__}`"
    yield _docstring(module)
    for name in (name for name in module.__all__ if name not in described):
        value = getattr(module, name)
        yield f"### {name}"
        if value.__name__ != name and value.__name__ in {*described, *module.__all__}:
            yield f"Another name for {_link(value.__name__)}."
        elif inspect.isclass(value):
            yield from _class(name, value, module)
        else:
            yield f"`{name}{_signature(value)}`"
            yield _docstring(value)


def _class(name: str, cls: type, module: ModuleType) -> Iterator[str]:
    """A class with its members. Those of a public base class are left to that class's entry."""
    public_bases = [base for base in cls.__mro__[1:] if base.__name__ in module.__all__]
    described_elsewhere = {each for base in public_bases for each in base.__mro__}
    owners = [each for each in cls.__mro__ if each.__module__.startswith(PACKAGE) and each not in described_elsewhere]
    names = {name for owner in owners for name in (*vars(owner), *inspect.get_annotations(owner))}
    if "__init__" in names and inspect.isfunction(cls.__init__):  # a compiled one has no signature
        yield f"`{name}{_signature(cls.__init__)}`"
    yield _docstring(cls)
    if public_bases:
        yield f"It also has the members of {_link(public_bases[0].__name__)}."
    # pydantic adds the members that start with `model_`.
    members = {name: getattr(cls, name, None) for name in sorted(names) if not name.startswith(("_", "model_"))}
    if attributes := [each for each, member in members.items() if not _can_have_docstring(member)]:
        yield f"Attributes: {', '.join(f'`{each}`' for each in attributes)}."
    for each, member in members.items():
        if each not in attributes:
            yield f"#### `{name}.{each}{_signature(member) if callable(member) else ''}`"
            yield _docstring(*(getattr(owner, each) for owner in owners if each in vars(owner)))


def _can_have_docstring(member: Any) -> bool:
    """`isroutine` is true of a cached_property too, and a getset descriptor is a compiled property."""
    return inspect.isroutine(member) or isinstance(member, property) or inspect.isgetsetdescriptor(member)


def _signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters if each.name != "self"]))


def _docstring(*values: Any) -> str:
    """The first docstring among the values, as Markdown. A section such as `Args:` becomes a list."""

    def as_list(section: re.Match) -> str:
        entries = [" ".join(entry.split()) for entry in re.split(r"\n(?= {4}\S)", section[2])]
        if section[1] == "Returns":
            return f"Returns: {' '.join(entries)}\n"
        items = [re.sub(r"^([\w*, ]+):", r"`\1`:", entry) for entry in entries]
        return f"{section[1]}:\n\n" + "".join(f"- {item}\n" for item in items)

    # inspect.getdoc could inherit another package's text, which changes with that package's version.
    text = next((value.__doc__ for value in values if value.__doc__), "")
    return _SECTION.sub(as_list, inspect.cleandoc(text)).strip()


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
