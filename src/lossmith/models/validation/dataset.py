"""The rows that a model is validated on: checked once, and then taken apart by position."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from lossmith.errors import InputError
from lossmith.inputs.columns import Array, Column, as_labels
from lossmith.inputs.labels import in_order
from lossmith.inputs.roles import headers_of
from lossmith.inputs.rules import checked_weights
from lossmith.measures.metric import Metric
from lossmith.models.categories import categories_in, encoded, terms
from lossmith.models.samples import as_input_error, paired, read_columns, read_offset

Rows = Array | slice
ALL = slice(None)


class Dataset:
    """X stays as it came, text and missing values included: what it may hold is up to the model."""

    def __init__(
        self, X: Any, y: Any, weights: Any, groups: Any, per: Any, offset: Any, *, classify: bool
    ) -> None:
        self.X = X.tocsr() if sparse.issparse(X) else X
        if not hasattr(X, "__len__") or isinstance(X, str | dict) or getattr(X, "ndim", 1) == 0:
            raise InputError(f"X must have a row for each target, but is a {type(X).__name__}.")
        given = {"per": per, "groups": groups}
        labels = {name: as_labels(x, name) for name, x in given.items() if x is not None}
        with as_input_error():
            self._batch = batch = paired(X, y, weights, "", *labels.values())
            self.rows, self.weights, truth = len(batch), checked_weights(batch), batch.truth
        self.offset = None if offset is None else read_offset(X, offset)
        self.columns: dict[str, Array] = {}
        self.encoded = self.X  # what the folds are fitted to
        self.units, self.groups = (_codes(labels[x]) if x in labels else None for x in given)
        self.classes: Array | None = None
        if classify and not truth.width:
            coded = truth.categorised()
            ordered = in_order(seen := coded.labels or ())
            self.classes = np.array(ordered)
            self.target: Array = coded.recoded([ordered.index(x) for x in seen], int).values
            self.y: Array = self.classes[self.target]
        else:
            fix = "To predict classes, give a classifier to cross_validate."
            self.y = self.target = batch.numbers(truth, fix).values

    def read_columns(self, given: Any, formulas: Sequence[Metric]) -> None:
        with as_input_error():
            self.columns = read_columns(self._batch, given, formulas)

    def encode(self) -> None:
        """Encode categories once, so that a fold's model has a column for those that it lacks."""
        names = list(map(str, headers_of(self.X)))
        if categories := categories_in(self.X, names):
            import pyarrow as pa

            cells = encoded(self.X, names, categories).T
            self.encoded = pa.table(dict(zip(terms(names, categories), cells, strict=True)))

    def columns_of(self, names: Iterable[str], rows: Rows) -> dict[str, Array]:
        return {name: self.columns[name][rows] for name in names}

    def offset_of(self, rows: Rows) -> dict[str, Array]:
        """As a keyword, if there is an offset."""
        return {} if self.offset is None else {"offset": self.offset[rows]}

    def units_of(self, rows: Rows) -> Array | None:
        return None if self.units is None else self.units[rows]

    def weights_of(self, rows: Rows) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    @cached_property
    def matrix(self) -> Any:
        """X as a dense or sparse matrix of numbers, or None if it holds anything else."""
        if np.ma.is_masked(self.X):
            return None
        X = self.X if sparse.issparse(self.X) else np.asarray(self.encoded)
        if X.dtype == object and all(dtype.kind in "fiub" for dtype in self._numpy_dtypes()):
            X = X.astype(float)  # pandas makes objects of booleans that stand beside numbers
        return X if X.ndim == 2 and X.shape[1] and X.dtype.kind in "fiub" else None

    def _numpy_dtypes(self) -> list[np.dtype[Any]]:
        dtypes = self.X.dtypes if hasattr(self.X, "columns") and hasattr(self.X, "iloc") else [None]
        return [dtype if isinstance(dtype, np.dtype) else np.dtype(object) for dtype in dtypes]


def _codes(column: Column) -> Array:
    """Numbered in sorted order, so that a splitter treats them as it would the labels."""
    if column.width:
        raise InputError(f"{column.name} must be one label a row, not shape {column.shape}.")
    if column.labels is not None:
        ranks = {label: rank for rank, label in enumerate(in_order(column.labels))}
        column = column.recoded([ranks[label] for label in column.labels], int)
    return np.unique(column.values, return_inverse=True)[1]
