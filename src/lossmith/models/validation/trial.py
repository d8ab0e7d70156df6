"""One model on some folds."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from lossmith.errors import InputError
from lossmith.evaluation.selection import PRESETS, Metrics
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import listed
from lossmith.models.linear.estimators import LinearModel, LinearRegressor
from lossmith.models.validation import shortcuts
from lossmith.models.validation.dataset import Dataset
from lossmith.models.validation.folds import Folds, make_folds
from lossmith.models.validation.responses import Fit, formulas_of, innermost

OnProgress = Callable[[int, int], object]


class Trial:
    """A model, its data and their folds."""

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        cv: Any,
        groups: Any,
        weights: Any,
        offset: Any,
        seed: int,
        progress: OnProgress | None = None,
        folds: Folds | None = None,
        per: Any = None,
    ) -> None:
        self.model = LinearRegressor() if model is None else model
        needed = ("fit", "predict", "get_params", "__sklearn_tags__")
        if isinstance(model, type) or not all(hasattr(self.model, name) for name in needed):
            raise InputError(
                "model must be a scikit-learn estimator that predicts, such as "
                f"LinearRegressor(), not an object of type {type(model).__name__}."
            )
        last = innermost(self.model)[1]
        if offset is not None and not has_fit_parameter(last, "offset"):
            raise InputError(f"{type(last).__name__} cannot be fitted with an offset.")
        self.data = Dataset(X, y, weights, groups, per, offset, classify=is_classifier(self.model))
        if isinstance(self.model, LinearModel) and hasattr(X, "columns"):
            self.data.encode()
        self.folds = folds or make_folds(cv, self.data, seed)
        self.progress: OnProgress = progress or (lambda done, total: None)
        self._unseen: dict[Any, None] = {}  # classes that some fold's model lacks

    def notes(self) -> list[str]:
        if not self._unseen:
            return []
        return [
            f"In some folds the model never saw {listed(self._unseen)} in training, and so could "
            "not predict every class. Merge or remove the rarest classes."
        ]

    def preset(self) -> Metrics:
        if not is_classifier(self.model):
            return [x for x in formulas_of(self.model)[:1] if x.width] or "regression"
        if self.data.classes is not None and hasattr(self.model, "predict_proba"):
            return PRESETS["classification"]
        has_ranks = hasattr(self.model, "decision_function") and len(np.unique(self.data.y)) == 2
        return ["roc_auc", "accuracy"] if has_ranks else ["accuracy"]

    @cached_property
    def whole(self) -> Fit:
        self.progress(len(self.folds), len(self.folds) + 1)
        return Fit(self.model, self.data)

    def out_of_fold(self, methods: Collection[str]) -> dict[str, Array]:
        """Each method's results for `folds.tested`."""
        data, folds = self.data, self.folds
        if not shortcuts.is_least_squares(self.model, data):
            return self._refit(methods, range(len(folds)))
        if folds.leaves_one_out:
            predictions = shortcuts.from_leverages(self.whole.model, data)[folds.tested]
        else:
            predictions = shortcuts.from_grams(self.model, data, folds)
        if len(unsafe := np.unique(folds.of_tested[np.isnan(predictions)])):
            predictions[np.isin(folds.of_tested, unsafe)] = self._refit(methods, unsafe)["predict"]
        return {"predict": predictions}

    def _refit(self, methods: Collection[str], folds: Collection[int]) -> dict[str, Array]:
        parts: dict[str, list[Array]] = {method: [] for method in methods}
        for fold in folds:
            self.progress(int(fold), len(self.folds) + 1)
            try:
                fit = Fit(self.model, self.data, self.folds.train(fold))
                self._unseen |= dict.fromkeys(fit.unseen)
                for method in methods:
                    parts[method].append(fit.respond(method, self.folds.tests[fold]))
            except InputError as error:
                # If the data is at fault, this says so with the rows numbered as the user's are.
                Fit(self.model, self.data)
                raise InputError(f"In fold {fold + 1}: {error}") from None
        return {method: np.concatenate(parts[method]) for method in methods}
