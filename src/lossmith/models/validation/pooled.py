"""Out-of-fold predictions, scored by segment and compared between models."""

import re
from collections import Counter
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
from lossmith.inputs.factorising import paired
from lossmith.inputs.roles import Argument, arguments, read
from lossmith.measures.metric import Metric
from lossmith.models.validation.dataset import Dataset
from lossmith.models.validation.folds import Folds
from lossmith.models.validation.responses import as_scored
from lossmith.report import Comparison, Report, Row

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
        parts = []
        for by_fold, (y, *predictions), metrics in alike:
            given = y, dict(zip(models, predictions, strict=True)), metrics
            columns = data.columns_of({c for x in metrics for c in x.definition.columns}, rows)
            inputs: dict[str, Any] = {"sample_weight": data.weights_of(rows), "columns": columns}
            per = self.units(by_fold)
            cluster = self._clusters(per) if scorer is compare else None
            found = scorer(*given, **inputs, by=self._by, per=per, cluster=cluster, **options)
            if by_fold and data.units is None:
                counts = Counter[Any]()
                for by in [[], self._by] if self._by else [[]]:
                    cells = evaluate(*given, **inputs, by=[*by, self._folds], ci=None)
                    counts += _rows_scored(cells, len(by))
                found = _in_rows(found, counts)
            parts.append(found)
        return parts


def _rows_scored(cells: Report, labels: int) -> Counter[Any]:
    """By segment and metric: the rows in the folds where every model has a score.

    The `cells` are grouped by so many `labels` of a segment, and then by fold.
    """
    sizes: dict[Any, int] = {(x.group, x.metric): x.n for x in cells.rows if x.group is not None}
    unscored = {(x.group, x.metric) for x in cells.rows if np.isnan(x.value)}
    counts = Counter[Any]()
    for cell, metric in sizes.keys() - unscored:
        segment = cell[:-1] if labels > 1 else cell[0] if labels else None
        counts[segment, metric] += sizes[cell, metric]
    return counts


def _in_rows(found: Any, counts: Counter[Any]) -> Any:
    """A result whose units were the folds, made to count rows as that of any other metric does."""
    records = found.records
    n = np.reshape([counts[x.group, x.metric] for x in records.rows], records.shape)
    own = (
        {"scores": _in_rows(found.scores, counts)}
        if isinstance(found, Comparison)
        else {"counts": "row"}
    )
    notes = [
        re.sub(r"(Left out \S+|fewer than \d+) (unit|row)", r"\1 fold", x) for x in found.notes
    ]
    records = replace(records, numbers={**records.numbers, "n": n})
    return replace(found, records=records, notes=notes, **own)


def _crossed(first: Array, second: Array) -> Array:
    return paired(first, second, second.max() + 1)[0]


def _count(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes)))
