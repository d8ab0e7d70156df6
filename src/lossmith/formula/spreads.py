"""The kinds of prediction that spread over a row: quantiles, an interval, or an ensemble."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any, ClassVar

import numpy as np

from lossmith.engine.graph import FALSE, Node, equal, source, substitute, walk, where
from lossmith.engine.program import to_host
from lossmith.errors import InputError
from lossmith.formula.bound import BoundFormula
from lossmith.formula.links import IDENTITY, LOG, Link, SortedLinks, columns_in, ranks
from lossmith.formula.readers import Form, Outputs
from lossmith.formula.tasks import Declared, Parametric, Task
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column, is_number
from lossmith.inputs.labels import listed
from lossmith.inputs.roles import Argument, read
from lossmith.inputs.rules import Check, present, raise_first_failure

_LEVEL_IN_A_NAME = re.compile(
    r"(?:^|[^a-z])(?:q|p|quantile|percentile)[ _-]?(?P<marked>\d+(?:\.\d+)?)(?P<sign>%?)$"
    r"|(?<![\d.])(?P<percent>\d+(?:\.\d+)?) ?%$|(?<![\d.])(?P<fraction>0?\.\d+)$"
)


_MOST_LEVELS = 1000  # each adds to the kernel, and so to the wait for it


def check_levels(levels: Any) -> None:
    are_numbers = isinstance(levels, tuple) and levels and all(map(is_number, levels))
    if not (are_numbers and all(a + 1e-12 < b for a, b in pairwise([0, *levels, 1]))):
        raise InputError(
            f"levels must be a rising list of numbers between 0 and 1, such as [0.1, 0.5, 0.9], "
            f"not {levels!r}."
        )
    if len(levels) > _MOST_LEVELS:
        raise InputError(f"There are {len(levels):,} levels, and the limit is {_MOST_LEVELS:,}.")


def quantile_link(levels: Sequence[float] | None, positive: bool = False) -> SortedLinks:
    each = {f"q{x:.12g}": LOG if positive else IDENTITY for x in levels or ()}
    return SortedLinks(each=each, levels=tuple(levels or ()))


def quantiles_of(formula: BoundFormula, y_pred: Any, levels: Any) -> Array:
    """From the outputs of a formula that declares its quantile function."""
    assert formula.definition.quantile and isinstance(formula.reader, Outputs)
    check_levels(tuple(np.ravel(levels).tolist()))
    column = read("prediction", Argument("y_pred", y_pred))
    rows = column.shape[:-1] if column.values.ndim > 2 else column.shape[:1]
    if len(rows) > 1:
        column = replace(column, values=column.values.reshape(-1, column.shape[-1]))
    batch = Batch(column, [column])
    column = formula.reader.in_order(batch.numbers(column))
    p, declared = source("p", formula.width), formula.declared()
    checks = [present(p), *formula.task.prediction_rules(declared, p, Form("plain", p.width))]
    raise_first_failure(checks, FALSE, batch, {"p": column})
    outputs = np.asarray(to_host(column.values), float)
    outputs = formula.link.inverse(outputs) if declared.raw else outputs
    found = formula.definition.quantile(np.ravel(levels), *outputs.T[..., None], **formula.params)
    return np.reshape(found, rows + (-1,) * bool(np.ndim(levels)))


class QuantileColumns(Outputs):
    """A column for each level. Columns whose names give a level go by those."""

    def in_order(self, column: Column) -> Column:
        levels, named = _levels_in(self.outputs), _levels_in(column.headers or ())
        if not levels:
            found = f"levels={named}" if named and all(named) else "levels=[0.1, 0.5, 0.9]"
            raise InputError(f"Give the level of each column of {column.name}, as in {found}.")
        if (picked := self._picked(column, "levels", levels, named)) is not column:
            return picked
        if any(found not in (None, x) for found, x in zip(named, levels, strict=False)):
            raise InputError(
                f"The columns of {column.name} are named {listed(column.headers or ())}, which "
                f"does not match the levels {listed(levels)}."
            )
        return column


def _levels_in(names: Sequence[Hashable]) -> list[float | None]:
    """Names such as q1, q2, q3 only count the columns."""
    found = [_level_in(str(name).lower()) for name in names]
    is_count = any(found == [k / 100 for k in range(j, j + len(found))] for j in (0, 1))
    return [None] * len(found) if is_count and "." not in str(names[:1]) else found


def _level_in(name: str) -> float | None:
    """As in q0.1, 0.1, p10, 10%, q025 and median."""
    if not (found := _LEVEL_IN_A_NAME.search(name)):
        return 0.5 if name.endswith("median") else None
    digits = found["marked"] or found["percent"] or found["fraction"]
    if digits.isdigit() and len(digits) > 2 and not found["percent"]:
        digits = f"0.{digits}"
    is_percent = found["percent"] or found["sign"] or float(digits) >= 1
    return round(float(digits) / (100 if is_percent else 1), 12)


class Quantiles(Task):
    """Formulas see a row of quantiles, whose columns must be alike but for their constants."""

    name, reader = "quantiles", QuantileColumns
    options: ClassVar[Mapping[str, Any]] = Parametric.options

    def trace(self, formula: Declared, y: Node, p: Node) -> Node:
        assert isinstance(formula.link, SortedLinks)
        if not formula.raw:
            return formula.call(y, p)
        # To give each column the level of its rank is to sort them, with far simpler derivatives.
        graph = formula.call(y, next(iter(formula.link.each.values())).trace_inverse(p))
        constants = [
            node for node in walk([graph], stop=lambda x: x is p) if node.op == "per_column"
        ]
        return substitute([graph], {x: _picked(x.value, ranks(p)) for x in constants})[0]

    def notes(self, formula: Declared, p: Node) -> dict[str, Node]:
        steps = [a > b for a, b in pairwise(columns_in(p))]
        crossed = "The quantiles cross in {}. They were scored as given, and not sorted."
        return {crossed: reduce(or_, steps)} if steps and not formula.raw else {}

    def quantiles_in(self, p: Array, link: Link, most: int) -> tuple[Array, Array]:
        return np.array(link.levels), p


def _picked(numbers: Sequence[float], index: Node) -> Node:
    picked: Any = numbers[0]
    for j, number in enumerate(numbers[1:], 1):
        picked = where(equal(index, j), number, picked)
    return picked  # type: ignore[no-any-return]


class Bounds(Parametric):
    name, is_interval = "bounds", True
    options: ClassVar[Mapping[str, Any]] = {"ignore_index": None}

    def prediction_rules(self, formula: Declared, p: Node, form: Form) -> list[Check]:
        lower, upper = columns_in(p)
        in_order = Check(
            p, lower <= upper, "whose bounds are reversed", "The lower bound comes first."
        )
        return [*super().prediction_rules(formula, p, form), in_order]


QUANTILES, BOUNDS = Quantiles(), Bounds()
