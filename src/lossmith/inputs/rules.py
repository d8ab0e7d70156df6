"""The rules for the values in a row.

A rule is a mask in the graph, so it is tested in the same loop that scores the row. Only when one
fails is there a second look, to find out where.
"""

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import add, and_
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.algebra import spoilers
from lossmith.engine.graph import FALSE, TRUE, Node, equal, is_column, row_sum, source, walk, where
from lossmith.engine.program import storing, to_host
from lossmith.errors import InputError
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column
from lossmith.inputs.domains import NON_NEGATIVE, REAL, UNIT, Interval
from lossmith.inputs.labels import NAME_THE_CLASSES, Coding

_ROUNDING = 0.005  # in each probability of a file that holds two decimals
_MOST_ROUNDING = 0.05  # in a whole row


class Check(NamedTuple):
    subject: Node  # the input that is to blame
    holds: Node
    problem: str  # follows "3 rows"
    fix: str = ""


def present(x: Node) -> Check:
    fix = 'Fill them in, or leave them out with nan_policy="omit".'
    return Check(x, equal(x, x), "with a missing value (NaN, null or masked)", fix)


def within(x: Node, interval: Interval, metric: str, fix: str = "") -> Check:
    if interval == REAL:
        return Check(x, REAL.holds(x), "with an infinite value")
    return Check(x, interval.holds(x), f"outside {interval}, the domain of {metric}", fix)


def weights(w: Node) -> Check:
    return Check(w, NON_NEGATIVE.holds(w), "with a negative or infinite weight")


def sums_to_one(x: Node, fix: str = "", *, has_classes: bool = True) -> Check:
    tolerance = min(_ROUNDING * x.width, _MOST_ROUNDING) * (1 + 1e-4)
    fix += " If each column is its own yes or no, say multilabel=True." * has_classes
    return Check(
        x, abs(row_sum(x) - 1) <= tolerance, "whose probabilities do not sum to 1", fix.strip()
    )


def binary_label(y: Node, coding: Coding) -> Check:
    negative = -1 if coding == "signed" else 0
    holds = UNIT.holds(y) if coding == "soft" else equal(y, 1) | equal(y, negative)
    fix = "For other labels give pos_label=, and for more classes a column of predictions for each."
    return Check(y, holds, "with a label other than 0, 1 or -1", fix)


def hard_label(y: Node, metric: str) -> Check:
    return Check(y, equal(y, 0) | equal(y, 1), f"with a soft label, which {metric} cannot use")


def not_multilabel(p: Node) -> Check:
    marks = row_sum(where(equal(p, 0) | equal(p, 1), 1, 0))
    fix = "For several labels a row, say multilabel=True. For logits, use raw=True."
    holds = (marks < p.width) | equal(row_sum(p), 1)
    return Check(p, holds, "of zeros and ones with no class marked, or several", fix)


def class_index(y: Node, width: int) -> Check:
    holds = equal(row_sum(where(is_column(y, width), 1, 0)), 1)
    problem = f"with a label other than 0 to {width - 1}"
    return Check(y, holds, problem, f"{NAME_THE_CLASSES} If it is padding, say ignore_index=.")


def checked_weights(batch: Batch) -> Array | None:
    """For work that is no pass of a score, such as a fit, under the same rules."""
    if not batch.weight:
        return None
    w = source("w")
    raise_first_failure([present(w), weights(w)], FALSE, batch, {"w": batch.weight})
    found = np.asarray(to_host(batch.weight.values), float)
    check_has_weight(found, batch.weight.name)
    return found


def check_has_weight(weights: Any, name: str = "sample_weight") -> None:
    if not np.count_nonzero(weights):
        raise InputError(f"The weights sum to zero: {name} must be above 0 in some row.")


def all_hold(masks: Iterable[Node]) -> Node:
    """The mask of rows in which every mask holds, in every column."""
    masks = list(dict.fromkeys(masks))
    narrow, wide = [m for m in masks if not m.width], [m for m in masks if m.width]
    if wide:
        narrow.append(equal(row_sum(where(reduce(and_, wide), 0, 1)), 0))
    return reduce(and_, narrow, TRUE)


def screen(checks: Iterable[Check], sums: Iterable[Node]) -> Node:
    """A quicker mask than all the checks, for a pass that also takes these sums.

    A row that breaks a rule fails it, or makes a sum NaN or infinite. So may a row of valid values
    near 1e308: one test of the inputs' total stands for the tests that each is finite.
    """
    shown, masks = spoilers(sums), []
    finite: dict[int, list[Node]] = {}  # by width
    for mask in walk((check.holds for check in checks), stop=lambda node: node.op != "and"):
        match mask:
            case Node("lt", (Node("abs", (x,)) | x, Node("const", _, math.inf))):
                if x not in shown:
                    finite.setdefault(x.width, []).append(x)
            case _ if mask.op != "and":
                masks.append(mask)
    return all_hold([*masks, *(REAL.holds(reduce(add, each)) for each in finite.values())])


def raise_first_failure(
    checks: Iterable[Check], skipped: Node, batch: Batch, columns: Mapping[str, Column]
) -> None:
    values = {name: column.values for name, column in columns.items()}
    for check in checks:
        bad = rows_where(~(check.holds | skipped), values, len(batch))
        if bad.any():
            raise batch.error(columns[check.subject.value], bad, check.problem, check.fix)


def rows_where(mask: Node, values: Mapping[str, Any], rows: int) -> Array:
    found = np.empty((rows, mask.width) if mask.width else rows, bool)
    storing(mask, compiled=False)(values, rows, [found])
    return found
