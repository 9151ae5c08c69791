"""The files behind Pyserini's names for topics and qrels. docs/make_named_sets.py writes the table."""

import json
import logging
import os
import re
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from .._util.atomic import replacing_file, write_errors
from .._util.errors import GpuSparseError, brief_reason

_log = logging.getLogger(__name__)

TABLE_PATH = Path(__file__).with_suffix(".json")
# Pyserini 2.5's address. That of 1.6 to 2.3 is gone, since the repository was renamed and its folders were moved.
_ADDRESS = "https://raw.githubusercontent.com/castorini/eval/5a26fd8d1a9e8408ae9a2606e95852312f1e0062"
_TIMEOUT_SECONDS = 60
_AROUND_NAME = re.compile(r"^(topics|qrels)\.|\.\w+(\.gz)?$")


class NamedSets(NamedTuple):
    topics: dict[str, list[str]]  # each name's file, and Anserini's reader for it
    qrels: dict[str, str]  # each name's file
    orders: dict[str, list[int]]  # the qids of the few sets that Pyserini does not sort


@cache
def named_sets() -> NamedSets:
    """The table. From Pyserini 2.4 on, a set is also called after its file, as in msmarco-passage.dev-subset."""
    topics, qrels, orders = NamedSets(**json.loads(TABLE_PATH.read_bytes()))
    topics = {_AROUND_NAME.sub("", file): [file, reader] for file, reader in topics.values()} | topics
    return NamedSets(topics, {_AROUND_NAME.sub("", file): file for file in qrels.values()} | qrels, orders)


def fixed_order(name: str) -> list[str]:
    """The qids of msmarco-passage-dev-subset, its encodings and a few such sets, as Pyserini's runs list them."""
    return list(map(str, named_sets().orders.get(Path(name).stem.replace("_", "-"), ())))


def fetch_file(kind: Literal["topics", "qrels"], file: str) -> Path:
    """The file where any version of Pyserini keeps it, or else downloaded to where 2.3 looks."""
    usual_cache = Path.home() / ".cache/pyserini"  # 1.6 ignores the variable for these files
    chosen_cache = Path(os.environ.get("PYSERINI_CACHE") or usual_cache)
    target = chosen_cache / "topics-and-qrels" / file
    copies = [target, chosen_cache / kind / file, usual_cache / "topics-and-qrels" / file]
    if kind == "topics":
        copies.insert(0, Path(file))
    return next(filter(os.path.isfile, copies), None) or _download(f"{_ADDRESS}/{kind}/{file}", target)


def _download(url: str, target: Path) -> Path:
    from http.client import HTTPException  # these two would slow the start of every search
    from urllib.request import urlopen

    _log.info("Downloading %s", url)
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read()  # unlike a read in parts, this fails if the answer is cut short
    except (OSError, HTTPException) as error:
        raise GpuSparseError(
            f"Cannot download {url}: {brief_reason(error)}. Check the network, or save the file as {target}."
        ) from error
    with replacing_file(target) as new, write_errors(target):
        new.write_bytes(content)
    return target
