"""One value from a value for each class."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import Rest
from lossmith.inputs.labels import Labels, check_pos_label, find, listed
from lossmith.summaries.confusion import Confusion
from lossmith.summaries.counts import Counted, Counts, OfCounts
from lossmith.summaries.outcomes import Outcome


def reasons(
    cells: Array, classes: Array, size: int, why: Callable[[int], str]
) -> list[tuple[Array, str]]:
    """From the pairs of a cell and a class that have no value. A cell's first class is named."""
    first = np.full(size, classes.max(initial=0) + 1)
    np.minimum.at(first, cells, classes)
    return [(first == k, why(k)) for k in np.unique(first[cells]).tolist()]


def averaged(
    confusion: Confusion, formula: OfCounts, lack: str, average: str | None, pos_label: Hashable
) -> Outcome:
    """A formula of one class's counts, over the classes. One that has no value spoils a mean."""
    if Rest.NEGATIVE in confusion.labels:
        confusion = _against_the_rest(confusion, 1 if pos_label is None else pos_label)
    positive = _positive(confusion.labels, average, pos_label)
    if positive is not None:
        confusion = _against_the_rest(confusion, positive)
    counts = Counts(confusion, every=positive is not None or average is None)
    tp, fp, fn, _ = table = counts.weights
    each = formula(*table)

    def undefined(slots: Array) -> list[tuple[Array, str]]:
        if not slots.any():
            return []
        places = counts.cells[slots], counts.classes[slots], confusion.size
        return reasons(*places, lambda k: f"class {confusion.labels[k]!r} {lack}")

    def weighted(tp: Array, fp: Array, fn: Array, tn: Array) -> tuple[Array, Any]:
        weight = tp + fn if average == "weighted" else 1
        return formula(tp, fp, fn, tn) * weight, weight

    if average is None:
        return Outcome(each.reshape(confusion.size, -1).T, undefined(np.isnan(each)))
    if positive is not None:
        found = Counted(counts, counts.classes == 1, _themselves, formula, formula)
    elif average == "micro":
        found = Counted(counts, tp + fp + fn > 0, _themselves, formula)
    else:
        chosen = tp + fn + fp * (average != "weighted") > 0
        found = Counted(counts, chosen, weighted, np.divide, formula, chosen * weighted(*table)[1])
    values = each[found.chosen] if found.is_single else found.at(table)
    return Outcome(values, undefined(np.isnan(each) & found.chosen), found)


def _themselves(*counts: Array) -> tuple[Array, ...]:
    return counts


def _against_the_rest(confusion: Confusion, positive: Hashable) -> Confusion:
    places = [
        int(x is not Rest.NEGATIVE and find(x, [positive]) is not None) for x in confusion.labels
    ]
    return confusion.recoded(places, (Rest.NEGATIVE, positive))


def _positive(classes: Labels, average: str | None, pos_label: Hashable) -> Hashable:
    """The one class to report on, if that is what was asked for."""
    if average not in ("auto", "binary"):
        return None
    if pos_label is not None:
        if len(classes) > 1:
            check_pos_label(pos_label, classes)
        return pos_label
    if any(set(classes) <= {1, negative} for negative in (0, -1, Rest.NEGATIVE)):
        return 1
    if average == "binary" or len(classes) <= 2:
        raise InputError(
            f"The classes are {listed(classes)}. Say which is the positive one, as in "
            f"pos_label={classes[-1]!r}, or average over them, as in 'f1(average=macro)'."
        )
    return None
