"""One objective in other frameworks, with one file a framework. Each is imported on use."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """A framework, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise ImportError(
            f"This needs {error.name}, which is not installed. Install it with: "
            f'pip install {error.name} (or, in a clone of lossmith, pip install ".[{extra}]")'
        ) from None
