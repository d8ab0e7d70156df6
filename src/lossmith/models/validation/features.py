"""Any X as columns of numbers that are equal where its cells are, for the search for leaks."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from lossmith.errors import InputError
from lossmith.inputs.columns import Array, as_column
from lossmith.inputs.roles import headers_of

_SPARSE_COLUMNS = 512


class Features:
    """Columns are read one at a time, and only in the rows asked for, so X is not copied."""

    def __init__(self, X: Any) -> None:
        self.is_sparse, self._is_frame = sparse.issparse(X), hasattr(X, "columns")
        if not (self.is_sparse or self._is_frame):
            X = np.asarray(X, object if isinstance(X, list | tuple) else None)
            X = X.reshape(len(X), -1)
        self.X = X
        self._names = headers_of(X) if self._is_frame else None
        self._coded: dict[int, Array] = {}
        self.text: set[int] = set()  # of the columns read so far
        self.columns: list[int] = list(range(X.shape[1]))
        if self.is_sparse:  # where the emptiest columns tell the least
            filled = np.bincount(X.indices, minlength=X.shape[1])
            self.columns = sorted(np.argsort(-filled, kind="stable")[:_SPARSE_COLUMNS].tolist())
            self._by_column = X[:, self.columns].tocsc()

    def name(self, j: int) -> str:
        return f"column {j} of X" if self._names is None else f"the feature {self._names[j]!r}"

    def column(self, j: int, rows: Array | slice = slice(None)) -> Array:
        """Floats. Text is numbered in no useful order, and a missing number is NaN."""
        if self.is_sparse:
            values = self._by_column[:, [self.columns.index(j)]].toarray()[:, 0]
        elif j in self._coded:
            values = self._coded[j]
        else:
            cells = _safe_indexing(self.X, j, axis=1) if self._is_frame else self.X[:, j]
            values = np.asarray(cells)
            if values.dtype.kind not in "fiub":
                values = self._coded[j] = self._encode(j, values)
        return values[rows].astype(float)  # type: ignore[no-any-return]

    def _encode(self, j: int, cells: Array) -> Array:
        if cells.dtype.kind in "mM":
            return cells.astype(np.int64)
        try:
            column = as_column(cells, "X")
        except InputError:  # cells that are lists, dicts or the like
            column = as_column([repr(cell) for cell in cells], "X")
        if column.labels is not None:
            self.text.add(j)
        return column.values
