"""Ending a command promptly on Ctrl-C, SIGTERM or SIGHUP.

An exception would be raised wherever the main thread happens to be, which can be inside an import or a compiler that
loses it, or not until a long call returns. So a thread of its own cleans up and ends the process.
"""

import os
import signal
import threading
from typing import NoReturn

from .._util.cleanup import clean_up_now

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_exiting = threading.RLock()


def exit_on_signals() -> None:
    """From now on, these signals end the process with the status 128 + their number, unless they are ignored."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: _exit(number))  # so that the main thread starts nothing more
    threading.Thread(target=_watch, args=[read_end], name="gpusparse-signals", daemon=True).start()


def _watch(pipe: int) -> None:
    while True:
        if (number := os.read(pipe, 1)[0]) in _SIGNALS:
            _exit(number)


def _exit(signal_number: int) -> NoReturn:
    with _exiting:
        try:
            clean_up_now()
        finally:
            os._exit(128 + signal_number)
