"""Turn whatever holds a user's data into a NumPy array, without a copy where there is no need."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lossmith.engine.backends.lookups import mapped
from lossmith.engine.backends.memory import BFLOAT16
from lossmith.engine.program import to_host
from lossmith.errors import InputError
from lossmith.frameworks import check_maker
from lossmith.inputs.factorising import factorise, factorise_objects, renumbered

Array = NDArray[Any]

_LISTERS = ("to_pylist", "to_list", "tolist")
_WORTH_A_VIEW = 1 << 16  # cells
MOST_CELLS_FETCHED = 1 << 17  # from a GPU: to copy so few is quicker than to launch a pass there

_name_of = lru_cache(maxsize=64)(str)  # of a dtype, which NumPy takes microseconds to spell


class Dimension(NamedTuple):
    """A named axis, as xarray has them."""

    name: Hashable
    index: Any  # its coordinates as a pandas index, or None

    @property
    def headers(self) -> tuple[Hashable, ...] | None:
        return None if self.index is None else tuple(self.index)


@dataclass(slots=True)
class Column:
    """One argument. In a batch, it has a value for each row, or a row of them.

    `values` holds numbers, with NaN where one is missing. If there are `labels`, it holds
    positions in them instead, with -1 where one is missing. A large CUDA tensor stays one.
    """

    name: str  # what messages call it
    values: Array
    labels: tuple[Hashable, ...] | None = None
    headers: tuple[Hashable, ...] | None = None  # the names of a frame's columns
    index: Any = None  # a pandas index
    dims: tuple[Dimension, ...] = ()
    order: tuple[Hashable, ...] = ()  # all the categories, if they are ordered ones

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def width(self) -> int:
        return self.values.shape[1] if self.values.ndim == 2 else 0

    @property
    def is_categorical(self) -> bool:
        return bool(self.labels) or _name_of(self.values.dtype).endswith("bool")

    @property
    def has_floats(self) -> bool:
        return "float" in _name_of(self.values.dtype)

    def categorised(self, check_count: Callable[[int], object] = int) -> Column:
        """The same data as positions in a tuple of labels. The check can refuse many, early."""
        if self.labels is not None:
            return self
        codes, labels = _factorise(to_host(self.values), check_count)
        return replace(self, values=codes, labels=labels)

    def recoded(self, numbers: Sequence[float], dtype: DTypeLike = float) -> Column:
        """A number in place of each label."""
        has_missing = self.values.min(initial=0) < 0
        table = np.array([*numbers, np.nan]) if has_missing else np.array(numbers, dtype)
        is_same = table.dtype.kind == "i" and (table == np.arange(len(table))).all()
        values = self.values if is_same else mapped(table, self.values)
        return replace(self, values=values, labels=None)


@dataclass(frozen=True)
class Stack:
    """Columns that belong side by side, as the classes or outputs of one model."""

    parts: Sequence[Any]
    headers: Sequence[Hashable]


def as_column(data: Any, name: str, *, keeps_bits: bool = False) -> Column:
    """With `keeps_bits`, a large tensor in half precision is viewed, and may be `BFLOAT16`."""
    try:
        if type(data) is np.ndarray:
            return _tidy(Column(name, data), data)
        bits = _half_precision(data) if keeps_bits else None
        return _tidy(_unwrap(data, name) if bits is None else Column(name, bits), data)
    except (TypeError, RuntimeError, OverflowError) as error:
        raise InputError(
            f"{name} cannot be read as an array of numbers or labels: {error}"
        ) from error


def _tidy(column: Column, data: Any) -> Column:
    name, values = column.name, column.values
    if values.ndim != 1:
        if not values.ndim or 0 in values.shape[1:]:
            found = f"shape {column.shape}" if values.ndim else f"a single {type(data).__name__}"
            hint = " Column names need data=." if isinstance(data, str) else ""
            raise InputError(f"{name} must be an array with some rows, but has {found}.{hint}")
        if column.shape[1:] == (1,):
            column.values = values = values[:, 0]
    if not isinstance(values, np.ndarray):
        return column
    if values.dtype.kind in "OUST":
        column.values, column.labels = _factorise(values)
        if column.labels and all(
            is_number(label) and not isinstance(label, bool) for label in column.labels
        ):
            return column.recoded([float(label) for label in column.labels])  # type: ignore[arg-type]
    elif values.dtype.kind not in "fiub" and values.dtype != BFLOAT16:
        raise InputError(f"{name} must hold real numbers or labels, not {values.dtype}.")
    return column


def as_labels(data: Any, name: str) -> Column:
    """A column that only says which rows belong together, so dates will do too."""
    dtype = type_of(data)
    is_dated = any(word in dtype for word in ("date", "time", "period", "duration", "interval"))
    if is_dated and not dtype.startswith(("enum", "dictionary")):
        if hasattr(data, "factorize"):
            codes, labels = data.factorize()
            return Column(name, codes, tuple(labels), index=index_of(data))
        data = np.array(data.astype("datetime64[us]") if "datetime64" in dtype else data, object)
    column = as_column(data, name)
    if column.has_floats and (abs(column.values) >= 2.0**53).any():
        # A missing value turns 64-bit identifiers into floats, in which neighbours are equal.
        listed = next((getattr(data, m)() for m in _LISTERS if hasattr(data, m)), data)
        column.values, column.labels = _factorise(np.array(listed, object))
    return column


def type_of(data: Any) -> str:
    """The name of the type of its values, in NumPy, pandas, Polars or Arrow."""
    return str(getattr(data, "dtype", getattr(data, "type", ""))).lower()


def index_of(data: Any) -> Any:
    """The labels of its rows, if it comes from pandas."""
    return data.index if hasattr(data, "iloc") else None


def is_number(value: object) -> bool:
    is_plain = type(value) is int or type(value) is float
    return is_plain or (isinstance(value, Number) and not isinstance(value, complex))


def _unwrap(data: Any, name: str) -> Column:
    if isinstance(data, Stack):
        return _stack(data, name)
    if isinstance(data, Column):
        return replace(data)
    if _is(data, "pandas", "DataFrame", "Series", "Index", "Categorical"):
        return _from_pandas(data, name)
    if _is(data, "xarray", "DataArray"):
        dims = tuple(Dimension(dim, data.indexes.get(dim)) for dim in data.dims)
        headers = dims[-1].headers if len(dims) > 1 else None
        return Column(name, data.to_numpy(), headers=headers, dims=dims)
    if _is(data, "torch", "Tensor"):
        tensor = data.detach()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()  # NumPy has no bfloat16
        stays = tensor.is_cuda and tensor.numel() > MOST_CELLS_FETCHED and not tensor.is_complex()
        return Column(name, tensor if stays else tensor.cpu().numpy())
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        return _from_arrow(data, name)
    if isinstance(data, list | tuple) and data and _is(data[0], "numpy.ma", "MaskedArray"):
        data = np.ma.array(data)
    if _is(data, "numpy.ma", "MaskedArray") and data.mask.any():
        missing = np.nan if data.dtype.kind in "fiu" else None
        return Column(name, np.where(data.mask, missing, data.data))  # type: ignore[arg-type]
    try:
        values = np.asarray(data)
        if values.dtype.kind in "US" and not isinstance(data, np.ndarray):
            values = np.asarray(data, object)  # or NumPy would turn a NaN among text into "nan"
    except ValueError as error:
        raise InputError(f"{name} is not an array with rows of equal length: {error}") from None
    if values.dtype.kind == "V" and not values.dtype.names and np.can_cast(values.dtype, "f4"):
        values = values.astype("f4")  # such as JAX's bfloat16
    return Column(name, values)


def _half_precision(data: Any) -> Array | None:
    """A view of a large array of torch's or JAX's, if it is of such a type."""
    is_tensor = _is(data, "torch", "Tensor")
    if not ((is_tensor and data.is_cpu) or _is(data, "jax", "Array")):
        return None
    dtype = str(data.dtype)
    if not dtype.endswith("float16") or data.ndim < 2 or math.prod(data.shape) <= _WORTH_A_VIEW:
        return None
    if is_tensor:
        return viewed(data.detach())
    return np.asarray(data).view(BFLOAT16 if dtype == "bfloat16" else dtype)


def viewed(tensor: Any) -> Array:
    """The memory of a tensor that is on the CPU."""
    torch = sys.modules["torch"]
    if tensor.dtype is torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(BFLOAT16)  # type: ignore[no-any-return]
    return tensor.numpy()  # type: ignore[no-any-return]


def _is(data: object, library: str, *types: str) -> bool:
    """An isinstance check that imports nothing."""
    kind: type = type(data)
    return _is_subclass(kind, library, types)


@lru_cache(maxsize=1024)
def _is_subclass(kind: type, library: str, types: tuple[str, ...]) -> bool:
    module = sys.modules.get(library)
    return module is not None and issubclass(kind, tuple(getattr(module, t) for t in types))


def _from_pandas(data: Any, name: str) -> Column:
    index = index_of(data)
    if data.ndim == 2:
        dtypes = set(data.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            values = data.to_numpy(np.result_type(bool, *dtypes))
            is_named = not _is(data.columns, "pandas", "RangeIndex") or data.columns.start
            return Column(
                name, values, headers=tuple(data.columns) if is_named else None, index=index
            )
        parts = [series for _, series in data.items()]
        return replace(_stack(Stack(parts, data.columns), name), index=index)
    if isinstance(data.dtype, np.dtype) and data.dtype.kind != "O":
        return Column(name, data.to_numpy(), index=index)
    if data.dtype.kind in "fiub" and not data.hasnans:
        return Column(name, data.to_numpy(data.dtype.type), index=index)
    if data.dtype.kind in "fiu":
        return Column(name, data.to_numpy(float, na_value=np.nan), index=index)
    if getattr(data.dtype, "storage", "") == "pyarrow" and data.dtype.kind in "OU":
        from lossmith.inputs.arrow import is_string, whole

        if is_string(text := whole(getattr(data, "array", data).__arrow_array__())):
            return replace(_from_arrow(text, name), index=index)
    try:
        codes, labels = data.factorize()
    except TypeError:
        raise InputError(f"{name} holds lists or arrays. Pass them as one 2-D array.") from None
    plain = tuple(map(_plain, labels.tolist()))
    column = Column(name, codes, plain, index=index, order=_order(data))
    if data.dtype.name != "category" and as_column(labels.to_numpy(), name).labels is None:
        return column.recoded(np.asarray(labels, float).tolist())
    return column


def _order(data: Any) -> tuple[Hashable, ...]:
    is_ordered = getattr(data.dtype, "ordered", False)
    return tuple(map(_plain, data.dtype.categories)) if is_ordered else ()


def _from_arrow(data: Any, name: str) -> Column:
    check_maker(data)
    if _is(data, "polars", "DataFrame"):
        first, *others = data.dtypes or [None]
        if others and others.count(first) == len(others) and first.is_float():
            return Column(name, data.to_numpy(), headers=tuple(data.columns))
        return _stack(Stack(data.get_columns(), data.columns), name)
    if _is(data, "polars", "Series") and data.dtype.is_numeric():
        is_wide = data.dtype.is_decimal() or "128" in str(data.dtype)
        return Column(name, (data.cast(float) if is_wide else data).to_numpy())
    if _is(data, "polars", "Series") and data.dtype.is_object():
        return Column(name, data.to_numpy())

    import pyarrow as pa

    from lossmith.inputs.arrow import as_codes, as_numpy, is_string, whole

    values = whole(data)
    if pa.types.is_struct(values.type):
        return _stack(Stack(values.flatten(), [field.name for field in values.type]), name)
    if pa.types.is_boolean(values.type) and values.null_count:
        return Column(name, as_numpy(values, -1), (False, True))
    if is_string(values) or pa.types.is_dictionary(values.type):
        is_enum = _is(getattr(data, "dtype", None), "polars", "Enum")  # Polars 1 does not flag it
        is_ordered = is_enum or getattr(values.type, "ordered", False)
        order = values.dictionary.to_pylist() if is_ordered else ()
        return Column(name, *as_codes(values), order=tuple(order))
    return Column(name, as_numpy(values))


def _stack(stack: Stack, name: str) -> Column:
    parts = [as_column(part, name) for part in stack.parts]
    if len(parts) == 1:
        return parts[0]
    for header, part in zip(stack.headers, parts, strict=True):
        if part.width or not all(map(is_number, part.labels or ())):
            raise InputError(f"Column {header!r} of {name} must hold one number a row.")
    arrays = [(p if p.labels is None else p.recoded(p.labels)).values for p in parts]  # type: ignore[arg-type]
    if len({len(array) for array in arrays}) != 1:
        raise InputError(f"{name} must have at least one column, and all of the same length.")
    return Column(name, np.stack(arrays).T, headers=tuple(stack.headers))


def _factorise(
    values: Array, check_count: Callable[[int], object] = int
) -> tuple[Array, tuple[Hashable, ...]]:
    """Each value's position among the distinct ones, or -1 where it is missing, and those."""
    codes, distinct = (factorise_objects if values.dtype.kind in "OT" else factorise)(values)
    if distinct.dtype.kind == "f" and len(distinct) and np.isnan(distinct[-1]):
        distinct = distinct[:-1]
        codes = renumbered(codes, np.append(np.arange(len(distinct)), -1), len(distinct))
    check_count(len(distinct))
    labels = distinct.tolist()
    if distinct.dtype.kind in "iubUS" or set(map(type, labels)) == {str}:
        return codes, tuple(labels)
    is_kept = [not _is_missing(label) for label in labels]
    codes = renumbered(codes, np.where(is_kept, np.cumsum(is_kept) - 1, -1), len(labels))
    return codes, tuple(map(_plain, compress(labels, is_kept)))


def _is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or bool(item != item)


def _plain(label: Any) -> Hashable:
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label
