"""Out-of-fold predictions, scored by segment and compared between models."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lossmith.adapters.matching import is_of_ranks
from lossmith.errors import InputError, count_of
from lossmith.evaluation import compare, evaluate
from lossmith.evaluation.joining import joined_comparisons, joined_reports
from lossmith.evaluation.selection import names_of
from lossmith.inputs.columns import Array
from lossmith.inputs.roles import Argument, arguments, read
from lossmith.measures.metric import Metric
from lossmith.models.validation.dataset import Dataset
from lossmith.models.validation.folds import Folds
from lossmith.models.validation.responses import as_scored
from lossmith.report import Comparison, Row

# The method that each metric scores, and each method's results in the order of the rows.
Responses = tuple[Mapping[Metric, str], Mapping[str, Array]]


class Pooled:
    """The tested rows of all the folds, in the order of the data."""

    def __init__(self, data: Dataset, folds: Folds, by: Any, pos_label: Hashable) -> None:
        self.data, self.pos_label = data, pos_label
        self._rows, self._folds = folds.tested[folds.by_row], folds.of_tested[folds.by_row]
        self._by = [self._taken(x) for x in arguments(Argument("y", None), [], by=by).by] or None

    def _taken(self, labels: Argument) -> Any:
        column = read("label", labels).categorised()
        if column.shape != (self.data.rows,):
            raise InputError(f"by must have one label for each of {count_of(self.data.rows)}.")
        if taken := [x for x in column.labels or () if re.fullmatch(r"training|fold \d+", str(x))]:
            raise InputError(f"The report has its own group {taken[0]!r}. Rename that label of by.")
        known = np.fromiter([*(column.labels or ()), None], object)
        return known[column.values[self._rows]]

    def units(self, of_ranks: bool) -> Array | None:
        """Each fold's model has a scale of its own, so ranks mean nothing across folds."""
        units = self.data.units_of(self._rows)
        if not (of_ranks and self._folds.any()):
            return units
        return self._folds if units is None else _crossed(units, self._folds)

    def _clusters(self, per: Array | None) -> Array | None:
        """Rows of one group, and the several tests of one row or unit, are not independent."""
        data, rows = self.data, self._rows
        groups = None if data.groups is None else data.groups[rows]
        if per is None:
            return rows if groups is None and (np.diff(rows) == 0).any() else groups
        for clusters in (groups, data.units_of(rows)):
            if clusters is not None and _count(_crossed(per, clusters)) == _count(per):
                return clusters if _count(clusters) < _count(per) else None
        return None

    def segments(
        self, name: str, methods: Mapping[Metric, str], responses: Mapping[str, Array]
    ) -> tuple[list[Row], list[str]]:
        """One model's rows for the segments, and the notes on them."""
        if not self._by:
            return [], []
        parts = self._scored(evaluate, {name: (methods, responses)}, ci=None)
        found = joined_reports(parts, names_of(methods))
        return [row for row in found.rows if row.group is not None], found.notes

    def compared(self, models: Mapping[str, Responses]) -> Comparison:
        parts = self._scored(compare, models)
        found = joined_comparisons(parts, names_of(next(iter(models.values()))[0]))
        return replace(found, scores=replace(found.scores, details=None))

    def _scored(
        self, scorer: Callable[..., Any], models: Mapping[str, Responses], **options: Any
    ) -> list[Any]:
        """A result for each set of metrics that read the same arrays."""
        data, rows, alike = self.data, self._rows, list[tuple[bool, list[Any], list[Metric]]]()
        for metric in next(iter(models.values()))[0]:
            each = [
                as_scored(metric, how[metric], own[how[metric]], data, rows, self.pos_label)
                for how, own in models.values()
            ]
            if len({x[0] for x in each}) > 1:
                raise InputError(f"These models answer {metric} in different ways. Leave it out.")
            by_fold = is_of_ranks(metric) and bool(self._folds.any())
            arrays = [each[0][1], *(x[2] for x in each)]
            for is_by_fold, others, metrics in alike:
                if is_by_fold == by_fold and all(map(np.array_equal, arrays, others)):
                    metrics.append(each[0][0])
                    break
            else:
                alike.append((by_fold, arrays, [each[0][0]]))
        return [
            scorer(
                y,
                dict(zip(models, predictions, strict=True)),
                metrics,
                sample_weight=data.weights_of(rows),
                by=self._by,
                columns=data.columns_of({c for x in metrics for c in x.definition.columns}, rows),
                per=(per := self.units(by_fold)),
                cluster=self._clusters(per) if scorer is compare else None,
                **options,
            )
            for by_fold, (y, *predictions), metrics in alike
        ]


def _crossed(first: Array, second: Array) -> Array:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _count(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes)))
