"""Copy a function together with the values that it uses, so that it means one thing for good."""

import builtins
import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np


def frozen(function: Any, swap: Callable[[Any], Any] = lambda value: value) -> Any:
    """Its globals and closure are copied, and so are those of its helpers in the same module.

    Each other value that they use, and the module of built-in names, goes through `swap`.
    """
    module = getattr(getattr(function, "func", function), "__module__", None)
    copies: dict[FunctionType, FunctionType] = {}

    def freeze(value: Any) -> Any:
        if isinstance(value, dict | list | np.ndarray | SimpleNamespace):
            return copy.copy(value)
        if isinstance(value, partial):
            return partial(freeze(value.func), *value.args, **value.keywords)
        if not isinstance(value, FunctionType) or value.__module__ != module:
            return swap(value)
        if value not in copies:
            cells = tuple(CellType() for _ in value.__closure__ or ())
            scope = {"__builtins__": swap(builtins)}
            twin = FunctionType(value.__code__, scope, value.__name__, value.__defaults__, cells)
            copies[value] = twin
            twin.__kwdefaults__, twin.__doc__ = value.__kwdefaults__, value.__doc__
            twin.__module__, twin.__dict__ = value.__module__, value.__dict__
            used = set(_names(value.__code__)) & set(value.__globals__)
            twin.__globals__.update({name: freeze(value.__globals__[name]) for name in used})
            for cell, original in zip(cells, value.__closure__ or (), strict=True):
                with suppress(ValueError):  # a variable that has no value yet
                    cell.cell_contents = freeze(original.cell_contents)
        return copies[value]

    return freeze(function)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
