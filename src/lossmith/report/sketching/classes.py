"""Sketches of a truth that is a class, or several tags."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lossmith.formula.class_readers import ClassScores, Decisions
from lossmith.formula.links import LOGIT
from lossmith.formula.readers import Reading
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import Rest
from lossmith.measures.metric import Metric
from lossmith.report.sketches import Ordered
from lossmith.report.sketching.slices import Sketcher, Sketches, Slice
from lossmith.summaries.confusion import Confusion
from lossmith.summaries.rows import Sample

MOST_CURVES = 8  # with more classes or tags, none gets a ROC curve
_MOST_CONFUSED = 100  # classes. A vocabulary's pairs would grow with the rows.


def of_classes(batch: Batch, metrics: Sequence[Metric]) -> Sketcher | None:
    own = [metric for metric in metrics if isinstance(metric.reader, ClassScores)]
    if not own:
        return None
    first = next((x for x in own if not isinstance(x.reader, Decisions)), own[0])
    if isinstance(first.reader, Decisions):
        reading = first.reader.read(batch)
        if reading.forms[0].coding == "code":
            return Sketcher(first.reader, reading, partial(_of_labels, reading.labels[0] or ()))
    given = first.reader
    reader = ClassScores(given.pos_label, given.labels, multilabel=given.multilabel)
    reading = reader.read(batch)
    return Sketcher(reader, reading, _Scores(own, first, reading).sketch)


def _confusion(rows: Slice, true: Array, picked: Array, classes: Sequence[Hashable]) -> Sketches:
    if len(classes) > _MOST_CONFUSED:
        return {}
    return {"confusion": Confusion.collect(Sample([true, picked], rows.w), 1, [tuple(classes)])}


def _of_labels(classes: Sequence[Hashable], rows: Slice) -> Sketches:
    true, picked = rows.y.astype(int), rows.p.astype(int)
    return _confusion(rows, true, picked, classes) | rows.worst(
        lambda k: {"Actual": classes[true[k]], "Predicted": classes[picked[k]]},
        ("count of mistakes", true != picked),
    )


class _Scores:
    """What the metrics say of the scores. A ranking's may only happen to be in [0, 1]."""

    def __init__(self, metrics: Sequence[Metric], first: Metric, reading: Reading) -> None:
        deciders = [x.reader for x in metrics if isinstance(x.reader, Decisions)]
        is_margin = any(x.task.is_margin for x in metrics)
        self.reading, self.has_tags = reading, first.reader.multilabel
        self.is_logit = bool(first.option("raw")) and not is_margin
        self.is_probability = not is_margin and (
            self.is_logit or any(x.task.is_point and x.link == LOGIT for x in metrics)
        )
        # A threshold of a probability says as much, unless it was only the highest that counted.
        if deciders and not is_margin and (self.has_tags or not reading.shape.width):
            self.is_probability |= not deciders[0].on_scale and 0 <= deciders[0].threshold <= 1
        self.is_ranked = self.is_probability or any(x.task.needs == "scores" for x in metrics)
        self.threshold = 0 if is_margin else 0.5 if self.is_probability else None
        if deciders and not is_margin:
            self.threshold = deciders[0].threshold
        self.positive = first.reader.positive

    def sketch(self, rows: Slice) -> Sketches:
        if rows.p.ndim == 2 and not self.has_tags:
            return self._of_columns(rows)
        y, p = np.maximum(rows.y, 0), rows.p
        if self.is_logit:
            p = LOGIT.inverse(p.ravel()).reshape(p.shape)
        return self._of_tags(rows, y, p) if p.ndim == 2 else self._of_one(rows, y, p)

    def _ordered(self, y: Array, p: Array, w: Array, logits: Array | None = None) -> Ordered:
        """Logits keep apart the probabilities of rare events, and of nearly certain ones."""
        if logits is None:
            logits = LOGIT(p) if self.is_probability else p
        return Ordered.of_rows(y, p, w, logits)

    def _of_one(self, rows: Slice, y: Array, p: Array) -> Sketches:
        classes, ordered = (Rest.NEGATIVE, self.positive), self._by_cell(rows, y, p, ...)
        found: Sketches = {"reliability": ordered} if self.is_probability else {}
        if self.reading.forms[0].coding != "soft" or not (y % 1).any():
            found[f"roc {self.positive}"] = ordered
            if self.threshold is not None:
                found |= _confusion(rows, y.astype(int), (p > self.threshold).astype(int), classes)

        def cells(k: int) -> dict[str, Any]:
            actual = classes[int(y[k])] if y[k] in (0, 1) else y[k]
            return {"Actual": actual, f"Prediction for {self.positive}": p[k]}

        return found | self._worst(rows, y, p, cells)

    def _of_tags(self, rows: Slice, y: Array, p: Array) -> Sketches:
        tags, found = self.reading.shape.classes or range(p.shape[1]), {}
        if np.isin(p, (0, 1)).all() and not self.is_logit:  # decisions, and no scores
            tags_drawn: Sequence[Hashable] = ()
        else:
            tags_drawn = tags if len(tags) <= MOST_CURVES and not (y % 1).any() else ()
            if self.is_probability:
                found["reliability of tags"] = self._by_cell(rows, y, p, ...)
        for j, tag in enumerate(tags_drawn):
            found[f"roc {tag}"] = self._by_cell(rows, y, p, (slice(None), j))

        def cells(k: int) -> dict[str, Any]:
            j = (abs(y[k] - p[k]) if self.is_probability else (1 - 2 * y[k]) * p[k]).argmax()
            return {"Worst tag": tags[j], "Actual": y[k, j], "Predicted": p[k, j]}

        return found | self._worst(rows, y, p, cells)

    def _by_cell(self, rows: Slice, y: Array, p: Array, some: Any) -> Ordered:
        y, p, logits = (x[some].ravel() for x in (y, p, rows.p))
        w = rows.w.repeat(len(y) // len(rows.w))
        return self._ordered(y, p, w, logits if self.is_logit else None)

    def _worst(self, rows: Slice, y: Array, p: Array, cells: Any) -> Sketches:
        if self.threshold is None:  # these scores have no scale, so no row is far off
            return rows.worst(cells, None)
        errors = abs(y - (p if self.is_probability else p > self.threshold))
        name = "absolute error" if self.is_probability else "count of mistakes"
        return rows.worst(cells, (name, errors.reshape(len(y), -1).sum(axis=1)))

    def _of_columns(self, rows: Slice) -> Sketches:
        p = LOGIT.inverse(rows.p) if self.is_logit else rows.p
        classes, each = self.reading.shape.classes or range(p.shape[1]), np.arange(len(p))
        is_index = rows.y.ndim == 1
        true, picked = rows.y.astype(int) if is_index else rows.y.argmax(axis=1), p.argmax(axis=1)
        is_hard = is_index or not (rows.y % 1).any()

        def of_class(j: Any) -> Ordered:
            return self._ordered(
                1.0 * (true == j) if is_index else rows.y[each, j], p[each, j], rows.w
            )

        def cells(k: int) -> dict[str, Any]:
            named = {"Actual": classes[true[k]], "Predicted": classes[picked[k]]}
            return named | {"Prediction for the actual class": p[k, true[k]]}

        errors = ("absolute error", 1 - p[each, true]) if self.is_probability else None
        found = rows.worst(cells, errors or ("count of mistakes", true != picked))
        if is_hard:
            found |= _confusion(rows, true, picked, classes)
        if is_hard and self.is_ranked and len(classes) <= MOST_CURVES:
            first = int(len(classes) == 2)  # whose curve is the mirror of the second's
            found |= {f"roc {x}": of_class(j) for j, x in enumerate(classes) if j >= first}
        if self.is_probability and len(classes) == 2:
            found["reliability"] = of_class(1)
        elif self.is_probability:
            found["reliability of the top class"] = of_class(picked)
        return found
