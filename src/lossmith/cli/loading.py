"""A user's own metrics, named as ``losses.py:shortage`` or ``losses.py:shortage(under=5)``."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from traceback import walk_tb
from types import ModuleType

from lossmith.catalog.registry import parse_call
from lossmith.errors import InputError, did_you_mean
from lossmith.measures.metric import Metric

_REFERENCE = re.compile(r"(?P<path>.+\.py)(?::(?P<call>[^:()]*(?:\(.*)?))?", re.I | re.S)


class UserCodeError(InputError):
    """A fault in a user's Python file. Its words are Python's, and are not respelled as flags."""


def file_of(text: str) -> Path | None:
    """The Python file that a metric's name refers to, if any."""
    reference = _REFERENCE.fullmatch(text.strip())
    # Path.expanduser would raise on a name that starts with "~" but names no user.
    return Path(os.path.expanduser(reference["path"])) if reference else None  # noqa: PTH111


@contextmanager
def loaded(texts: Sequence[str]) -> Iterator[list[str | Metric]]:
    """The metrics that the texts refer to; a text that names no Python file stays as it is.

    Use the metrics inside the block, and print results after it. Within it, whatever the user's
    code prints goes to standard error, and whatever it raises becomes a `UserCodeError`.
    """
    files = _Files()
    search_path = sys.path.copy()
    try:
        with redirect_stdout(sys.stderr):
            yield [files.resolve(text) for text in texts]
    except (Exception, SystemExit) as error:
        if message := files.blame(error):
            raise UserCodeError(message) from error
        raise
    finally:
        sys.path[:] = search_path


class _Files:
    """The Python files of one command. Each runs once, however many metrics it supplies."""

    def __init__(self) -> None:
        self.modules: dict[Path, ModuleType] = {}
        self.shown: dict[str, Path] = {}  # each file as it was typed, by its __file__

    def resolve(self, text: str) -> str | Metric:
        reference, path = _REFERENCE.fullmatch(text.strip()), file_of(text)
        if not (reference and path):
            return text
        name, params = parse_call(reference["call"] or "")
        return _pick(self._run(path), path, name).with_params(**params)

    def _run(self, path: Path) -> ModuleType:
        source, file = _read(path), path.resolve()
        if file not in self.modules:
            # Not named after the file, which may be called statistics.py or numbers.py.
            module = ModuleType(f"_lossmith_file_{len(self.modules)}")
            module.__file__ = str(file)
            self.modules[file] = module
            self.shown[str(file)] = path
            # Last, so that it can import its neighbours but they cannot hide what we import.
            sys.path.append(str(file.parent))
            try:
                code = compile(source, file, "exec", dont_inherit=True)
            except (SyntaxError, ValueError) as error:
                line = getattr(error, "lineno", None)
                reason = getattr(error, "msg", error)
                raise UserCodeError(f"{_place(path, line)}: SyntaxError: {reason}") from None
            # Dataclasses look the module up as it runs. No other process could import it, so it
            # is then withdrawn, and its functions pickle by value.
            sys.modules[module.__name__] = module
            try:
                exec(code, vars(module))
            finally:
                del sys.modules[module.__name__]
        return self.modules[file]

    def blame(self, error: BaseException) -> str | None:
        """A message with the user's innermost line that led to the error, if there is one."""
        chain = [error]
        while (cause := chain[-1].__cause__) and cause not in chain:
            chain.append(cause)
        steps = [step for link in chain for step in walk_tb(link.__traceback__)]
        for frame, line in reversed(steps):
            if path := self.shown.get(frame.f_code.co_filename):
                kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
                return f"{_place(path, line)}: {kind}{error}".removesuffix(": ")
        return None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*.py")))
        raise UserCodeError(f"There is no file {str(path)!r}.{hint}") from None
    except OSError as error:
        raise UserCodeError(f"Cannot read {str(path)!r}: {error.strerror}.") from None


def _pick(module: ModuleType, path: Path, name: str) -> Metric:
    names = vars(module)
    found = names.get(name)
    if isinstance(found, Metric):
        return found
    if name in names:
        what = "a plain function" if callable(found) else f"of type {type(found).__name__}"
        raise UserCodeError(
            f"{name} in {path} is {what}, not a metric. Put @ls.objective above a formula for "
            "one row, or @ls.metric above a function of whole arrays."
        )
    metrics = [key for key, value in names.items() if isinstance(value, Metric)]
    listed = (
        f" It has: {', '.join(metrics)}."
        if metrics
        else " It has no function marked with @ls.objective or @ls.metric."
    )
    if not name:
        raise UserCodeError(f"Name a metric after the file, as in {path}:NAME.{listed}")
    raise UserCodeError(f"{path} has no metric {name!r}.{did_you_mean(name, metrics) or listed}")


def _place(path: Path, line: int | None) -> str:
    return f"{path}, line {line}" if line else str(path)
