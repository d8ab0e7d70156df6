"""Read an estimator's arguments by scikit-learn's conventions, with lossmith's errors."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d, validate_data

from lossmith.errors import InputError, count_of
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column, as_column
from lossmith.inputs.labels import listed
from lossmith.inputs.rules import checked_weights


class Samples(NamedTuple):
    X: Any
    y: Array
    weights: Array | None


@contextmanager
def as_input_error(target: str = "y") -> Iterator[None]:
    """In the words of `fit`, which has no ``y_true`` and no ``nan_policy``."""
    try:
        yield
    except ValueError as error:
        text = str(error).replace("y_true", target).replace(' with nan_policy="omit"', "")
        raise (type(error) if isinstance(error, InputError) else InputError)(text) from None


def feature_names(estimator: Any) -> list[str]:
    numbered = (f"x{j}" for j in range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", numbered))


def _is_ready(estimator: Any, X: Any, reset: bool) -> bool:
    """Whether scikit-learn's checks, which take as long as a small fit, have nothing to do."""
    is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in (float, np.float32)
    if not is_matrix or hasattr(estimator, "feature_names_in_"):
        return False
    return reset or X.shape[1] == estimator.n_features_in_


def _converted(estimator: Any, X: Any, reset: bool, name: str) -> Any:
    given = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X
    options = {"accept_sparse": "csr", "dtype": [float, np.float32], "ensure_all_finite": False}
    try:
        return validate_data(estimator, given, reset=reset, **options)
    except ValueError as error:
        columns = getattr(given, "columns", ()) if "could not convert" in str(error) else ()
        if text := [c for c in columns if as_column(given[c], name).labels is not None]:
            raise InputError(
                f"{name} has text in {listed(text)}. Encode it as numbers, as OneHotEncoder does."
            ) from None
        raise


def read_features(estimator: Any, X: Any, name: str, reset: bool) -> Any:
    """A finite array or CSR matrix. With `reset`, its columns become the estimator's."""
    if not _is_ready(estimator, X, reset):
        X = _converted(estimator, X, reset, name)
    elif reset:
        estimator.n_features_in_ = X.shape[1]
    with np.errstate(all="ignore"):
        is_suspect = not np.isfinite(X @ np.ones(X.shape[1], X.dtype)).all()  # the quickest pass
    if is_suspect:
        cells = sparse.coo_array(X)
        bad = ~np.isfinite(cells.data)
        if bad.any():
            rows, columns = cells.row[bad], cells.col[bad]
            raise InputError(
                f"{name} has {count_of(len(np.unique(rows)))} with a missing (NaN) or infinite "
                f"value. The first is row {rows[0]}, in {feature_names(estimator)[columns[0]]!r}."
            )
    return X


def paired(X: Any, y: Any, weights: Any, suffix: str = "", *others: Column) -> Batch:
    """The arguments, once they have proved to pair up with the rows of X and to miss no value."""
    count = X.shape[0] if hasattr(X, "shape") else len(X if isinstance(X, Sized) else np.array(X))
    index = X.index if hasattr(X, "iloc") else None
    rows = Column(f"X{suffix}", np.broadcast_to(0.0, count), index=index)
    weight = None if weights is None else as_column(weights, f"sample_weight{suffix}")
    batch = Batch(as_column(y, f"y{suffix}"), (rows, *others), weight)
    if not count:
        raise InputError(f"y{suffix} is empty: there are no rows to fit.")
    for column in (batch.truth, *others):
        missing = ~np.isfinite(column.values) if column.labels is None else column.values < 0
        if missing.any():
            raise batch.error(column, missing, "with a missing (NaN) or infinite value")
    return batch


def read_samples(estimator: Any, X: Any, y: Any, weights: Any, suffix: str) -> Samples:
    """X is left as it is."""
    if y is None:
        raise InputError(
            f"{type(estimator).__name__} requires y{suffix} to be passed, but the target y is None."
        )
    is_ready = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c"
    target = y if is_ready else column_or_1d(y, warn=True)
    return Samples(X, target, checked_weights(paired(X, y, weights, suffix)))


def as_numbers(y: Array, family: str) -> Array:
    if labels := as_column(y, "y").labels if y.dtype.kind in "OUST" else None:
        raise InputError(f"y has the labels {listed(labels)}. For classes, use {family}Classifier.")
    return y.astype(float, copy=False)


def classes_in(samples: Samples, family: str) -> Array:
    """In sorted order. A class with no weight is as good as absent."""
    try:
        classes = np.unique(
            samples.y[slice(None) if samples.weights is None else samples.weights > 0]
        )
    except TypeError:
        raise InputError("y mixes text and numbers. Make its labels one or the other.") from None
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise InputError(f"y is continuous, and not classes. For numbers, use {family}Regressor.")
    if len(classes) < 2:
        raise InputError(f"y has only one class, {listed(classes.tolist())}, so nothing to learn.")
    return classes


def class_positions(samples: Samples, classes: Array) -> Array:
    positions = np.zeros(len(samples.y), int)
    is_known = np.zeros(len(samples.y), bool) if samples.weights is None else samples.weights == 0
    for position, label in enumerate(classes):
        is_member = samples.y == label
        positions += position * is_member
        is_known |= is_member
    if not is_known.all():
        unseen = listed(dict.fromkeys(samples.y[~is_known].tolist()))
        raise InputError(f"The labels {unseen} are not among the classes of the training rows.")
    return positions
