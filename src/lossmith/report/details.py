"""What a page shows of single rows, folded batch by batch into sketches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.program import to_host
from lossmith.formula import tasks
from lossmith.formula.links import LOGIT
from lossmith.formula.readers import AsGiven, ClassScores, Decisions, Numbers, Reading
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import Rest
from lossmith.measures.metric import Metric
from lossmith.report.sketches import MOST_WORST, Calibration, Histogram, Miss, Worst
from lossmith.summaries.confusion import Confusion
from lossmith.summaries.rows import Sample

MOST_CURVES = 8  # classes that get a ROC curve
_SLICE = 1 << 18  # numbers at a time, which bounds the temporary arrays

Sketches = dict[str, Any]


@dataclass(frozen=True)
class Details:
    """Each model's sketches by name. One that some rows could not have is dropped in a merge."""

    models: tuple[Sketches, ...] = ()
    negatives: frozenset[Hashable] = frozenset()  # what the truth calls `Rest.NEGATIVE`
    weighted: bool = False

    @classmethod
    def of(cls, batch: Batch, metrics: Sequence[Metric]) -> Details:
        """For a batch that the metrics have accepted. The caller silences NumPy."""
        reading, sketch = _way_to_read(batch, metrics)
        parts = [
            cls(tuple(sketch(rows, p) for p in predictions))
            for rows, predictions in (_slices(batch, reading) if reading else ())
        ]
        negatives = reading.seen.negatives if reading else frozenset()
        return reduce(cls.merge, parts, cls((), negatives, batch.weight is not None))

    def merge(self, other: Details) -> Details:
        models = self.models or other.models
        if self.models and other.models:
            models = tuple(
                {name: a[name].merge(b[name]) for name in a if name in b}
                for a, b in zip(self.models, other.models, strict=True)
            )
        return Details(models, self.negatives | other.negatives, self.weighted or other.weighted)


class _Rows(NamedTuple):
    """Some of a batch's rows that count."""

    batch: Batch
    reading: Reading
    positions: Array
    y: Array
    w: Array

    def confusion(self, true: Array, picked: Array, classes: Sequence[Hashable]) -> Confusion:
        return Confusion.collect(Sample([true, picked], self.w), 1, [tuple(classes)])

    def worst(self, badness: Array, cells: Callable[[int], dict[str, Any]]) -> Worst:
        last = max(0, len(badness) - MOST_WORST)
        near = np.flatnonzero((badness >= np.partition(badness, last)[last]) & (badness > -np.inf))
        return Worst(
            [
                Miss(
                    float(badness[k]),
                    self.batch.locate(int(self.positions[k])),
                    cells(k) | ({"Weight": self.w[k]} if self.batch.weight else {}),
                )
                for k in near[np.argsort(-badness[near], kind="stable")[:MOST_WORST]]
            ]
        )


def _slices(batch: Batch, reading: Reading) -> Iterator[tuple[_Rows, list[Array]]]:
    columns = [*reading.columns, *([batch.weight] if batch.weight else [])]
    step = _SLICE // max(1, reading.columns[1].width) + 1
    for start in range(0, len(batch), step):
        arrays = [np.asarray(to_host(c.values[start : start + step]), float) for c in columns]
        w = arrays.pop() if batch.weight else np.ones(len(arrays[0]))
        counts = w > 0
        for x in arrays:
            counts &= ~np.isnan(x.reshape(len(x), -1)).any(axis=1)
        if counts.any():
            y, *predictions = (x[counts] for x in arrays)
            yield _Rows(batch, reading, start + np.flatnonzero(counts), y, w[counts]), predictions


def _way_to_read(
    batch: Batch, metrics: Sequence[Metric]
) -> tuple[Reading | None, Callable[[_Rows, Array], Sketches]]:
    """Read as the metrics do. Those of classes win over those of numbers."""
    first = {type(metric.reader): metric for metric in reversed(metrics)}
    if chosen := first.get(ClassScores) or first.get(Decisions):
        if ClassScores not in first:
            reading = chosen.reader.read(batch)
            if reading.forms[0].coding == "code":
                return reading, _of_labels
        reader = ClassScores(chosen.reader.pos_label, chosen.reader.labels)
        scale = _Scale(
            chosen.option("raw"),
            is_margin=any(metric.task == tasks.MARGIN for metric in metrics),
            is_probability=any(m.task == tasks.CLASSIFICATION and m.link == LOGIT for m in metrics),
            threshold=getattr(first.get(Decisions, chosen).reader, "threshold", 0.5),
            positive=1 if reader.pos_label is None else reader.pos_label,
        )
        return reader.read(replace(batch, is_unusual=True)), scale.sketch
    numeric = next((metric for metric in metrics if metric.task == tasks.REGRESSION), None)
    if numeric and numeric.option("raw"):
        inverse = numeric.link.inverse
        return numeric.reader.read(batch), lambda rows, p: _of_numbers(rows, inverse(p))
    are_numbers = all(c.labels is None and not c.width for c in (batch.truth, *batch.predictions))
    if numeric or (are_numbers and AsGiven in first):
        return Numbers().read(batch), _of_numbers
    return None, _of_numbers


def _of_numbers(rows: _Rows, p: Array) -> Sketches:
    """Several outputs are drawn together, and a row is as bad as its worst."""
    y, p = (x.reshape(len(x), -1) for x in (rows.y, p))
    residuals, w = y - p, np.repeat(rows.w, y.shape[1])
    outputs = rows.batch.truth.headers or range(y.shape[1])

    def cells(k: int) -> dict[str, Any]:
        j = abs(residuals[k]).argmax()
        output = {"Output": outputs[j]} if len(outputs) > 1 else {}
        return output | {"Actual": y[k, j], "Predicted": p[k, j], "Residual": residuals[k, j]}

    return {
        "scatter": Histogram.of(np.stack([y, p], axis=-1).view(complex).ravel(), w),
        "residuals": Histogram.of(residuals.ravel(), w),
        "worst": rows.worst(abs(residuals).max(axis=1), cells),
    }


def _of_labels(rows: _Rows, p: Array) -> Sketches:
    classes, true, picked = rows.reading.labels[0] or (), rows.y.astype(int), p.astype(int)
    return {
        "confusion": rows.confusion(true, picked, classes),
        "worst": rows.worst(
            np.where(true == picked, -np.inf, rows.w),
            lambda k: {"Actual": classes[true[k]], "Predicted": classes[picked[k]]},
        ),
    }


class _Scale(NamedTuple):
    """What the scores of a classifier mean."""

    raw: bool
    is_margin: bool
    is_probability: bool  # for certain; a ranking's scores may only happen to lie in [0, 1]
    threshold: float
    positive: Hashable

    def sketch(self, rows: _Rows, scores: Array) -> Sketches:
        p = LOGIT.inverse(scores) if self.raw and not self.is_margin else scores
        is_unit = not self.is_margin and bool(((p >= 0) & (p <= 1)).all())
        of_scores = self._of_columns if scores.ndim == 2 else self._of_one
        return of_scores(rows, scores, p, is_unit)

    def _ranks(self, y: Array, scores: Array, w: Array, is_logit: bool) -> Histogram:
        if self.is_probability and not is_logit:  # logits keep rare events' scores apart
            scores = LOGIT(scores)
        return Histogram.of(np.ascontiguousarray(scores), w * (1 - y), w * y)

    def _of_one(self, rows: _Rows, scores: Array, p: Array, is_unit: bool) -> Sketches:
        y, classes = np.maximum(rows.y, 0), (Rest.NEGATIVE, self.positive)
        middle = 0 if self.is_margin else self.threshold

        def cells(k: int) -> dict[str, Any]:
            actual = classes[int(y[k])] if y[k] in (0, 1) else y[k]
            return {"Actual": actual, f"Prediction for {self.positive}": p[k]}

        badness = (1 - 2 * y) * p if self.is_margin else p * (1 - y) + (1 - p) * y
        is_soft = rows.reading.forms[0].coding == "soft"
        sketches = {
            f"roc {self.positive}": self._ranks(y, scores, rows.w, self.raw),
            "worst": rows.worst(abs(y - p) if is_soft else badness, cells),
        }
        if is_unit:
            sketches["calibration"] = Calibration.of(y, p, rows.w)
        if is_unit or self.is_margin:  # other scores have no threshold
            true, picked = (y > 0.5).astype(int), (p > middle).astype(int)
            sketches["confusion"] = rows.confusion(true, picked, classes)
        return sketches

    def _of_columns(self, rows: _Rows, scores: Array, p: Array, is_unit: bool) -> Sketches:
        classes, each = rows.reading.shape.classes or range(p.shape[1]), np.arange(len(p))
        y = rows.y if rows.y.ndim == 2 else 1.0 * (rows.y[:, None] == np.arange(p.shape[1]))
        true, picked = y.argmax(axis=1), scores.argmax(axis=1)

        def cells(k: int) -> dict[str, Any]:
            named = {"Actual": classes[true[k]], "Predicted": classes[picked[k]]}
            return named | {"Prediction for the actual class": p[k, true[k]]}

        sketches = {
            "confusion": rows.confusion(true, picked, classes),
            "worst": rows.worst(-p[each, true], cells),
        }
        for j, name in enumerate(classes[:MOST_CURVES]):
            sketches[f"roc {name}"] = self._ranks(y[:, j], p[:, j], rows.w, is_logit=False)
        if is_unit:
            sketches["calibration"] = Calibration.of(y[each, picked], p[each, picked], rows.w)
        return sketches
