"""`expected_cost` with a price for each pair of a true and a predicted class."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from lossmith.catalog.averaging import with_one_negative
from lossmith.catalog.counting import OverClasses
from lossmith.errors import InputError
from lossmith.formula.counted import PAIRS, mean_of_pairs
from lossmith.formula.statistics import Value, summary
from lossmith.inputs.columns import Array, is_number
from lossmith.inputs.decisions import Rest
from lossmith.inputs.labels import Labels, find, find_each, listed
from lossmith.summaries.confusion import Confusion
from lossmith.summaries.linear import mean_of
from lossmith.summaries.outcomes import FromInfluence, Influence, Outcome, Terms, spread_of


def check_costs(costs: Any) -> None:
    rows = costs if isinstance(costs, tuple) else ()
    is_square = len(rows) > 1 and all(isinstance(x, tuple) and len(x) == len(rows) for x in rows)
    if not (is_square and all(is_number(x) and 0 <= x < math.inf for row in rows for x in row)):
        raise InputError(
            "costs must be finite numbers of 0 or more, with a row for each true class and a "
            "column for each predicted one."
        )


class OrCostMatrix(OverClasses):
    def __call__(self, y: Value, p: Value, *, _classes: Any, _reader: Any, **params: Any) -> Value:
        if (costs := params["costs"]) is None:
            return super().__call__(y, p, _classes=_classes, _reader=_reader, **params)
        others = params["fp_cost"], params["fn_cost"], params["average"], _reader.multilabel
        if others != (1, 1, "binary", False):
            raise InputError("costs= takes no fp_cost, fn_cost, average or multilabel beside it.")
        known, two = (_reader.labels, _reader.pos_label), None
        if len(costs) == 2:
            place = list(_places((Rest.NEGATIVE, _positive(*known)), 2, *known))
            two = mean_of_pairs(float(costs[place[i]][place[j]]) for i, j in PAIRS)
        return summary(Confusion, _priced, (y, p), costs, *known, of_two_classes=two)


def _priced(confusion: Confusion, costs: Any, labels: Labels, pos_label: Hashable) -> Outcome:
    confusion = with_one_negative(confusion, _positive(labels, pos_label))
    places = _places(confusion.labels, len(costs), labels, pos_label)
    own = np.array(costs, float)[tuple(places[x] for x in confusion.whole.arrays)]
    values, slopes = mean_of(confusion, own)
    influence = Influence(slopes, True)
    terms = partial(_terms, confusion, influence, values, np.min(costs), np.max(costs))
    return Outcome(values, (), FromInfluence(confusion, lambda: influence, terms), (0, math.inf))


def _terms(
    rows: Confusion, influence: Influence, values: Array, least: float, most: float
) -> Terms:
    """One for each cell. The rows may show none of the dearest mistakes, so an arm reaches as far
    as a score test lets the dearest cost, or the least, be mixed in.
    """
    variances, counts = spread_of(rows, influence)

    def arms(z: Array) -> Array:
        pull = z**2 / (counts + z**2)
        middle = pull * np.array([values - least, most - values]) / 2
        return np.asarray(middle + np.sqrt(middle**2 + pull * counts * variances))

    def members() -> tuple[Array, Array]:
        return rows.whole.all_cells(), np.arange(rows.whole.length)

    cells, ones = np.arange(rows.size), np.ones(rows.size)
    return Terms(cells, ones, values, variances, counts, 0 * ones, members, most - least, arms)


def _positive(labels: Labels | None, pos_label: Hashable) -> Hashable:
    return pos_label if pos_label is not None else labels[-1] if labels else 1


def _places(classes: Labels, size: int, labels: Labels | None, pos_label: Hashable) -> Array:
    """Each class's row in a matrix of that size."""
    found: Any = range(size) if len(classes) == size else [None]
    if labels:
        found = find_each(classes, labels) if len(labels) == size else [None]
        if Rest.NEGATIVE in classes and size == 2 and found[-1] is not None:
            found[0] = 1 - found[1]
    elif size == 2 and len(classes) <= 2 and (pos_label is not None or set(classes) <= {0, 1}):
        at = find(_positive(labels, pos_label), classes)
        found = [int(k == at) for k in range(len(classes))]
    if None in found:
        raise InputError(
            f"costs has {size} classes, but the rows have {listed(classes)}. Give the class of "
            "each of its rows, in order, as labels=."
        )
    return np.array(found, int)
