"""The overlap of masks. Each formula takes one image, with a column for each of its cells."""

from typing import Any

import numpy as np

from lossmith.catalog.registry import register
from lossmith.errors import NotAnObjectiveError
from lossmith.formula.links import LOGIT
from lossmith.formula.masks import MASKS
from lossmith.formula.statistics import Value
from lossmith.inputs.domains import NON_NEGATIVE, UNIT, Domain
from lossmith.measures.objective import Objective, RowMean

OVERLAP: dict[str, Any] = {
    "task": MASKS,
    "link": LOGIT,
    "domain": Domain(UNIT, UNIT),
    "range": UNIT,
    "allowed": {"smooth": NON_NEGATIVE, "threshold": UNIT},
}


class Overlap(RowMean):
    """Higher is better, so whatever trains on it minimises its complement."""

    def as_objective(self) -> Objective:
        if self.params["threshold"] is not None:
            raise NotAnObjectiveError(f"{self} has no gradient. To train, leave out threshold=.")
        return dice_loss.with_params(smooth=self.params["smooth"], **self.reading_options)

    def gradient_hessian(self, *args: Any, **kwargs: Any) -> Any:
        """Those of `dice_loss`."""
        return self.as_objective().gradient_hessian(*args, **kwargs)

    def _needs_objective(self, *args: Any, **kwargs: Any) -> Any:
        return super().as_objective()

    best_constant = __add__ = __radd__ = __mul__ = __rmul__ = _needs_objective


@register(
    Overlap,
    equation="mean (2·Σ y·p + smooth) / (Σ y + Σ p + smooth), over each image's cells",
    advice="To score a segmentation, in which most cells are background.",
    aliases=("dice_score", "dice_coefficient"),
    best="higher",
    train_with="use dice_loss, which is 1 - dice",
    **OVERLAP,
)
def dice(y: Value, p: Value, *, smooth: float = 0.0, threshold: float | None = None) -> Value:
    """The Dice coefficient of each image, averaged over the images.

    The first axis counts the images, and a flat array is one. Probabilities count as they are,
    unless a ``threshold`` makes them 0 or 1. An empty mask that is predicted empty scores 1. Asked
    for as an objective, it is `dice_loss`.

    >>> ls.dice([[1, 1, 0, 0], [0, 0, 0, 1]], [[1, 0.5, 0.5, 0], [0, 0, 0, 1]])
    0.875
    """
    p = p if threshold is None else np.where(p > threshold, 1, 0)
    size = np.sum(y + p, axis=-1) + smooth
    return np.where(size == 0, 1, (2 * np.sum(y * p, axis=-1) + smooth) / size)


@register(
    Objective,
    equation="1 - dice",
    advice="To train a segmentation. With smooth=1, an image with an empty mask has a slope too.",
    **OVERLAP,
)
def dice_loss(y: Value, p: Value, *, smooth: float = 0.0) -> Value:
    """One less the soft Dice coefficient of each image.

    >>> ls.dice_loss([1, 1, 0, 0], [0, 0, 0, 0], raw=True)
    0.5
    """
    size = np.sum(y + p, axis=-1) + smooth
    missed = np.sum(y * (1 - p) + (1 - y) * p, axis=-1)  # which does not cancel near 0
    return np.where(size == 0, 0, missed / size)
