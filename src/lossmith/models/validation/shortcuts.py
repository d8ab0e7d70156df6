"""Out-of-fold predictions of least squares, without a fit for each fold."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import LinearRegression

from lossmith.catalog import get
from lossmith.catalog.regression import mse, rmse
from lossmith.inputs.columns import Array
from lossmith.models.linear.design import Design, sound_cholesky
from lossmith.models.linear.estimators import LinearRegressor
from lossmith.models.validation.dataset import Dataset
from lossmith.models.validation.folds import Folds

_BLOCK_CELLS = 1 << 18
_SAMPLE = 1024
_RCOND = 1e-6  # the normal equations then keep ten digits
_LEAST_FREEDOM = 1e-6  # of 1 - leverage, below which the division has lost too many digits
_MOST_COLUMNS = 2000


def is_least_squares(model: Any, data: Dataset) -> bool:
    """Whether the model is ordinary least squares, and the data a matrix and one target."""
    if type(model) is LinearRegressor:
        changed = model.get_params(deep=False)
        default = LinearRegressor().get_params(deep=False)
        is_plain = get(model.objective) in (mse, rmse) and all(
            np.array_equal(changed[name], default[name])
            for name in changed.keys() - {"objective", "fit_intercept", "metrics"}
        )
    else:
        is_plain = type(model) is LinearRegression and not model.positive
    if not is_plain or data.offset is not None or data.y.ndim != 1 or data.matrix is None:
        return False
    return bool(data.matrix.shape[1] <= min(data.rows, _MOST_COLUMNS))


def from_leverages(fitted: Any, data: Dataset) -> Array:
    """Each row's prediction by a fit to all the others. NaN marks the rows that need that fit."""
    design = Design(data.matrix, data.weights, fitted.fit_intercept)
    kept = design.without(design.dependencies)
    if getattr(fitted, "rank_", len(kept)) < len(kept) - 1:
        return np.full(data.rows, np.nan)  # scikit-learn has cut off a direction that exists
    freedom = 1 - design.leverages(kept)
    freedom[freedom < _LEAST_FREEDOM] = np.nan
    predictions: Array = data.y - (data.y - fitted.predict(data.X)) / freedom
    return predictions


@np.errstate(all="ignore")
def from_grams(model: Any, data: Dataset, folds: Folds) -> Array:
    """Predictions for `folds.tested` from one Gram matrix a fold. NaN where that is not safe."""
    X, size = data.matrix, data.matrix.shape[1] + 2
    suits = type(model) is LinearRegressor and folds.trains is None and not sparse.issparse(X)
    if not suits or 4 * len(folds) * size > max(data.rows, 1 << 12):
        return np.full(len(folds.tested), np.nan)

    # Any centre near the mean will do: the intercept takes up the rest.
    some = slice(None, None, data.rows // _SAMPLE + 1)
    centre = X[some].mean(axis=0, dtype=float) * model.fit_intercept
    level = data.y[some].mean(dtype=float) * model.fit_intercept
    grams = _grams(data, folds, centre, level)
    # The other folds are added up, since to subtract one that holds an outlier would cost digits.
    others = np.zeros_like(grams)
    others[1:] += grams[:-1].cumsum(axis=0)
    others[:-1] += grams[:0:-1].cumsum(axis=0)[::-1]
    theta = np.array([_solve(gram, model.fit_intercept) for gram in others])
    slopes = theta[:, 1:]

    is_far = (np.abs(centre) > 100 * X[some].std(axis=0, dtype=float)).any()
    intercepts = level + theta[:, 0] - (0 if is_far else slopes @ centre)
    predictions, step = np.empty(data.rows), _BLOCK_CELLS // size + 1
    for start in range(0, data.rows, step):
        span = slice(start, start + step)
        block, fold = X[span] - centre if is_far else X[span], folds.of_row[span]
        predictions[span] = np.einsum("ij,ij->i", block, slopes.take(fold, axis=0))
        predictions[span] += intercepts[fold]
    return predictions[folds.tested]


def _grams(data: Dataset, folds: Folds, centre: Array, level: float) -> Array:
    """Of the weighted columns 1, X - centre and y - level, in each fold's test rows."""
    size = len(centre) + 2
    step = max(_BLOCK_CELLS // size, size * len(folds))
    grams, buffer = np.zeros((len(folds), size, size)), np.ones((min(step, data.rows), size))
    # X is read in order, and its rows are dealt to the folds while they are in the cache.
    for start in range(0, data.rows, step):
        span = slice(start, start + step)
        of_row = folds.of_row[span]
        block = buffer[: len(of_row)]
        np.subtract(data.matrix[span], centre, out=block[:, 1:-1])
        np.subtract(data.y[span], level, out=block[:, -1], dtype=float)
        for fold, gram in enumerate(grams):
            rows = np.flatnonzero(of_row == fold)
            part = block.take(rows, axis=0)
            if data.weights is not None:
                part *= np.sqrt(data.weights[span][rows, None])
            gram += part.T @ part
    return grams


def _solve(gram: Array, intercept: bool) -> Array:
    theta, free = np.zeros(len(gram) - 1), slice(int(not intercept), len(gram) - 1)
    scale = np.sqrt(gram.diagonal()[free])
    scaled = gram[free, free] / scale / scale[:, None]
    if not (np.isfinite(scaled).all() and np.isfinite(gram).all() and scale.min() > 1e-140):
        return theta + np.nan
    if (factor := sound_cholesky(scaled, _RCOND)) is None:
        return theta + np.nan
    theta[free] = linalg.cho_solve((factor, False), gram[free, -1] / scale) / scale
    return theta
