"""Metrics of the whole confusion matrix, in which no class is the positive one."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from lossmith.catalog.averaging import over_two, themselves, with_one_negative
from lossmith.catalog.counting import decisions, stand_in_for
from lossmith.catalog.registry import register
from lossmith.errors import InputError
from lossmith.formula.counted import CountFormula
from lossmith.formula.statistics import Value, summary
from lossmith.inputs.columns import Array
from lossmith.inputs.domains import Interval
from lossmith.inputs.labels import Labels, find_each, in_order, listed
from lossmith.measures.metric import Metric
from lossmith.summaries.confusion import Confusion
from lossmith.summaries.counts import ClassCounts, Counted, OfCounts
from lossmith.summaries.outcomes import FromInfluence, Influence, Outcome

_SIGNED = Interval.parse("[-1, 1]")
_POWERS = {None: 0, "linear": 1, "quadratic": 2}
_MOST_GRADES = 4096
_ONE_CLASS = "there is only one class"


def _recall(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    return tp / (tp + fn)


def _recalls(*counts: Value) -> tuple[Value, Value]:
    return _recall(*counts), 1


def _mean(recalls: Value, classes: Value) -> Value:
    return recalls / classes


def _beyond_chance(recalls: Value, classes: Value) -> Value:
    return (recalls - 1) / (classes - 1)


def _balanced(confusion: Confusion, pos_label: Hashable, adjusted: bool) -> Outcome:
    counts = ClassCounts(with_one_negative(confusion, pos_label))
    chosen = counts.weights[0] + counts.weights[2] > 0
    finish = _beyond_chance if adjusted else _mean
    found = Counted(counts, chosen, _recalls, finish, _recall, 1.0 * chosen, not adjusted)
    is_alone = adjusted & (counts.sum(chosen) == 1)
    values = np.where(is_alone, np.nan, found.at(counts.weights))
    return Outcome(values, [(is_alone, "only one class is in y_true")], found)


@register(
    Metric,
    equation="the mean of each true class's recall",
    advice="Some classes are rare, and each class matters as much as any other.",
    aliases=("balanced_accuracy_score",),
    **decisions(
        range=lambda adjusted, **_: _SIGNED if adjusted else Interval.parse("[0, 1]"),
        allowed={"adjusted": (True,)},
    ),
)
def balanced_accuracy(
    y: Value, p: Value, *, threshold: float = 0.5, adjusted: bool = False, _reader: Any
) -> Value:
    """Accuracy as if the true classes were equally common. If ``adjusted``, chance scores 0.

    >>> ls.balanced_accuracy([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.875
    """
    two = over_two(_recalls, _beyond_chance if adjusted else _mean)
    return summary(
        Confusion, _balanced, _one_a_row(y, p), _reader.pos_label, adjusted, of_two_classes=two
    )


def _covariances(tp: Value, fp: Value, fn: Value, tn: Value) -> tuple[Value, ...]:
    return tp * tn - fp * fn, (tp + fn) * (fp + tn), (tp + fp) * (fn + tn)


def _correlation(both: Value, true: Value, predicted: Value) -> Value:
    return both / (true * predicted) ** 0.5


@register(
    Metric,
    equation="(tp · tn − fp · fn) / √((tp + fp)(tp + fn)(tn + fp)(tn + fn))",
    advice="One number is to be high only if every class is both found and trusted.",
    aliases=("matthews_corrcoef",),
    **decisions(range=_SIGNED),
)
def mcc(
    y: Value, p: Value, *, threshold: float = 0.5, zero_division: Any = "warn", _reader: Any
) -> Value:
    """Matthews' correlation of the true and the predicted classes, of any number of them.

    >>> ls.mcc([1, 1, 1, 0, 0, 0], [1, 1, 0, 0, 0, 1])
    0.333333...
    """
    lack = "only one class is in y_true, or only one is predicted"
    how = _Agreement(_covariances, _correlation, lack, stand_in_for(zero_division))
    return _agreement(y, p, how, _reader.pos_label)


def _excess_and_room(tp: Value, fp: Value, fn: Value, tn: Value) -> tuple[Value, Value]:
    """The agreement beyond chance, and the most that there could be."""
    return tp * tn - fp * fn, (tp + fn) * (fn + tn)


@register(
    Metric,
    equation="1 − disagreement / the disagreement expected by chance",
    advice='Two raters are compared. For ordered grades, use weights="quadratic".',
    aliases=("cohen_kappa_score", "kappa"),
    **decisions(range=_SIGNED, picks_classes=True, allowed={"weights": ("linear", "quadratic")}),
)
def cohen_kappa(
    y: Value,
    p: Value,
    *,
    threshold: float = 0.5,
    weights: str | None = None,
    zero_division: Any = "warn",
    _reader: Any,
) -> Value:
    """Agreement beyond chance. With ``weights``, a miss counts by how many classes away it is.

    Classes are in the order of ``labels=``, or of the columns, or of their numbers. A row whose
    true or predicted class is not in ``labels=`` is left out.

    >>> ls.cohen_kappa([0, 1, 2, 2], [0, 2, 2, 1], weights="quadratic")
    0.636363...
    """
    how = _Agreement(_excess_and_room, _mean, _ONE_CLASS, stand_in_for(zero_division))
    return _agreement(y, p, how, _reader.pos_label, _POWERS[weights], _reader.labels)


class _Agreement(NamedTuple):
    addends: OfCounts
    finish: Callable[..., Any]
    lack: str  # why it would have no value
    stand_in: float | None


def _agreement(y: Value, p: Value, how: _Agreement, *reading: Any) -> Value:
    two = CountFormula(over_two(how.addends, how.finish))
    graph = two.filled(how.stand_in).graph
    return summary(
        Confusion, _of_matrix, _one_a_row(y, p), how, two, *reading, of_two_classes=graph
    )


def _of_matrix(
    confusion: Confusion,
    how: _Agreement,
    two: CountFormula,
    pos_label: Hashable,
    power: int = 0,
    labels: Labels | None = None,
) -> Outcome:
    confusion = with_one_negative(confusion, pos_label)
    found: Counted | FromInfluence
    if 0 < len(labels or ()) < len(confusion.labels) or (power and len(confusion.labels) > 2):
        values, found = _graded_kappa(confusion, power, labels)
    else:
        counts = ClassCounts(confusion, every=len(confusion.labels) == 2)
        found = Counted(counts, counts.classes >= 0, how.addends, how.finish, is_share=False)
        values = found.at(counts.weights)
        if len(confusion.labels) == 2:  # a formula of one class's counts has a better interval
            found = Counted(counts, counts.classes == 1, themselves, two, two, is_share=False)
    if how.stand_in is None:
        return Outcome(values.clip(-1, 1), [(np.isnan(values), how.lack)], found, (-1, 1))
    return Outcome(np.where(np.isnan(values), how.stand_in, values.clip(-1, 1)), (), found, (-1, 1))


def _graded_kappa(
    confusion: Confusion, power: int, order: Labels | None
) -> tuple[Array, FromInfluence]:
    labels, size, whole = confusion.labels, confusion.size, confusion.whole
    if len(labels) > _MOST_GRADES:
        raise InputError(f"A weighted kappa takes {_MOST_GRADES:,} classes, not {len(labels):,}.")
    if not order and labels == in_order(labels) and any(isinstance(x, str) for x in labels):
        raise InputError(
            f"A weighted kappa needs the order of the classes {listed(labels)}. Give it as labels=."
        )
    grades = np.array(find_each(labels, order or labels), float)  # NaN for those left out
    gaps = np.nan_to_num(np.abs(grades[:, None] - grades))
    gaps, is_in = gaps**power * (gaps > 0), grades == grades
    if not is_in[whole.arrays[0]].any() and whole.length:
        raise InputError(f"None of the labels {listed(order or ())} is in y_true.")
    counts = is_in[whole.arrays[0]] & is_in[whole.arrays[1]]
    total = confusion.sum(weights := confusion.weights * counts)
    slots = [whole.all_cells() * np.int64(len(labels)) + x for x in whole.arrays]
    true, predicted = (
        np.bincount(x, weights, size * len(labels)).reshape(size, -1) / total[:, None]
        for x in slots
    )
    own, if_true, if_predicted = gaps[tuple(whole.arrays)], predicted @ gaps, true @ gaps
    seen, by_chance = confusion.sum(own * weights) / total, (true * if_true).sum(axis=1)

    def influence() -> Influence:
        each = confusion.each
        chance = if_true.ravel()[slots[0]] + if_predicted.ravel()[slots[1]] - each(by_chance)
        slopes = (each(seen / by_chance) * chance - own) / each(by_chance * total)
        return Influence(slopes * counts, counts)

    return 1 - seen / by_chance, FromInfluence(confusion, influence)


def _one_a_row(y: Value, p: Value) -> tuple[Value, Value]:
    if y.ndim > 1:
        raise InputError("This metric is for one class a row. For tags, use f1 or hamming_loss.")
    return y, p
