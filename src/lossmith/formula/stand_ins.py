"""Stand-ins for the functions that a tracer cannot intercept, such as `np.asarray` and `len`."""

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from lossmith.engine.aggregates import Aggregate
from lossmith.engine.graph import ZERO, per_column
from lossmith.engine.tracing import Tracer, number


def stand_in(value: Any) -> Any:
    """What a formula should see in place of this. For plain numbers, it acts the same."""
    return _STAND_INS.get(id(value), value)


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        return stand_in(getattr(np, name))


def _converter(real: Callable[..., Any]) -> Callable[..., Any]:
    def convert(x: Any, dtype: Any = None, **options: Any) -> Any:
        if not isinstance(x, Tracer):
            return x if isinstance(x, Aggregate) else real(x, dtype, **options)
        if dtype is not None and np.dtype(dtype) != x.dtype:
            return x.astype(dtype)
        return x.copy() if options.get("copy", real is np.array) else x

    return convert


def _number_type(real: type) -> type:
    """It stays usable as a dtype and in `isinstance`."""

    class Kind(type):
        dtype: Any = np.dtype(real)

        def __call__(cls, x: Any = 0) -> Any:
            if isinstance(x, Tracer) and real is not float:
                return x.astype(real)
            return x if isinstance(x, Aggregate) else real(x)

        def __instancecheck__(cls, x: Any) -> bool:
            return isinstance(x, real)

    return Kind(real.__name__, (), {})


def _filler(real: Callable[..., Any]) -> Callable[..., Any]:
    def fill(shape: Any, *args: Any, **options: Any) -> Any:
        rows, *columns = shape if isinstance(shape, tuple) and shape else (shape,)
        if not isinstance(rows, Aggregate):
            return real(shape, *args, **options)
        node = number(real((), *args, **options)) if real is not np.empty else ZERO
        return Tracer(node + per_column([0] * columns[0]) if columns else node)

    return fill


def _import(name: str, *args: Any, **options: Any) -> Any:
    return stand_in(__import__(name, *args, **options))


_FLOAT = _number_type(float)
_BUILT_INS = vars(builtins) | {
    "float": _FLOAT,
    "len": lambda x: x.shape[0] if isinstance(x, Tracer) else len(x),
    "__import__": _import,
}
_CONVERTERS = np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asarray_chkfinite
_STAND_INS: dict[int, Any] = {
    id(np): _NumPy(),
    id(builtins): _BUILT_INS,
    **{id(real): _converter(real) for real in _CONVERTERS},
    **{id(real): _number_type(real) for real in (np.float64, np.float32)},
    **{id(real): _filler(real) for real in (np.zeros, np.ones, np.empty, np.full)},
}
