"""From the arguments of a score to a batch. Every way of scoring comes through here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lossmith.engine.backends.memory import BFLOAT16, widened
from lossmith.errors import InputError, did_you_mean
from lossmith.formula.bound import BoundFormula
from lossmith.formula.definition import REQUIRED, column_input
from lossmith.formula.readers import AsGiven
from lossmith.inputs.axes import Axes, ignoring, in_rows
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column
from lossmith.inputs.roles import Argument, Role, Roles, read


def batch_for(formulas: Sequence[BoundFormula], given: Roles[Column]) -> Batch:
    """The arrays as rows, in the one way that suits all the formulas."""
    first = next((f for f in formulas if not isinstance(f.reader, AsGiven)), formulas[0])
    labels = {}
    if given.columns or any(formula.definition.columns for formula in formulas):
        columns = with_defaults(formulas, given.columns)
        for name in label_columns(formulas):
            column = columns[name].categorised()
            labels[column_input(name)] = column.labels or ()
            columns[name] = column.recoded(range(len(column.labels or ())))
        given = replace(given, columns=columns)
    given = _shaped(formulas, first, given)
    ignored = _shared(formulas, "ignore_index")
    if _are_rows(given, first):
        batch = Batch(**vars(given))
    else:
        found = {_axes(f, given, ignored) for f in formulas if not isinstance(f.reader, AsGiven)}
        if len(found) > 1:
            raise _read_differently(given)
        axes = found.pop() if found else _axes(first, given, ignored)
        stay = axes == (given.truth.shape[:1], -1) and _are_rows(given, first, widest=2)
        batch = Batch(**vars(given)) if stay else in_rows(given, axes)
    batch.labels = labels
    if any(x.values.dtype is BFLOAT16 for x in (batch.truth, *batch.predictions)):
        batch = _readable(formulas, batch)
    return batch if ignored is None or not len(batch) else ignoring(batch, ignored)


def _readable(formulas: Sequence[BoundFormula], batch: Batch) -> Batch:
    """Rows of logits are large, and go to kernels as they are. Other bfloat16 becomes float32."""
    are_logits = all(formula.option("raw") for formula in formulas)
    roles = ["prediction"] + ["truth"] * all(f.task.has_outcomes for f in formulas)

    def readable(role: Role, column: Column) -> Column:
        stays = are_logits and column.width and role in roles
        return column if stays else replace(column, values=widened(column.values))

    return replace(batch, **vars(batch.map(readable)))


def columns_taken(formulas: Sequence[BoundFormula]) -> list[str]:
    return list(dict.fromkeys(name for f in formulas for name in f.definition.columns))


def label_columns(formulas: Sequence[BoundFormula]) -> list[str]:
    return columns_taken([formula for formula in formulas if formula.task.has_label_columns])


def _shaped(
    formulas: Sequence[BoundFormula], first: BoundFormula, given: Roles[Column]
) -> Roles[Column]:
    shaped = first.reader.shaped(given)
    for formula in formulas:
        is_other = type(formula.reader) not in (type(first.reader), AsGiven)
        if is_other and formula.reader.shaped(given).truth.shape != shaped.truth.shape:
            raise _read_differently(given)
    return shaped


def _read_differently(given: Roles[Column]) -> InputError:
    return InputError(
        f"These metrics would read the axes of shape {given.truth.shape} in different ways. Score "
        "them in separate calls."
    )


def _are_rows(given: Roles[Column], formula: BoundFormula, widest: int = 1) -> bool:
    return (
        given.truth.values.ndim <= widest
        and formula.reader.class_axis in (None, 1, -1)
        and all(column.values.ndim <= 2 for column in given.predictions)
        and all(column.values.ndim == 1 for column in given.beside())
    )


def _axes(formula: BoundFormula, given: Roles[Column], ignored: Any) -> Axes:
    """Something that is given for each cell of the truth makes each cell a row."""
    truth, prediction = given.truth, given.predictions[0]
    axes = formula.reader.axes(truth, prediction)
    if math.prod(axes.rows) == math.prod(truth.shape):
        return axes
    by_cell = [f"{c.name} for each cell" for c in given.beside() if c.shape == truth.shape]
    by_cell += ["ignore_index"] * (ignored is not None)
    if not by_cell and formula.option("multioutput") != "cells":
        return axes
    if not (formula.pools_cells or formula.reader.has_labels_in_cells(prediction)):
        raise InputError(
            f"With {by_cell[0]}, each cell of shape {truth.shape} would be a row, but "
            f"{formula.name} reads a row across its columns. {formula.reader.to_pool_cells}"
        )
    return Axes(truth.shape)


def _shared(formulas: Sequence[BoundFormula], option: str) -> Any:
    first, *others = {getattr(formula.reader, option) for formula in formulas}
    if others:
        raise InputError(f"Metrics that are scored together must have the same {option}.")
    return first


def with_defaults(
    formulas: Sequence[BoundFormula], given: Mapping[str, Column]
) -> dict[str, Column]:
    taken = columns_taken(formulas)
    if unused := [name for name in given if name not in taken]:
        hint = did_you_mean(str(unused[0]), taken)
        raise InputError(f"No metric here takes a column {unused[0]!r}.{hint}")
    defaults: dict[str, Any] = {}
    for formula in formulas:
        for name in (name for name in formula.definition.columns if name not in given):
            default = formula.definition.column_default(name)
            if default is REQUIRED or defaults.setdefault(name, default) != default:
                raise InputError(
                    f"{formula.name} needs the column {name!r}: a value for each row, as {name}= "
                    f'in a direct call, and elsewhere as columns={{"{name}": ...}}.'
                )
    filled = {name: read("column", Argument(name, x)) for name, x in defaults.items()}
    return {name: given.get(name) or filled[name] for name in taken}
