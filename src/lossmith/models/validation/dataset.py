"""The rows that a model is validated on: checked once, and then taken apart by position."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from lossmith.errors import InputError
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column, as_column, as_labels
from lossmith.inputs.labels import in_order


class Dataset:
    """X stays as it came, text and missing values included: what it may hold is up to the model."""

    def __init__(self, X: Any, y: Any, weights: Any, groups: Any, *, classify: bool) -> None:
        self.X = X.tocsr() if sparse.issparse(X) else X
        if not hasattr(X, "__len__") or isinstance(X, str | dict) or getattr(X, "ndim", 1) == 0:
            raise InputError(f"X must have a row for each target, but is a {type(X).__name__}.")
        self.rows: int = X.shape[0] if hasattr(X, "shape") else len(X)
        index = X.index if hasattr(X, "iloc") else None
        truth = as_column(y, "y")
        others = [Column("X", np.broadcast_to(0, self.rows), index=index)]
        others += [] if groups is None else [as_labels(groups, "groups")]
        weight = None if weights is None else as_column(weights, "sample_weight")
        batch = Batch(truth, others, weight)
        if not self.rows:
            raise InputError("y is empty: there are no rows to fit.")
        for column in filter(None, [truth, *others[1:], batch.weight]):
            bad = column.values < 0 if column.labels is not None else ~np.isfinite(column.values)
            if bad.any():
                rows = np.logical_or.reduce(bad.reshape(self.rows, -1), axis=1)
                found = batch.describe(rows, "with a missing or infinite value")
                raise InputError(f"{column.name} has {found}.")

        self.weights = _weights(batch)
        self.groups = None if groups is None else _group_codes(others[1])
        self.classes: Array | None = None
        if classify and not truth.width:
            coded = truth.categorised()
            labels = coded.labels or ()
            ordered = in_order(labels)
            self.classes = np.array(ordered)
            self.target: Array = coded.recoded([ordered.index(x) for x in labels], int).values
            self.y: Array = self.classes[self.target]
        else:
            fix = "To predict classes, give a classifier to cross_validate."
            self.y = self.target = batch.numbers(truth, fix).values

    def features(self, rows: Array | None) -> Any:
        """Some rows of X, or with None all of them, uncopied."""
        return self.X if rows is None else _safe_indexing(self.X, rows)

    def weights_of(self, rows: Array | None) -> Array | None:
        return self.weights if self.weights is None or rows is None else self.weights[rows]

    @cached_property
    def matrix(self) -> Any:
        """X as a dense or sparse matrix of numbers, or None if it holds anything else."""
        if np.ma.is_masked(self.X):
            return None
        X = self.X if sparse.issparse(self.X) else np.asarray(self.X)
        if X.dtype == object and all(dtype.kind in "fiub" for dtype in self._numpy_dtypes()):
            X = X.astype(float)  # pandas makes objects of booleans that stand beside numbers
        return X if X.ndim == 2 and X.shape[1] and X.dtype.kind in "fiub" else None

    def _numpy_dtypes(self) -> list[np.dtype[Any]]:
        dtypes = self.X.dtypes if hasattr(self.X, "columns") and hasattr(self.X, "iloc") else [None]
        return [dtype if isinstance(dtype, np.dtype) else np.dtype(object) for dtype in dtypes]


def _weights(batch: Batch) -> Array | None:
    if batch.weight is None:
        return None
    weights = batch.weight.values.astype(float, copy=False)
    if weights.min() < 0:
        raise batch.error(batch.weight, weights < 0, "with a negative weight")
    if not weights.any():
        raise InputError("sample_weight is 0 in every row.")
    return weights


def _group_codes(groups: Column) -> Array:
    """Numbered in sorted order, so that a splitter treats them as it would the labels."""
    if groups.width:
        raise InputError(f"groups must be one label a row, not shape {groups.values.shape}.")
    if groups.labels is not None:
        ranks = {label: rank for rank, label in enumerate(in_order(groups.labels))}
        groups = groups.recoded([ranks[label] for label in groups.labels], int)
    return np.unique(groups.values, return_inverse=True)[1]
