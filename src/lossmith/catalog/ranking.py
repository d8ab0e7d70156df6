"""Metrics of how well scores put the positive rows above the negative ones."""

from collections.abc import Callable
from typing import Any

from lossmith.catalog.rank_averages import one_against_one, over_columns
from lossmith.catalog.registry import alias, register
from lossmith.errors import InputError
from lossmith.formula import class_tasks
from lossmith.formula.links import LOGIT
from lossmith.formula.statistics import Value, summary
from lossmith.inputs.domains import REAL, UNIT, Domain, Interval
from lossmith.measures.metric import Metric
from lossmith.summaries import orderings
from lossmith.summaries.ranks import Ranks

RANKING: dict[str, Any] = {
    "task": class_tasks.RANKING,
    "class_columns": "as given",
    "link": LOGIT,
    "domain": Domain(UNIT, REAL),
    "best": "higher",
    "range": UNIT,
    "allowed": {
        "average": ("weighted", "micro", "samples", None),
        "multi_class": ("ovo",),
        "max_fpr": Interval.parse("(0, 1]"),
        "precision": Interval.parse("(0, 1]"),
    },
    "train_with": "use log_loss, whose probabilities also rank best",
}


@register(
    Metric,
    equation="P(a positive row outscores a negative one), a tie counting half",
    advice="The order of the scores matters, and no threshold is chosen yet.",
    aliases=("roc_auc_score", "auroc", "roc_auc_ovr"),
    **RANKING,
)
def roc_auc(
    y: Value,
    score: Value,
    *,
    average: str | None = "macro",
    multi_class: str = "ovr",
    max_fpr: float | None = None,
    _classes: Any,
    _reader: Any,
) -> Value:
    """The area under the ROC curve.

    With a column for each class, each is set against the rest or, with ``multi_class="ovo"``,
    against each other one. ``max_fpr`` keeps the part up to that false positive rate, scaled so
    that chance still gives 0.5.

    >>> ls.roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.8])
    0.875
    """
    limit = [] if max_fpr in (None, 1) else [max_fpr]
    if multi_class == "ovr" or not _classes:
        find = orderings.partial_area if limit else orderings.area
        return _ranked(y, score, average, _classes, find, *limit)
    if limit or _reader.multilabel or average not in ("macro", "weighted"):
        raise InputError(
            'multi_class="ovo" takes one class a row, the average "macro" or "weighted", and no '
            "max_fpr."
        )
    return summary(Ranks, one_against_one, (y, class_tasks.unsquashed(score)), average, _classes)


@register(
    Metric,
    equation="Σ precision · gain in recall, over the thresholds",
    advice="The positive class is rare, and the top of the ranking is what gets used.",
    aliases=("average_precision_score",),
    **RANKING,
)
def average_precision(
    y: Value, score: Value, *, average: str | None = "macro", _classes: Any
) -> Value:
    """The mean precision at the positive rows, without interpolation. Tied rows share theirs.

    >>> ls.average_precision([1, 0, 0, 1], [0.9, 0.8, 0.7, 0.6])
    0.75
    """
    return _ranked(y, score, average, _classes, orderings.mean_precision)


@register(
    Metric,
    equation="the highest recall among the thresholds whose precision is at least the given one",
    advice="A product needs a certain precision, and the threshold will be chosen to give it.",
    aliases=("recall_at_fixed_precision",),
    **RANKING,
)
def recall_at_precision(
    y: Value, score: Value, *, precision: float, average: str | None = "macro", _classes: Any
) -> Value:
    """The best recall that comes with a given precision, or 0 if no threshold reaches it.

    >>> ls.recall_at_precision([1, 0, 1, 0, 0, 1], [6, 5, 4, 3, 2, 1], precision=0.6)
    0.666666...
    """
    return _ranked(y, score, average, _classes, orderings.best_recall, precision)


@register(
    Metric,
    equation="max |recall − false positive rate|, over the thresholds",
    advice="The custom in credit scoring. It does not tell whether high scores mean positive.",
    aliases=("kolmogorov_smirnov", "ks_statistic"),
    **RANKING,
)
def ks(y: Value, score: Value, *, average: str | None = "macro", _classes: Any) -> Value:
    """The Kolmogorov-Smirnov distance between the scores of the positive and the negative rows.

    >>> ls.ks([0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.5])
    0.666666...
    """
    return _ranked(y, score, average, _classes, orderings.widest_gap)


alias("roc_auc_ovr_weighted", roc_auc.with_params(average="weighted"))
alias("roc_auc_ovo", roc_auc.with_params(multi_class="ovo"))
alias("roc_auc_ovo_weighted", roc_auc.with_params(multi_class="ovo", average="weighted"))


def _ranked(
    y: Value, score: Value, average: Any, classes: Any, find: Callable[..., Any], *params: Any
) -> Value:
    arrays = y, class_tasks.unsquashed(score)
    return summary(Ranks, over_columns, arrays, average, classes, find, *params)
