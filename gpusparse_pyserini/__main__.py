"""python -m gpusparse_pyserini, and the `gpusparse` script: list the commands, or run one."""

import argparse
import sys

from . import __version__
from ._cli.runner import COMMANDS, run_command


def _main() -> None:
    if sys.argv[1:] and sys.argv[1] in COMMANDS:
        run_command(sys.argv[1], sys.argv[2:])
    parser = argparse.ArgumentParser(prog="gpusparse", epilog="For a command's flags, run: gpusparse COMMAND --help")
    parser.add_argument("--version", action="version", version=f"gpusparse_pyserini {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    parser.parse_args()
    parser.print_help()


if __name__ == "__main__":
    _main()
