"""The one driver of passes over a batch: it reads the batch, and explains what a pass doubts."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lossmith.engine.graph import Node, equal
from lossmith.errors import InputError
from lossmith.inputs import rules
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.scoring.passes import Results
from lossmith.scoring.plan import plan_for
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import Noted

T = TypeVar("T")


class Driver:
    """Holds a batch that has rows, as the `values` that its plan's passes take."""

    def __init__(self, request: Request, batch: Batch, nan_policy: str) -> None:
        self.batch, self.rows = batch, len(batch)
        self.readings = [reader.read(batch) for reader in request.readers]
        forms = tuple([reading[:2] for reading in self.readings])
        layout = forms, bool(batch.weight), omits(nan_policy), bool(batch.ignored)
        self.plan = plan_for(request, layout)
        self.columns = self.plan.inputs.columns(batch, self.readings)
        self.values: dict[str, Any] = {name: x.values for name, x in self.columns.items()}
        self.values["scale"] = 1.0

    def checked(self, found: Results) -> int:
        """The number of rows that a pass omitted, unless it met a row that breaks a rule."""
        if any(map(_count, found.doubtful)) or not is_finite(*found.sums):
            self.plan.inputs.explain(self.batch, self.columns)
        return _count(found.omitted[0])

    def noted(self, found: Results) -> Noted:
        counts = zip(self.plan.inputs.notes, found.noted, strict=True)
        return {key: _count(count) for key, count in counts}

    def where(self, mask: Node) -> Array:
        return rules.rows_where(mask, self.values, self.rows)

    def infinite_rows(self, name: str, loss: Node) -> int:
        """The number of rows whose loss is infinite. One whose loss is NaN is an error."""
        counts = self.plan.inputs.counts
        is_nan = self.where(counts & ~rules.all_hold([equal(loss, loss)]))
        if is_nan.any():
            raise InputError(
                f"The formula of {name} is NaN in {self.batch.describe(is_nan, 'of the input')}. "
                "Look there for 0 / 0, inf - inf, the logarithm or root of a negative number, or "
                "logits that are all -inf."
            )
        return int(self.where(counts & ~rules.all_hold([abs(loss) < math.inf])).sum())


def drive(request: Request, batch: Batch, nan_policy: str, work: Callable[[Driver], T]) -> T:
    """Do some work on a batch, and again if a sample of its labels proves to have misled."""
    driver = Driver(request, batch, nan_policy)
    try:
        return work(driver)
    except InputError:
        guesses = (reading.forms[0].coding in ("zero_one", "signed") for reading in driver.readings)
        if batch.is_unusual or not any(guesses):
            raise
    return work(Driver(request, replace(batch, is_unusual=True), nan_policy))


def _count(total: Any) -> int:
    """Over any cells. A NumPy number's own `sum` takes microseconds."""
    return int(total.sum() if total.ndim else total)


def is_finite(*totals: Any) -> bool:
    return all(np.isfinite(x).all() if x.ndim else math.isfinite(x) for x in totals)


def omits(nan_policy: str) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise InputError(f'nan_policy must be "raise" or "omit", not {nan_policy!r}.')
    return nan_policy == "omit"
