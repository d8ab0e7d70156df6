"""`curve` and `best_threshold`: metrics of decisions at every threshold, from one sort."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Unpack

import numpy as np

from lossmith.catalog import get, roc_auc
from lossmith.engine.graph import Node, source, walk, where
from lossmith.engine.program import storing
from lossmith.errors import InputError, UndefinedMetricWarning, count_of
from lossmith.evaluation.gathering import Gathered
from lossmith.evaluation.selection import ReadingOptions, names_of
from lossmith.formula.counted import COUNTS, NAMES, THRESHOLD, of_two_classes
from lossmith.formula.links import LOGIT
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import OnScale, logit_of
from lossmith.inputs.domains import REAL, Interval
from lossmith.inputs.keys import as_array
from lossmith.measures.metric import Metric, NanPolicy
from lossmith.report.curve import Curve
from lossmith.report.requirements import Requirement
from lossmith.summaries.cuts import Cuts

Asked = str | Metric

_TP, _FP, _FN, _TN = COUNTS
_OTHER_COLUMNS = {
    **dict(zip(NAMES, COUNTS, strict=True)),
    "flagged": (_TP + _FP) / (_TP + _FP + _FN + _TN),
}


def curve(
    y_true: Any,
    y_pred: Any = None,
    metrics: Asked | Iterable[Asked] = ("precision", "recall", "false_positive_rate"),
    *,
    thresholds: Any = None,
    data: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    per: Any = None,
    nan_policy: NanPolicy | None = None,
    **options: Unpack[ReadingOptions],
) -> Curve:
    """A table of metrics at each threshold, rising. Each is the value with that ``threshold=``.

    Args:
        y_true: The truth, of two classes, or an `Accumulator` of a metric such as ``roc_auc``.
        y_pred: A score for each row.
        metrics: Metrics of decisions, the counts ``"tp"``, ``"fp"``, ``"fn"`` and ``"tn"``, or
            ``"flagged"``, the share of rows above the threshold.
        thresholds: By default, one below all the scores, and then each distinct score.
        data: As in `evaluate`, and so are the other arguments.
        by: The table then has a curve for each group.
        per: Each value is then the mean over the units that have one.

    >>> curve([0, 1, 0, 1], [0.2, 0.4, 0.6, 0.8], ["recall"])["recall"]
    array([1. , 1. , 0.5, 0.5, 0. ])
    """
    asked = [metrics] if isinstance(metrics, str | Metric) else list(metrics)
    given = {"data": data, "sample_weight": sample_weight, "by": by, "per": per}
    sweep = _Sweep(y_true, y_pred, asked, {**given, "nan_policy": nan_policy, **options})
    cuts = sweep.at_each_score() if thresholds is None else sweep.on_grid(thresholds)
    shown = sweep.shown(cuts) if thresholds is None else cuts.thresholds
    table = Curve(threshold=shown, **dict(zip(sweep.names, cuts.columns, strict=True)))
    if not sweep.kept.state.cells.keys.columns:
        return table
    parts = sweep.kept.by_group(np.split(np.arange(len(cuts.thresholds)), cuts.spans.starts[1:]))
    groups = as_array(list(parts)).repeat(list(map(len, parts.values())))
    order = np.concatenate(list(parts.values()))
    return Curve(group=groups, **{name: x[order] for name, x in table.items()})


def best_threshold(
    y_true: Any,
    y_pred: Any = None,
    metric: Asked = "f1",
    *,
    subject_to: str | Iterable[str] = (),
    data: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    per: Any = None,
    nan_policy: NanPolicy | None = None,
    **options: Unpack[ReadingOptions],
) -> Any:
    """The threshold at which a metric is best, as a float to give as ``threshold=``.

    It is a round number midway between two scores. Of equally good ones, it is the highest. The
    arguments are those of `curve`. With ``by``, the result is a dict with one for each group.

    Args:
        metric: A metric of decisions.
        subject_to: Limits on other columns of a curve, such as ``"precision>=0.9"``. If no
            threshold meets them, the result is NaN, with a warning.

    >>> truth, scores = [0, 1, 0, 1], [0.125, 0.375, 0.625, 0.875]
    >>> best_threshold(truth, scores), best_threshold(truth, scores, subject_to="precision>=0.9")
    (0.25, 0.75)
    """
    texts = [subject_to] if isinstance(subject_to, str) else list(subject_to)
    limits, metric = [Requirement.parse(text, comparing=False) for text in texts], get(metric)
    if THRESHOLD in walk([_graph(metric)]):
        raise InputError(
            f"The threshold of {metric.name} states the costs, so it is not to be tuned. Look at "
            "its curve, or minimise expected_cost."
        )
    given = {"data": data, "sample_weight": sample_weight, "by": by, "per": per}
    asked: list[Asked] = [metric, *(str(limit.metric) for limit in limits)]
    sweep = _Sweep(y_true, y_pred, asked, {**given, "nan_policy": nan_policy, **options})
    spans, scores, (merit, *others) = sweep.at_each_score()
    merit = merit if metric.greater_is_better else -merit
    for limit, values in zip(limits, others, strict=True):
        merit = np.where(limit.allows(values), merit, np.nan)
    best = np.flatnonzero(merit == spans.each(np.fmax.reduceat(merit, spans.starts)))
    rows = np.append(-1, best)[best.searchsorted(spans.edges[1:])]
    if lacking := np.count_nonzero(rows < spans.starts):
        wanted = " and ".join([f"gives {metric} a value", *(f"meets {text}" for text in texts)])
        place = f" in {count_of(int(lacking), 'group')}" * (len(rows) > 1)
        warnings.warn(f"No threshold {wanted}{place}.", UndefinedMetricWarning, stacklevel=2)
    found = [
        sweep.threshold_in(scores[start:end], row - start) if row >= start else math.nan
        for row, start, end in zip(rows, spans.starts, spans.edges[1:], strict=True)
    ]
    return sweep.kept.by_group(found)


class _Sweep:
    """Some columns of a curve, on one input."""

    def __init__(self, y: Any, p: Any, asked: Sequence[Asked], given: Mapping[str, Any]) -> None:
        columns = [x if x in list(_OTHER_COLUMNS) else get(x) for x in asked]
        metrics = [x for x in columns if isinstance(x, Metric)]
        named = dict(zip(metrics, names_of(metrics), strict=True))
        self.names = [x if isinstance(x, str) else named[x] for x in columns]
        self.graphs = [_OTHER_COLUMNS[x] if isinstance(x, str) else _graph(x) for x in columns]
        options = {name: value for name, value in given.items() if value is not None}
        for name, value in (item for x in metrics for item in x.reading_options.items()):
            if options.setdefault(name, value) != value:
                raise InputError(f"The metrics of one curve must have the same {name}.")
        self.kept = Gathered.of(roc_auc, y, p, **options)
        if self.kept.summary.whole.arrays[1].ndim > 1:
            raise InputError(
                "A threshold is for one score a row. Give one class's or tag's column."
            )
        self.raw, self.cuts = self.kept.metric.option("raw"), Cuts.of(self.kept.summary)

    def at_each_score(self) -> Cuts:
        """Its thresholds are on the scale of the scores, and start with -inf."""
        if not any(THRESHOLD in walk([graph]) for graph in self.graphs):
            return self._values(self.cuts, self.cuts.thresholds)
        if self.kept.has_units:
            raise InputError(
                "With per=, a metric whose formula has the threshold needs thresholds=."
            )
        return self._values(self.cuts, self.shown(self.cuts))

    def on_grid(self, thresholds: Any) -> Cuts:
        grid = np.unique(thresholds)
        grid = grid.astype(float) if grid.dtype.kind in "fiu" else np.zeros(0)
        if not (len(grid) and np.isfinite(grid).all()) or (
            self.raw and not 0 <= grid[0] <= grid[-1] <= 1
        ):
            raise InputError(
                "thresholds= must be finite numbers and, with raw=True, probabilities."
            )
        cuts = self.cuts.at(np.array([logit_of(t) for t in grid]) if self.raw else grid)
        found = self._values(cuts, np.tile(grid, len(cuts.spans.starts)))
        return found._replace(thresholds=np.tile(grid, len(found.spans.starts)))

    @np.errstate(all="ignore")
    def _values(self, cuts: Cuts, thresholds: Array) -> Cuts:
        known = dict(zip(NAMES, cuts.columns, strict=True), threshold=thresholds)
        values = [np.empty(len(thresholds)) for _ in self.graphs]
        storing(*self.graphs)(known, len(thresholds), values)
        ranks, cells = self.kept.summary, self.kept.state.cells
        if ranks.whole.weights is not None and set(self.graphs) & set(COUNTS):
            unit = cuts.spans.each(ranks.sum(ranks.whole.weights) / ranks.sum(ranks.weights))
            values = [
                x * unit if g in COUNTS else x for g, x in zip(self.graphs, values, strict=True)
            ]
        found = cuts._replace(columns=values)
        return found.averaged(cells.segment, len(cells.keys)) if self.kept.has_units else found

    @np.errstate(all="ignore")
    def shown(self, cuts: Cuts) -> Array:
        """The thresholds of `at_each_score`, as ``threshold=`` takes them."""
        scores, starts, ends = cuts.thresholds, cuts.spans.starts, cuts.spans.edges[1:] - 1
        if self.raw:  # midway, since a probability is not quite the logit that it came from
            found = LOGIT.inverse(np.fmax(scores / 2 + np.roll(scores, -1) / 2, scores))
            found[ends], found[starts] = 1, 0
            return found
        found, lowest = scores.copy(), scores[np.minimum(starts + 1, ends)]
        found[starts] = np.where(
            lowest > 0, 0, np.minimum(lowest - 1, np.nextafter(lowest, -np.inf))
        )
        return found

    def threshold_in(self, scores: Array, at: int) -> float:
        """One that flags just the scores after this one, among a segment's."""
        low, high = float(scores[at]), float(scores[at + 1]) if at + 1 < len(scores) else math.inf
        if self.raw:
            ends = LOGIT.inverse(np.array([low, high])).tolist()
            found = 1.0 if high == math.inf else _between(*ends)
            if not low <= logit_of(found) < high:
                raise InputError(
                    f"No probability lies between the logits {low} and {high} in float64. Leave "
                    "out raw=True, for a threshold on their own scale."
                )
            return found
        if not at:
            low = 0.0 if high > 0 else min(high - 1, math.nextafter(high, -math.inf))
        found = _between(low, high)
        are_probabilities = len(scores) > 1 and scores[1] >= 0 and scores[-1] <= 1
        return found if are_probabilities and (low, high) != (0, 1) else OnScale(found)


def _between(low: float, high: float) -> float:
    """The middle, with no more digits than the gap calls for, or else `low`."""
    middle, gap = low / 2 + high / 2, high - low
    if 0 < gap < math.inf:
        middle = round(middle, 1 - math.floor(math.log10(gap)))
    return middle if low < middle < high else low


@lru_cache(maxsize=256)
def _graph(metric: Metric) -> Node:
    """Over the counts. It is NaN at a threshold that the metric would refuse."""
    y, p, graph = source("y"), source("p"), None
    if metric.task.is_decision and not metric.reader.multilabel:
        graph = of_two_classes(metric.trace_score(y, p, None), y, p)
    if graph is None:
        raise InputError(
            f"{metric} is not one number that a threshold decides. Choose a metric of decisions, "
            "such as f1, or make one with @ls.confusion_metric."
        )
    allowed = metric.definition.allowed["threshold"]
    assert isinstance(allowed, Interval)
    return graph if allowed == REAL else where(allowed.holds(THRESHOLD), graph, math.nan)
