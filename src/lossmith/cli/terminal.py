"""The progress bar, and Ctrl-C."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

INTERRUPTED = 130

_GRACE_SECONDS = 1.0


@contextmanager
def progress_bar(start: str) -> Iterator[Callable[[str, float | None], None]]:
    """Shows words and the share done, if standard error is a terminal. It is erased at the end."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        bar.console.show_cursor()  # a forced exit would leave it hidden
        task = bar.add_task(start, total=None)
        yield lambda words, share: bar.update(
            task, description=words, completed=share, total=None if share is None else 1
        )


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
