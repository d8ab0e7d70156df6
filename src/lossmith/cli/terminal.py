"""The progress bar, and Ctrl-C."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

INTERRUPTED = 130

_GRACE_SECONDS = 1.0


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error if that is a terminal, which is erased when the work ends."""
    shown = sys.stderr.isatty()
    console = Console(stderr=True, quiet=not shown)  # Rich before 14.3 prints for a disabled bar
    with Progress(console=console, transient=True, redirect_stdout=False, disable=not shown) as bar:
        if shown:
            console.show_cursor()  # a forced exit would leave it hidden
        yield bar


@contextmanager
def reading_bar() -> Iterator[Callable[[int, float | None], None]]:
    with progress_bar() as bar:
        task = bar.add_task("Reading", total=None)

        def advance(rows: int, fraction: float | None) -> None:
            total = None if fraction is None else 1
            bar.update(task, description=f"Read {rows:,} rows", completed=fraction, total=total)

        yield advance


def stop_promptly() -> None:
    """Let Ctrl-C end the process even while it waits on a pipe or runs compiled code.

    Python acts on a signal only between bytecodes. It gets a moment to unwind and to remove its
    temporary files, and a thread that hears of the signal at once then ends the process.
    """
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.fileno())
    report = sys.unraisablehook
    # An interrupt within a callback of the compiler cannot be raised, and would be printed.
    sys.unraisablehook = lambda lost: None if lost.exc_type is KeyboardInterrupt else report(lost)

    def watch() -> None:
        with heard, told:
            while heard.recv(1)[0] != signal.SIGINT:
                pass
            time.sleep(_GRACE_SECONDS)
            os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
