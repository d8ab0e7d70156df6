"""The optional libraries: importing one on use, and refusing one that is too old."""

import re
import sys
from functools import cache
from importlib import import_module
from types import ModuleType

from lossmith.errors import FrameworkError

# The bounds of the extras, which pip cannot enforce on a library that was installed without one.
OLDEST = {
    "catboost": "1.2.8",
    "dask": "2025.1",
    "fastexcel": "0.16",
    "jax": "0.4.38",
    "lightgbm": "4.6",
    "matplotlib": "3.8.4",
    "pandas": "2.2.2",
    "polars": "1.36.1",
    "pyspark": "4.0",
    "torch": "2.9",
    "xgboost": "3.2",
}


def require(module: str) -> ModuleType:
    """A module of an optional library, or an error that says what to install."""
    library = module.partition(".")[0]
    try:
        _check_version(library, import_module(library).__version__)
    except ModuleNotFoundError as error:
        if error.name != library:
            raise
        raise _needs(library, "it is not installed") from None
    return import_module(module)


def check_maker(data: object) -> None:
    """Refuse a frame or a series if the library that made it is too old."""
    library = type(data).__module__.partition(".")[0]
    if library in OLDEST:
        _check_version(library, sys.modules[library].__version__)


@cache
def _check_version(library: str, version: str) -> None:
    if _release(version) < _release(OLDEST[library]):
        raise _needs(library, f"{version} is installed")


def _release(version: str) -> list[int]:
    """The numbers before any suffix, such as ``+cpu`` or ``.dev0``."""
    return [int(number) for number in re.split(r"[^\d.]", version)[0].split(".") if number]


def _needs(library: str, but: str) -> FrameworkError:
    oldest = OLDEST[library]
    return FrameworkError(
        f'This needs {library} {oldest} or newer, but {but}. Run: pip install "{library}>={oldest}"'
    )
