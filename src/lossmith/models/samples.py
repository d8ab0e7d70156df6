"""Read an estimator's arguments by scikit-learn's conventions, with lossmith's errors."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from lossmith.adapters.matching import named_columns
from lossmith.engine.graph import FALSE, source
from lossmith.errors import InputError, count_of
from lossmith.formula.arranging import columns_taken, with_defaults
from lossmith.formula.definition import column_input
from lossmith.inputs import rules
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column, as_column, index_of
from lossmith.inputs.domains import REAL
from lossmith.inputs.labels import listed
from lossmith.inputs.roles import Argument, read
from lossmith.measures.best_constant import best_raw_constant
from lossmith.measures.metric import Metric
from lossmith.models.categories import categories_in, encoded, terms

FARTHEST_START = 35.0  # in logs or logits, for a target that is all 0
_AS_NUMBERS = {"accept_sparse": "csr", "dtype": [float, np.float32], "ensure_all_finite": False}


class Samples(NamedTuple):
    X: Any
    y: Array
    weights: Array | None
    columns: Mapping[str, Array] = {}  # by their names in a graph
    offset: Array | None = None  # shaped like the raw scores

    def with_offset(self, scores: Array) -> Array:
        return scores if self.offset is None else scores + self.offset.reshape(scores.shape)

    def take(self, rows: Array) -> "Samples":
        columns = {name: x[rows] for name, x in self.columns.items()}
        weights, offset = (None if x is None else x[rows] for x in (self.weights, self.offset))
        X = _safe_indexing(indexable(self.X)[0], rows)
        return Samples(X, self.y[rows], weights, columns, offset)

    @np.errstate(all="ignore")
    def best_constant(self, objective: Metric) -> Any:
        """As a raw score, to which the offset is added. This checks the targets."""
        columns = {name: self.columns[column_input(name)] for name in objective.definition.columns}
        raw = objective.with_params(raw=True)
        return best_raw_constant(raw, self.y, self.weights, columns, self.offset)

    def start(self, objective: Metric) -> Any:
        """The best constant, made finite. For margins, 0: that one leaves a class no slope."""
        start = np.nan_to_num(
            self.best_constant(objective), posinf=FARTHEST_START, neginf=-FARTHEST_START
        )
        start = np.zeros_like(start) if objective.task.is_margin else start
        return start if np.ndim(start) else float(start)


@contextmanager
def as_input_error(suffix: str = "") -> Iterator[None]:
    """In the words of `fit`, which has no ``y_true`` and no ``nan_policy``."""
    try:
        yield
    except ValueError as error:
        text = str(error).replace("y_true", f"y{suffix}").replace(' with nan_policy="omit"', "")
        text = text.replace("as columns=", f"as columns{suffix}=")
        raise (type(error) if isinstance(error, InputError) else InputError)(text) from None


def feature_names(estimator: Any) -> list[str]:
    """Of the columns of X, once its categories are encoded."""
    return terms(_given_names(estimator), estimator.categories_)


def _given_names(estimator: Any) -> list[str]:
    numbered = (f"x{j}" for j in range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", numbered))


def _is_ready(estimator: Any, X: Any, reset: bool) -> bool:
    """Whether scikit-learn's checks, which take as long as a small fit, have nothing to do."""
    is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in (float, np.float32)
    if not is_matrix or hasattr(estimator, "feature_names_in_") or estimator.categories_:
        return False
    return reset or X.shape[1] == estimator.n_features_in_


def _converted(estimator: Any, X: Any, reset: bool) -> Any:
    X = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X
    is_frame = hasattr(X, "columns")
    if reset and is_frame:
        validate_data(estimator, X, skip_check_array=True)
        estimator.categories_ = categories_in(X, _given_names(estimator))
    if not estimator.categories_:
        return validate_data(estimator, X, reset=reset, **_AS_NUMBERS)
    X = X if is_frame else check_array(np.asarray(X, object), dtype=None)
    validate_data(estimator, X, reset=False, skip_check_array=True)
    return check_array(encoded(X, _given_names(estimator), estimator.categories_), **_AS_NUMBERS)


def read_features(estimator: Any, X: Any, name: str, reset: bool) -> Any:
    """A finite array or CSR matrix. With `reset`, its columns become the estimator's."""
    if not _is_ready(estimator, X, reset):
        X = _converted(estimator, X, reset)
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
    rows = Column(f"X{suffix}", np.broadcast_to(0.0, count), index=index_of(X))
    weight = None if weights is None else as_column(weights, f"sample_weight{suffix}")
    batch = Batch(as_column(y, f"y{suffix}"), (rows, *others), weight)
    if not count:
        raise InputError(f"y{suffix} is empty: there are no rows to fit.")
    for column in (batch.truth, *others):
        missing = ~np.isfinite(column.values) if column.labels is None else column.values < 0
        if missing.any():
            raise batch.error(column, missing, "with a missing (NaN) or infinite value")
    return batch


def read_columns(batch: Batch, given: Any, formulas: Sequence[Metric]) -> dict[str, Array]:
    """Those that the formulas take, checked as for a score of these rows."""
    named = named_columns(given, taken := columns_taken(formulas))
    if not (named or taken):
        return {}
    found = with_defaults(formulas, {k: read("column", Argument(k, x)) for k, x in named.items()})
    for column in found.values():
        if not column.values.ndim:
            column.values = np.full(len(batch), column.values)
    batch = replace(batch, columns=found)
    for formula in formulas:
        for name in formula.definition.columns:
            x, allowed = source(name), formula.domain.named.get(name, REAL)
            checks = [rules.present(x), rules.within(x, allowed, formula.name)]
            rules.raise_first_failure(checks, FALSE, batch, batch.columns)
    return {name: np.ascontiguousarray(x.values, float) for name, x in batch.columns.items()}


def read_offset(X: Any, offset: Any, suffix: str = "") -> Array:
    column = as_column(offset, f"offset{suffix}")
    return np.asarray(paired(X, column, None, suffix).numbers(column).values, float)


def read_samples(
    X: Any, y: Any, weights: Any, columns: Any, formulas: Sequence[Metric], suffix: str = ""
) -> Samples:
    """X is left as it is."""
    is_ready = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c"
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        raise InputError(
            f"y{suffix} must be one value a row, not shape {shape}. To fit a model to each column, "
            "use scikit-learn's MultiOutputRegressor or MultiOutputClassifier."
        )
    target, batch = y if is_ready else column_or_1d(y, warn=True), paired(X, y, weights, suffix)
    inputs = {column_input(k): x for k, x in read_columns(batch, columns, formulas).items()}
    return Samples(X, target, rules.checked_weights(batch), inputs)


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
