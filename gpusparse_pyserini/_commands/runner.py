"""What all commands share: log lines on standard error, and errors without a traceback."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from .._util.arguments import checked_positive
from .._util.errors import GpuSparseError, InputError


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


def run_command(main: Callable[[list[str]], int | None]) -> NoReturn:
    """Call `main` with the command line, and exit with the status that it returns."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log = logging.getLogger("gpusparse_pyserini")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids are printed as the files have them, in any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that clean-up runs
    try:
        sys.exit(main(sys.argv[1:]))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails too
        sys.exit(128 + signal.SIGPIPE)
    except (GpuSparseError, OSError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError as error:
        sys.exit(f"Error: out of memory. {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def positive_integer(text: str) -> int:
    """The argparse type of a flag that counts something."""
    try:
        return checked_positive("it", text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    """Flags that `device_options` turns into keywords of `GpuImpactSearcher`."""
    group = parser.add_argument_group("where to search")
    group.add_argument("--device", help="cpu, cuda, cuda:1, cuda:0,cuda:1 or all (default: a GPU if there is one)")
    group.add_argument("--gpu-memory", metavar="SIZE", help="the most to use on each GPU, such as 8G")
    group.add_argument("--shards", type=positive_integer, metavar="N", help="cut the index into N ranges")
    group.add_argument("--ray-address", metavar="ADDRESS", help="search on this Ray cluster; local starts one")


def device_options(args: argparse.Namespace) -> dict:
    return {name: getattr(args, name) for name in ("device", "gpu_memory", "shards", "ray_address")}


def flags_of(parser: argparse.ArgumentParser) -> list[str]:
    return list(parser._option_string_actions)  # noqa: SLF001 - argparse has no public list of them
