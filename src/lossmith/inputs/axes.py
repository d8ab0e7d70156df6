"""Lay arrays of any shape out as rows. Axes of length 1 say nothing, and are passed over."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lossmith.engine.program import to_host
from lossmith.errors import InputError
from lossmith.inputs.batch import Batch, check_paired
from lossmith.inputs.columns import Array, Column
from lossmith.inputs.labels import check_same_order, find, spelt
from lossmith.inputs.roles import Role, Roles

Sizes = tuple[int, ...]


class Axes(NamedTuple):
    rows: Sizes  # the shape in which the rows stand
    across: int = -1  # in an array that has one more axis, that of its classes or outputs

    @classmethod
    def along(cls, column: Column, axis: int | None) -> "Axes":
        """Each line of an array along one axis is a row. By default, along the last."""
        at = _position(column, -1 if axis is None else axis)
        return cls(column.shape[:at] + column.shape[at + 1 :], at - len(column.shape))


def class_axes(truth: Sizes, scores: Column, axis: int | None) -> Axes:
    """For scores that have one more axis than their labels: the last or, as in torch, axis 1."""
    unsaid = (1, -1) if len(scores.shape) > 2 else (-1,)
    tried = [Axes.along(scores, at) for at in (unsaid if axis is None else (axis,))]
    fitting = [axes for axes in tried if compact(axes.rows) == compact(truth)]
    if len(fitting) > 1:
        raise InputError(
            f"{scores.name} has shape {scores.shape} for labels of shape {truth}, so its classes "
            f"could be on axis 1 or on the last. Say which, with class_axis=1 or class_axis=-1."
        )
    return Axes(truth, fitting[0].across if fitting else Axes.along(scores, axis).across)


def in_rows(given: Roles[Column], axes: Axes) -> Batch:
    """The truth and the predictions with a row each, and all else with one value a row."""
    cells = math.prod(axes.rows)

    def turned(role: Role, column: Column) -> Column:
        is_wide = role in ("truth", "prediction") and math.prod(column.shape) != cells
        return _with_last(column, axes.across) if is_wide else column

    def flat(role: Role, column: Column) -> Column:
        shape, index = column.shape, column.index if len(axes.rows) == 1 else None
        if compact(shape) == compact(axes.rows):
            values: Array = column.values.reshape(cells)
        elif role not in ("truth", "prediction"):
            values = _repeated(column, axes.rows)
        elif compact(shape[:-1]) == compact(axes.rows):
            values = column.values.reshape(cells, shape[-1])
        else:
            raise InputError(
                f"{given.truth.name} has shape {given.truth.shape}, which that of "
                f"{column.name}, {shapes[column.name]}, does not fit. Nothing is broadcast."
            )
        headers = column.headers if values.ndim == 2 else None
        return replace(column, values=values, headers=headers, index=index, dims=())

    shapes = {column.name: column.shape for column in (given.truth, *given.predictions)}
    columns = given.map(turned)
    check_paired([columns.truth, *columns.predictions, *columns.beside()])
    for other in (*given.predictions, *given.beside()) if given.truth.shape == axes.rows else ():
        if other.shape == axes.rows:
            check_same_order(given.truth.name, given.truth.headers, other.name, other.headers)
    batch = Batch(**vars(columns.map(flat)), shape=axes.rows, across=axes.across)
    batch.locate = position_in(axes.rows)
    return batch


def position_in(rows: Sizes) -> Callable[[int], str]:
    """Words for where a row stood, among rows of this shape."""
    if len(rows) <= 1:
        return "row {}".format
    return lambda row: f"at {tuple(map(int, np.unravel_index(row, rows)))}"


def ignoring(batch: Batch, label: Hashable) -> Batch:
    """Mark the rows whose truth is this label, as padding's is, so that nothing of them is read.

    Their flat values are those of another row. Rows of class scores are large, and stay as given.
    """
    truth, values = batch.truth, to_host(batch.truth.values)
    if truth.labels is None:
        is_ignored = np.asarray(values == spelt(label))
    else:
        is_ignored = values == (-2 if (at := find(label, truth.labels)) is None else at)
    stand_in = int(is_ignored.argmin())

    def masked(role: Role, column: Column) -> Column:
        if is_ignored[stand_in]:
            return replace(column, values=column.values[:0])
        if column.width or not is_ignored.any():
            return column
        values = to_host(column.values)
        values = np.where(is_ignored, values[stand_in], values)
        if column.labels is None:
            return replace(column, values=values)
        used = np.unique(values[values >= 0])
        codes = np.where(values < 0, -1, used.searchsorted(values))
        return replace(column, values=codes, labels=tuple(column.labels[k] for k in used))

    kept = batch.map(masked)
    ignored = Column("ignore_index", is_ignored[: len(kept.truth.values)])
    return replace(batch, **vars(kept), ignored=ignored)


def leading(column: Column, rows: Sizes) -> Sizes:
    """A value for each leading index, such as a document, serves all of its rows."""
    shape = column.shape
    while shape[-1:] == (1,) and len(shape) > 1:
        shape = shape[:-1]
    if shape != rows[: len(shape)]:
        wanted = " or ".join(str(rows[:count]) for count in range(len(rows), 0, -1))
        raise InputError(
            f"{column.name} must have one value a row, in shape {wanted}, not shape {column.shape}."
        )
    return shape


def _repeated(column: Column, rows: Sizes) -> Array:
    shape, values = leading(column, rows), to_host(column.values)
    if not shape:
        return np.broadcast_to(values, math.prod(rows))
    return np.repeat(values.reshape(-1), math.prod(rows[len(shape) :]))


def _with_last(column: Column, axis: int) -> Column:
    at, values, dims = _position(column, axis), column.values, column.dims
    if at == values.ndim - 1:
        return column
    for step in range(at, values.ndim - 1):  # which tensors can do too
        values = values.swapaxes(step, step + 1)
    if dims:
        dims = (*dims[:at], *dims[at + 1 :], dims[at])
        return replace(column, values=values, dims=dims, headers=dims[-1].headers)
    index, headers = (None, None) if column.index is None else (None, tuple(column.index))
    return replace(column, values=values, index=index, headers=headers)


def _position(column: Column, axis: int) -> int:
    count = len(column.shape)
    if not -count <= axis < count:
        raise InputError(f"class_axis={axis} is no axis of {column.name}, of shape {column.shape}.")
    return axis % count


def compact(shape: Sizes) -> Sizes:
    return tuple(size for size in shape if size != 1)
