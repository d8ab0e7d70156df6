"""Formulas of one class's true and false positives, and false and true negatives."""

import math
from dataclasses import replace
from typing import Any

from lossmith.catalog.cost_matrix import OrCostMatrix, check_costs
from lossmith.catalog.counting import of_counts
from lossmith.catalog.registry import alias
from lossmith.errors import InputError
from lossmith.formula.statistics import Value
from lossmith.inputs.domains import NON_NEGATIVE, Interval
from lossmith.measures.metric import Metric

_UP_TO_INFINITY = Interval.parse("[0, inf]")
_ABSENT, _UNPREDICTED = "is not in y_true", "is never predicted"
_ALONE = "is the only one in y_true"


@of_counts(
    _UNPREDICTED,
    equation="true positives / predicted positives",
    advice="A false alarm is the costly mistake.",
    aliases=("precision_score", "positive_predictive_value", "ppv"),
)
def precision(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The share of predicted positives that are right.

    ``average="auto"`` gives the positive class's value if there is one, and else ``"macro"``.
    A ratio of 0 / 0 is NaN, unless ``zero_division`` gives a number for it.

    >>> ls.precision([1, 0, 1, 1], [0.9, 0.8, 0.4, 0.1])
    0.5
    """
    return tp / (tp + fp)


@of_counts(
    _ABSENT,
    equation="true positives / actual positives",
    advice="A missed case is the costly mistake.",
    aliases=("recall_score", "sensitivity", "true_positive_rate", "tpr"),
)
def recall(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The share of actual positives that are found. The options are those of precision.

    >>> ls.recall([1, 0, 1, 1, 1], [0.9, 0.8, 0.4, 0.1, 0.3])
    0.25
    """
    return tp / (tp + fn)


@of_counts(
    "does not occur",
    equation="2 · true positives / (predicted positives + actual positives)",
    advice="The positive class is rare, and both kinds of mistake matter.",
    aliases=("f1_score",),
)
def f1(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The harmonic mean of precision and recall. The options are those of precision.

    >>> ls.f1([1, 0, 1], [0.9, 0.8, 0.4])
    0.5
    """
    return tp / (tp + (fp + fn) / 2)


@of_counts(
    "does not occur",
    equation="(1 + β²) · true positives / (predicted positives + β² · actual positives)",
    advice="As f1, where recall matters beta times as much as precision.",
    aliases=("fbeta_score",),
    allowed={"beta": _UP_TO_INFINITY},
)
def fbeta(tp: Value, fp: Value, fn: Value, tn: Value, *, beta: float = 1.0) -> Value:
    """A weighted harmonic mean of precision and recall.

    >>> ls.fbeta([1, 1, 1, 0], [1, 0, 0, 1], beta=3)
    0.344827...
    """
    share = 1 / (1 + beta * beta)
    return tp / (tp + share * fp + (1 - share) * fn)


@of_counts(
    "does not occur",
    equation="true positives / (true positives + false positives + false negatives)",
    advice="The overlap of two sets matters, such as the pixels of a mask.",
    aliases=("jaccard_score", "jaccard_index", "iou"),
)
def jaccard(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The intersection of the true and the predicted positives, over their union.

    >>> ls.jaccard([1, 1, 1, 0], [1, 1, 0, 1])
    0.5
    """
    return tp / (tp + fp + fn)


@of_counts(
    _ALONE,
    equation="true negatives / actual negatives",
    advice="Beside recall, for a test whose quality should not depend on the prevalence.",
    aliases=("true_negative_rate", "tnr"),
)
def specificity(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The share of actual negatives that are left alone.

    >>> ls.specificity([0, 0, 0, 0, 1], [0.1, 0.2, 0.3, 0.8, 0.9])
    0.75
    """
    return tn / (tn + fp)


@of_counts(
    "is always predicted",
    equation="true negatives / predicted negatives",
    advice="A negative result is acted on, as when a test rules a disease out.",
    aliases=("npv",),
)
def negative_predictive_value(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The share of predicted negatives that are right.

    >>> ls.negative_predictive_value([0, 1, 1], [0.1, 0.2, 0.9])
    0.5
    """
    return tn / (tn + fn)


@of_counts(
    _ALONE,
    equation="false positives / actual negatives",
    advice="With recall, it gives the ROC curve.",
    aliases=("fpr",),
    best="lower",
)
def false_positive_rate(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The share of actual negatives that raise a false alarm.

    >>> ls.false_positive_rate([0, 0, 0, 0, 1], [0.1, 0.2, 0.3, 0.8, 0.9])
    0.25
    """
    return fp / (fp + tn)


@of_counts(
    _ABSENT,
    equation="false negatives / actual positives",
    advice="With false_positive_rate, it gives the DET curve.",
    aliases=("fnr",),
    best="lower",
)
def false_negative_rate(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The share of actual positives that are missed.

    >>> ls.false_negative_rate([1, 1, 0], [0.9, 0.2, 0.3])
    0.5
    """
    return fn / (fn + tp)


@of_counts(
    "is never predicted, or is in no row or every row of y_true",
    "binary",
    equation="recall / false positive rate",
    advice="To carry a test over to a population with another prevalence.",
    range=_UP_TO_INFINITY,
)
def positive_likelihood_ratio(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The factor by which a positive prediction multiplies the odds of the positive class.

    >>> ls.positive_likelihood_ratio([1, 1, 0, 0, 0, 0], [1, 0, 1, 0, 0, 0])
    2.0
    """
    return tp * (fp + tn) / (fp * (tp + fn))


@of_counts(
    "is always predicted, or is in no row or every row of y_true",
    "binary",
    equation="false negative rate / specificity",
    advice="To carry a test over to a population with another prevalence.",
    range=_UP_TO_INFINITY,
    best="lower",
)
def negative_likelihood_ratio(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The factor by which a negative prediction multiplies the odds of the positive class.

    >>> ls.negative_likelihood_ratio([1, 1, 1, 1, 0, 0], [1, 1, 1, 0, 1, 0])
    0.5
    """
    return fn * (fp + tn) / (tn * (tp + fn))


class _BothRatios(Metric):
    """scikit-learn's function, whose ``labels`` are the negative class and the positive one."""

    has_several_values = True

    def __call__(self, *args: Any, **options: Any) -> tuple[float, float]:
        options = self._bound | options
        if (labels := options.get("labels")) is not None:
            options.setdefault("pos_label", labels[-1])
        fill = options.pop("replace_undefined_by", options.pop("zero_division", "warn"))
        if isinstance(fill, dict) and fill.keys() != {"LR+", "LR-"}:
            raise InputError(f'replace_undefined_by needs the keys "LR+" and "LR-", not {fill}.')
        above, below = (fill["LR+"], fill["LR-"]) if isinstance(fill, dict) else (fill, fill)
        return (
            positive_likelihood_ratio(*args, zero_division=above, **options),
            negative_likelihood_ratio(*args, zero_division=below, **options),
        )


_BOTH = "class_likelihood_ratios"
alias(_BOTH, _BothRatios(replace(positive_likelihood_ratio.definition, name=_BOTH, token=_BOTH)))


@of_counts(
    "is never predicted, or is not in y_true",
    "binary",
    equation="precision / the share of positives among all rows",
    advice="Only some rows can be acted on, and choosing at random is the alternative.",
    range=NON_NEGATIVE,
)
def lift(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """How many times as common the positive class is among the predicted positives.

    >>> ls.lift([1, 0, 0, 0], [0.9, 0.8, 0.2, 0.1])
    2.0
    """
    return tp * (tp + fp + fn + tn) / ((tp + fp) * (tp + fn))


@of_counts(
    "has no rows",
    "binary",
    OrCostMatrix,
    equation="(fp_cost · false positives + fn_cost · false negatives) / rows",
    advice="Each kind of mistake has a known price.",
    range=NON_NEGATIVE,
    best="lower",
    allowed={"fp_cost": NON_NEGATIVE, "fn_cost": NON_NEGATIVE, "costs": check_costs},
)
def expected_cost(
    tp: Value,
    fp: Value,
    fn: Value,
    tn: Value,
    *,
    fp_cost: float = 1.0,
    fn_cost: float = 1.0,
    costs: Value = None,
) -> Value:
    """The mean cost of a row, given the cost of a false alarm and of a missed case.

    For any number of classes, ``costs`` has a row for each true class and a column for each
    predicted one. They are in the order of ``labels=``, or of the columns, or else sorted, with a
    ``pos_label`` last.

    >>> ls.expected_cost([1, 1, 0, 0], [1, 0, 1, 0], fn_cost=5)
    1.5
    >>> ls.expected_cost([0, 1, 2, 2], [0, 2, 0, 2], costs=[[0, 1, 2], [1, 0, 3], [9, 4, 0]])
    3.0
    """
    return (fp_cost * fp + fn_cost * fn) / (tp + fp + fn + tn)


@of_counts(
    "has no rows",
    "binary",
    equation="(true positives − false positives · threshold / (1 − threshold)) / rows",
    advice="The threshold is the risk at which acting is worth its cost, as in a decision curve.",
    range=Interval(-math.inf, 1, includes_high=True),
    allowed={"threshold": Interval.parse("[0, 1)")},
)
def net_benefit(tp: Value, fp: Value, fn: Value, tn: Value, *, threshold: float = 0.5) -> Value:
    """The true positives for each row, less the false ones at the odds of the threshold.

    >>> ls.net_benefit([1, 1, 0, 0], [0.9, 0.3, 0.6, 0.1], threshold=0.2)
    0.4375
    """
    return (tp - fp * (threshold / (1 - threshold))) / (tp + fp + fn + tn)


for _metric in (precision, recall, f1, jaccard):  # scikit-learn's scorers
    for _average in ("macro", "micro", "weighted", "samples"):
        alias(f"{_metric.name}_{_average}", _metric.with_params(average=_average))
