"""One value from a value for each class."""

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.graph import Node
from lossmith.errors import InputError
from lossmith.formula.counted import COUNTS, CountFormula
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import OneClass, Rest
from lossmith.inputs.labels import Labels, check_pos_label, find, find_each, listed
from lossmith.summaries.confusion import Confusion
from lossmith.summaries.counts import ClassCounts, Counted, Counts, OfCounts
from lossmith.summaries.outcomes import Outcome
from lossmith.summaries.tags import TagCounts, Tags


class Averaging(NamedTuple):
    """All that a formula of one class's counts needs, to give a value for all the classes."""

    formula: CountFormula
    average: str | OneClass | None
    pos_label: Hashable
    labels: Labels | None  # the tags, or the classes to average over
    lack: str  # what a class that has no value lacks
    stand_in: float | None  # for such a value. NaN leaves the class out, and None spoils a mean.
    bounds: tuple[float, float]

    @property
    def leaves_out(self) -> bool:
        return self.stand_in != self.stand_in

    def form(self) -> tuple[OfCounts, Callable[..., Any]]:
        """The average, as what each class adds to some sums, and how those are finished."""
        if self.average == "micro":
            return themselves, self.formula

        def weighted(tp: Any, fp: Any, fn: Any, tn: Any) -> tuple[Any, Any]:
            weight = tp + fn if self.average == "weighted" else 1
            return self.formula(tp, fp, fn, tn) * weight, weight

        return weighted, operator.truediv

    def of_two_classes(self) -> Node | None:
        if self.average in ("auto", "binary"):
            return self.formula.graph
        is_one_value = isinstance(self.average, str)
        return over_two(*self.form()) if is_one_value and not self.leaves_out else None


def over_two(addends: OfCounts, finish: Callable[..., Any]) -> Node:
    """The graph of a sum over two classes, each of which has the other's counts in reverse."""
    found: Node = finish(*map(operator.add, addends(*COUNTS), addends(*COUNTS[::-1])))
    return found


def reasons(
    cells: Array, classes: Array, size: int, why: Callable[[int], str]
) -> list[tuple[Array, str]]:
    """From the pairs of a cell and a class that have no value. A cell's first class is named."""
    first = np.full(size, classes.max(initial=0) + 1)
    np.minimum.at(first, cells, classes)
    return [(first == k, why(k)) for k in np.unique(first[cells]).tolist()]


class _Asked(NamedTuple):
    """The classes that a value is of."""

    counts: Counts
    labels: Labels
    places: Any  # of those that are asked for, in order; None for all
    is_single: bool = False
    counts_absent: bool = False  # whether one that never occurs is in a mean, if it has a value


def averaged(summary: Confusion | Tags, how: Averaging) -> Outcome:
    counts, labels, places, is_single, counts_absent = (
        _tags(summary, how) if isinstance(summary, Tags) else _classes(summary, how)
    )
    tp, fp, fn, _ = table = counts.weights
    formula, size = how.formula, summary.size
    each = formula(*table)
    lacks, chosen = np.isnan(each), np.ones(len(each), bool)
    if places is not None:
        chosen = (np.bincount(places, minlength=len(labels)) > 0)[counts.classes]

    def undefined(slots: Array) -> list[tuple[Array, str]]:
        if how.stand_in is not None or not slots.any():
            return []
        found = counts.cells[slots], counts.classes[slots], size
        return reasons(*found, lambda k: f"class {labels[k]!r} {how.lack}")

    if how.average is None:
        values = each.reshape(size, -1).T
        return Outcome(values if places is None else values[places], undefined(lacks & chosen))
    is_share = how.bounds == (0, 1) and not formula.reads_all_four
    if is_single:
        found = Counted(counts, chosen, themselves, formula, formula, None, is_share)
        return Outcome(each[chosen], undefined(lacks & chosen), found, how.bounds)
    addends, finish = how.form()
    if how.average == "weighted":
        chosen &= tp + fn > 0
    else:
        chosen &= (tp + fp + fn > 0) | (counts_absent & ~lacks)
    if how.average == "micro":
        found = Counted(counts, chosen, addends, finish, is_share=is_share)
    else:
        chosen &= ~(lacks & how.leaves_out)
        weights = chosen * addends(*table)[1]
        found = Counted(counts, chosen, addends, finish, formula, weights, is_share)
    values, why = found.at(table), undefined(lacks & chosen)
    if how.stand_in is None:
        why.append((counts.sum(chosen) == 0, "no class to average over occurs"))
    else:
        values = np.where(np.isnan(values), how.stand_in, values)
    return Outcome(values, why, found, how.bounds)


def themselves(*counts: Array) -> tuple[Array, ...]:
    return counts


def _tags(tags: Tags, how: Averaging) -> _Asked:
    assert how.labels
    if isinstance(how.average, OneClass):
        place = [how.labels.index(how.average.label)]
        columns = tags.whole._replace(arrays=[x[:, place] for x in tags.whole.arrays])
        return _Asked(TagCounts(Tags.of(columns, tags.size)), (how.average.label,), None, True)
    return _Asked(TagCounts(tags), how.labels, None, counts_absent=True)


def _classes(confusion: Confusion, how: Averaging) -> _Asked:
    confusion, average = with_one_negative(confusion, how.pos_label), how.average
    labels, places = confusion.labels, None
    if how.labels and (Rest.NEGATIVE not in labels or len(how.labels) == 1):
        places = find_each(how.labels, labels)
        if average == "auto" and how.pos_label is None and len(places) < len(labels):
            average = "macro"
    one = average.label if isinstance(average, OneClass) else _positive(labels, average, how)
    if one is not None:
        if one is not Rest.NEGATIVE:
            confusion = _against_the_rest(confusion, one)
        place = [int(one is not Rest.NEGATIVE)]
        return _Asked(ClassCounts(confusion, every=True), confusion.labels, place, True)
    counts_absent = bool(places) and how.stand_in is not None
    counts = ClassCounts(confusion, every=average is None or counts_absent)
    return _Asked(counts, labels, places, False, counts_absent)


def with_one_negative(confusion: Confusion, pos_label: Hashable) -> Confusion:
    """Batches of scores do not name the negative class, and batches of labels do."""
    if Rest.NEGATIVE not in confusion.labels:
        return confusion
    return _against_the_rest(confusion, 1 if pos_label is None else pos_label)


def _against_the_rest(confusion: Confusion, positive: Hashable) -> Confusion:
    place = find(positive, confusion.labels)
    places = [int(k == place) for k in range(len(confusion.labels))]
    return confusion.recoded(places, (Rest.NEGATIVE, positive))


def _positive(classes: Labels, average: Any, how: Averaging) -> Hashable:
    """The one class to report on, if that is what was asked for."""
    if average not in ("auto", "binary"):
        return None
    if how.pos_label is not None:
        if len(classes) > 1:
            check_pos_label(how.pos_label, classes)
        return how.pos_label
    if any(set(classes) <= {1, negative} for negative in (0, -1, Rest.NEGATIVE)):
        return 1
    if average == "binary" or len(classes) <= 2:
        raise InputError(
            f"The classes are {listed(classes)}. Say which is the positive one, as in "
            f"pos_label={classes[-1]!r}, or average over them, as in 'f1(average=macro)'."
        )
    return None
