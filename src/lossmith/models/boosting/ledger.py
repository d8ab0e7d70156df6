"""Find rows again after a booster has split or shuffled them.

A booster shows its callbacks only the target and the weight of a row, and CatBoost only of a few
rows at a time. So each row gets a weight of its own: the nearest free float32 at or above the true
one. The derivatives are then weighted by the true one.
"""

import numpy as np

from lossmith.errors import InputError
from lossmith.inputs.columns import Array

_MOST_STEPS = 1 << 23  # from a float32 to its double
_LIGHTEST = 1e-12  # of the heaviest, in place of 0, whose neighbours are subnormal


class Ledger:
    def __init__(self) -> None:
        self._tags = np.empty(0, np.int64)  # the bits of the weights given out, in order
        self._rows: dict[str, Array] = {}

    def add(self, rows: dict[str, Array]) -> Array:
        """The weights to give the booster, for rows whose true ones are in ``w``."""
        w, taken = rows["w"], self._tags
        wanted = np.maximum(w, _LIGHTEST * w.max()).astype(np.float32).view(np.int32)
        order, steps = np.argsort(wanted, kind="stable"), np.arange(len(w))
        places = wanted[order] - taken.searchsorted(wanted[order])  # among the free tags
        places = np.maximum.accumulate(places - steps) + steps
        tags = np.empty(len(w), np.int64)
        tags[order] = places + (taken - np.arange(len(taken))).searchsorted(places, "right")
        if (tags - wanted).max() > _MOST_STEPS:
            raise InputError(
                f"This way of boosting can follow the columns of {_MOST_STEPS:,} rows. For more, "
                "use BoostedRegressor or BoostedClassifier with LightGBM or XGBoost."
            )
        self._tags = np.r_[taken, tags]
        order = np.argsort(self._tags)
        self._tags = self._tags[order]
        self._rows = {
            name: np.concatenate([self._rows.get(name, x[:0]), x])[order]
            for name, x in rows.items()
        }
        return tags.astype(np.int32).view(np.float32)

    def find(self, weights: Array | None) -> dict[str, Array]:
        tags = np.asarray([0] if weights is None else weights, np.float32).view(np.int32)
        places = self._tags.searchsorted(tags).clip(max=len(self._tags) - 1)
        if (self._tags[places] != tags).any():
            raise InputError(
                "The booster's weights are not those that weights() gave, so the columns cannot "
                "be found. Give them as they are, on every data set, and with no class weights."
            )
        return {name: x[places] for name, x in self._rows.items()}
