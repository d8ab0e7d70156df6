"""Imported first, so that the command exits with 2 if the package itself cannot be loaded.

Python would exit with 1, which means that a requirement failed.
"""

import sys
from pathlib import PurePath
from typing import Any


def _is_command() -> bool:
    started = sys.argv[0] if sys.argv else ""
    if started == "-m":  # which it is until the module has been found
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m") == "lossmith"
    return PurePath(started).name in ("lossmith", "lossmith.exe")


def _exit_with_error(*error: Any) -> None:
    sys.__excepthook__(*error)
    sys.exit(2)


if _is_command():
    sys.excepthook = _exit_with_error
