"""`Backlog`: small batches that have been checked and copied, and wait to be folded as one.

Folding has a fixed cost that is many times that of a mini-batch's arithmetic. A batch waits only
if one kernel shows that folding it cannot fail, so an error still comes from the call at fault.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import and_
from typing import Any

import numpy as np

from lossmith.engine.graph import TRUE, Node, equal, row_sum
from lossmith.engine.program import Program
from lossmith.errors import InputError
from lossmith.formula.readers import Form, Reader, Reading
from lossmith.inputs.batch import Batch, check_paired
from lossmith.inputs.columns import Array, Column, as_column
from lossmith.inputs.decisions import is_code
from lossmith.scoring.driver import Driver
from lossmith.scoring.plan import Plan
from lossmith.scoring.scheme import Request

_LARGEST_BATCH, _FULL = 1 << 15, 1 << 18  # in values
_MOST_BATCHES, _MOST_MODELS = 256, 4
_LARGE = 1e200  # below which sums cannot overflow together


class Backlog:
    """For batches like one that was folded: the truth, each model's predictions, any weights."""

    def __init__(self, plan: Plan, columns: Sequence[Column]) -> None:
        self.plan, self._dtypes = plan, [column.values.dtype for column in columns]
        self._most_rows = _LARGEST_BATCH // sum(column.width or 1 for column in columns)
        self._batches: list[list[Array]] = []
        self.rows = 0

    @classmethod
    def after(cls, request: Request, batch: Batch) -> Backlog | None:
        """None unless the batch is small, and of plain numbers that are read as they are."""
        columns = [batch.truth, *batch.predictions, *batch.beside()]
        if (
            batch.shape
            or batch.ignored
            or len(columns) > 1 + request.models + bool(batch.weight)
            or request.models > _MOST_MODELS
            or len(batch) * sum(column.width or 1 for column in columns) > _LARGEST_BATCH
            or not all(_is_plain(column) for column in columns)
        ):
            return None
        driver = Driver(request, batch, "raise")  # so a batch with a missing value never waits
        pairs = zip(request.readers, driver.readings, strict=True)
        is_usual = all(_is_usual(reader, reading, batch) for reader, reading in pairs)
        return cls(driver.plan, columns) if is_usual else None

    def takes(self, given: Sequence[Any], weight: Any) -> bool:
        """Keep a batch, unless it is unlike the others or may break a rule."""
        try:
            columns = [as_column(x, "") for x in (given if weight is None else [*given, weight])]
            if columns[0].index is not None or columns[-1].index is not None or len(columns) > 2:
                check_paired(columns)
        except InputError:
            return False
        arrays = [column.values for column in columns if _is_plain(column)]
        if len(arrays) != len(columns) or [x.dtype for x in arrays] != self._dtypes:
            return False
        if len(arrays[0]) > self._most_rows:
            return False
        arrays = [x.copy() for x in arrays]  # as the caller may fill them with the next batch
        read = arrays[: len(given)] * len(self.plan.layout.readings)
        if _check(self.plan)(*read, *arrays[len(given) :]) != [1]:
            return False
        self._batches.append(arrays)
        self.rows += len(arrays[0])
        return True

    @property
    def is_full(self) -> bool:
        is_large = self.rows * _LARGEST_BATCH >= _FULL * self._most_rows
        return is_large or len(self._batches) >= _MOST_BATCHES

    def joined(self) -> list[Array]:
        return [np.concatenate(each) for each in zip(*self._batches, strict=True)]

    def clear(self) -> None:
        self._batches, self.rows = [], 0


def _is_plain(column: Column) -> bool:
    is_named = column.labels is not None or column.headers or column.dims
    return not is_named and type(column.values) is np.ndarray


def _is_usual(reader: Reader, reading: Reading, batch: Batch) -> bool:
    """Whether any arrays that pass this reading's rules can join the rows that it was of."""
    truth, (first, *others) = batch.truth, reading.forms[1:]
    if reading.forms[0].coding in ("zero_one", "signed") and not reading.seen.negatives:
        return False  # it has yet to show what the negative class is called
    are_whole = all(x.values.dtype.kind in "iub" for x in (truth, *batch.predictions))
    likely = reader.likely(truth.width, batch.predictions[0].width, are_whole)
    return (reading.shape, reading.forms[:2]) in likely and all(form == first for form in others)


@lru_cache(maxsize=256)
def _check(plan: Plan) -> Callable[..., list[Any] | None]:
    """A kernel that gives [1] if the rows keep the rules and their sums are far from overflow."""
    scheme, inputs = plan.scheme, plan.inputs
    shares = [x.args[0] for x in scheme.statistics if x.op == "mean" and scheme.is_proportion(x)]
    sums = [inputs.weighted(x) for x in scheme.addends if x not in shares or plan.layout.weighted]
    doubts = inputs.doubts(sums)
    count = 1 + scheme.request.models
    for r, (_, forms) in enumerate(plan.layout.readings):
        y, *predictions = inputs.held[r * count : (r + 1) * count]
        doubts += [~is_code(x) for x in (y, *predictions) if forms[0] == Form("code")]
    sizes = [row_sum(abs(x)) if x.width else abs(x) for x in sums]

    def passes(totals: list[Node], _: Node) -> list[Node]:
        holds = [equal(x, 0) for x in totals[: len(doubts)]]
        return [reduce(and_, [*holds, *(x < _LARGE for x in totals[len(doubts) :])], TRUE) * 1.0]

    return Program([*doubts, *sizes]).bind(inputs.held, passes, {"scale": 1.0})
