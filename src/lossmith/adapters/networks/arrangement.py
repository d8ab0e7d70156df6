"""How tensors of any shape become rows. It goes by their shapes alone, as compiled code must."""

import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from lossmith.errors import InputError, count_of
from lossmith.formula.bound import BoundFormula
from lossmith.inputs.axes import Axes, Sizes, compact, leading
from lossmith.inputs.columns import Column

TRUTH, SCORES, WEIGHT = "target", "input", "sample_weight"
CLASS_WEIGHT, POS_WEIGHT = "class_weight", "pos_weight"


class Arrangement(NamedTuple):
    rows: Sizes  # the shape in which the rows stand, and that of their losses
    across: int  # the axis of the scores' columns, from the end; 0 if all but the rows' hold them
    width: int  # how many columns; 0 if each cell is a row
    is_truth_wide: bool
    aligned: Mapping[str, Sizes]  # for each array with a value a row, a shape that broadcasts

    def standing(self, xp: Any, name: str, x: Any) -> Any:
        """A view in the shape of the rows, with any columns last."""
        if name in self.aligned:
            return xp.broadcast_to(x.reshape(self.aligned[name]), self.rows)
        if not self.is_wide(name) or self.across == -1:
            return x
        return xp.moveaxis(x, self.across, -1) if self.across else x.reshape(*self.rows, self.width)

    def flat(self, name: str, x: Any) -> Any:
        """An array that is `standing`, or a part of one, with a single axis for the rows."""
        shape = (-1, self.width) if self.is_wide(name) else (-1,)
        return x if x.ndim == len(shape) else x.reshape(shape)

    def is_wide(self, name: str) -> bool:
        return bool(self.width) and (name == SCORES or (name == TRUTH and self.is_truth_wide))


def arrange(objective: BoundFormula, shapes: Mapping[str, Sizes]) -> Arrangement:
    truth, scores = shapes[TRUTH], shapes[SCORES]
    across, rows, width = _class_axis(objective, truth, scores), truth, 0
    if objective.task.has_images:  # an image is a row, and a flat array is one image
        across, is_truth_wide, rows = 0, True, scores[: len(scores) > 1]
        width = int(math.prod(scores[len(rows) :]))
        fits = width > 0 and compact(truth) == compact(scores)
    elif across is None:
        is_truth_wide, fits = False, _are_alike(truth, scores)
    else:
        # A kernel is made for one number of columns, so a symbolic size is fixed here.
        others, width = Axes.along(_column(SCORES, scores), across).rows, int(scores[across])
        is_truth_wide = truth == scores and not objective.outputs
        rows = others if is_truth_wide else truth
        takes_labels = not objective.task.has_outcomes
        fits = width > 0 and (is_truth_wide or (takes_labels and _are_alike(rows, others)))
    if objective.width and not (fits and width == objective.width):
        raise InputError(
            f"The scores must have the target's shape, {truth}, and a last axis for the outputs "
            f"of {objective.name}: {', '.join(objective.outputs)}. They have shape {scores}."
        )
    if not fits and objective.task.has_outcomes and len(truth) < len(scores):
        raise InputError(
            f"{objective.name} takes logits as its target, in the shape of the scores, {scores}. "
            "For class labels or probabilities, as in torch's cross_entropy, use log_loss."
        )
    if not fits:
        raise InputError(
            f"The target has shape {truth}, which that of the scores, {scores}, does not fit. "
            "Nothing is broadcast."
        )
    _check_class_weights(objective, shapes, width)
    aligned = {
        name: _by_tag(shape, rows, objective.reader.class_axis)
        if name == POS_WEIGHT
        else _by_row(name, shape, rows)
        for name, shape in shapes.items()
        if name not in (TRUTH, SCORES, CLASS_WEIGHT)
    }
    return Arrangement(rows, -1 if across is None else across, width, is_truth_wide, aligned)


def _class_axis(objective: BoundFormula, truth: Sizes, scores: Sizes) -> int | None:
    """That of the classes, outcomes or outputs, where scoring would find it."""
    task, reader = objective.task, objective.reader
    takes_classes = objective.definition.class_columns != "never" and not reader.multilabel
    if not scores or not (
        objective.width or task.has_outcomes or (task.has_classes and takes_classes)
    ):
        return None
    if task.has_classes and _are_alike(truth, scores) and (truth != scores or len(truth) == 1):
        return None
    spare = 2 + sum(scores)  # the readers count cells, so an empty axis gets a length of its own
    y, z = (_column(*pair, spare) for pair in ((TRUTH, truth), (SCORES, scores)))
    are_labels = math.prod(y.shape) < math.prod(z.shape)  # or a reader would look at the values
    across = (reader.axes(y, z) if are_labels else Axes.along(z, reader.class_axis)).across
    return None if scores[across] == 1 and task.has_classes else across


def _column(name: str, shape: Sizes, empty: int = 0) -> Column:
    sizes = tuple(size or empty for size in shape)
    values: Any = SimpleNamespace(shape=sizes, ndim=len(sizes))
    return Column(name, values)


def _are_alike(a: Sizes, b: Sizes) -> bool:
    return a == b if len(a) == len(b) else compact(a) == compact(b)


def _by_row(name: str, shape: Sizes, rows: Sizes) -> Sizes:
    shape = rows if _are_alike(shape, rows) else leading(_column(name, shape), rows)
    return shape + (1,) * (len(rows) - len(shape))


def _by_tag(shape: Sizes, rows: Sizes, axis: int | None) -> Sizes:
    """As in torch, it lines up with the last axes. A flat one follows `class_axis`."""
    if len(shape) == 1 and axis is not None:
        shape += (1,) * (-1 - Axes.along(_column(TRUTH, rows), axis).across)
    if math.prod(shape) == 1:
        return (1,) * len(rows)
    aligned = (1,) * (len(rows) - len(shape)) + shape
    if len(aligned) > len(rows) or any(a not in (1, b) for a, b in zip(aligned, rows, strict=True)):
        raise InputError(
            f"pos_weight must be one number, or one for each tag of the target's shape {rows}, "
            f"not shape {shape}."
        )
    return aligned


def _check_class_weights(objective: BoundFormula, shapes: Mapping[str, Sizes], width: int) -> None:
    if CLASS_WEIGHT in shapes and not width:
        raise InputError(
            "class_weight is for scores with a class axis. With one score for each yes or no, "
            "give pos_weight."
        )
    if shapes.get(CLASS_WEIGHT, (width,)) != (width,):
        raise InputError(
            f"class_weight must have {count_of(width, 'number')}, one for each class, not shape "
            f"{shapes[CLASS_WEIGHT]}."
        )
    if POS_WEIGHT in shapes and width:
        raise InputError(
            f"pos_weight is for one score for each yes or no, but {objective.name} reads these as "
            f"{width} classes. Say multilabel=True, or give class_weight."
        )
