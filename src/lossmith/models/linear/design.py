"""The features, as solvers see them: centred, scaled, and led by a column for the intercept.

X itself is never changed. Centring is folded into each product, unless a column's offset
is so large beside its spread that this would cost digits; then it is done block by block. A small
X is simply standardised once, since there the folding costs more than the products.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from lossmith.inputs.columns import Array

_SAMPLE = 2048  # the most rows that set the centres and scales, which need not be exact
_BLOCK_CELLS = 1 << 17
_SMALL_CELLS = 20_000
_LARGE_OFFSET = 100.0  # in standard deviations
_GRAM_RCOND = 1e-7  # a Gram matrix that is worse conditioned than this has lost too many digits


class Design:
    def __init__(
        self,
        X: Any,
        weights: Array | None,
        intercept: bool,
        units: tuple[Array, Array] | None = None,
    ) -> None:
        self._rounding = np.finfo(X.dtype if X.dtype == np.float32 else float).eps
        self.X, self.has_intercept = X.astype(float, copy=False), intercept
        self.is_sparse, self.is_weighted = sparse.issparse(X), weights is not None
        self.rows, self.size = X.shape[0], X.shape[1] + 1
        self.weights: Array = np.broadcast_to(1 / self.rows, self.rows)
        if weights is not None:
            self.weights = weights / weights.max()
            self.weights /= self.weights.sum()
        self._step = max(min(_BLOCK_CELLS // self.size, self.rows // 8), self.size, 1024)
        self.centre, self.scale = units or self._units()
        self.is_far = bool((np.abs(self.centre) > _LARGE_OFFSET * self.scale).any())
        self.is_small = self.rows * self.size <= _SMALL_CELLS
        self._wholes: dict[Any, Array] = {}

    def _units(self) -> tuple[Array, Array]:
        counted = np.flatnonzero(self.weights) if self.is_weighted else np.arange(self.rows)
        if self.is_sparse:
            centre = self.weights @ self.X * self.has_intercept
            square = self.weights @ self.X.power(2)
            spread = np.sqrt(np.maximum(square - centre**2, 1e-12 * square))
        else:
            wanted = min(_SAMPLE, max(_BLOCK_CELLS // self.size, _SAMPLE // 32))
            rows = counted[:: len(counted) // wanted + 1]
            centre, spread = self._measure(self.X[rows], self.weights[rows])
            for j in np.flatnonzero(spread == 0) if len(rows) < len(counted) else ():
                column = self.X[counted, j : j + 1]  # a rare value can hide from the sample
                (centre[j],), (spread[j],) = self._measure(column, self.weights[counted])
        # Powers of two, by which division is exact.
        return centre, np.ldexp(1.0, np.frexp(np.where(spread > 0, spread * 1.01, 0.5))[1])

    def _measure(self, X: Array, w: Array) -> tuple[Array, Array]:
        w = w / w.sum()
        centre = (X[0] + w @ (X - X[0])) * self.has_intercept  # exact for a constant column
        apart = np.abs(X - centre)
        size = apart.max(axis=0)
        return centre, size * np.sqrt(w @ np.square(apart / np.where(size > 0, size, 1)))

    def take(self, rows: Any) -> Design:
        """Some of the rows, in the same coordinates."""
        weights = self.weights[rows] if self.is_weighted else None
        X = self.X[rows] if self.is_sparse else np.ascontiguousarray(self.X[rows])
        return Design(X, weights, self.has_intercept, (self.centre, self.scale))

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """The coefficients and intercepts in the units of X."""
        coef = theta[1:] / self.scale[:, None]
        return coef.T.astype(float), (theta[0] - self.centre @ coef).astype(float)

    def blocks(self, dtype: Any = float) -> Iterator[tuple[slice, Array]]:
        """The standardised matrix itself, a few rows at a time."""
        if self.is_small:
            yield slice(None), self._whole(np.dtype(dtype))
            return
        for start in range(0, self.rows, self._step):
            span = slice(start, start + self._step)
            yield span, self._standardised(self.X[span], dtype)

    def _whole(self, dtype: Any) -> Array:
        if dtype not in self._wholes:
            self._wholes[dtype] = self._standardised(self.X, dtype)
        return self._wholes[dtype]

    def _standardised(self, X: Any, dtype: Any) -> Array:
        block = np.empty((X.shape[0], self.size), dtype)
        block[:, 0] = self.has_intercept
        np.subtract(
            X.toarray() if self.is_sparse else X, self.centre, out=block[:, 1:], dtype=dtype
        )
        block[:, 1:] /= self.scale
        return block

    def predict(self, theta: Array) -> Array:
        if self.is_small:
            return self._whole(theta.dtype).dot(theta)  # type: ignore[no-any-return]
        if not theta[1:].any():
            return np.repeat(theta[:1], self.rows, axis=0)
        if self.is_far or theta.dtype != float:
            return np.concatenate([block @ theta for _, block in self.blocks(theta.dtype)])
        coef, intercept = self.coefficients(theta)
        scores: Array = self.X @ coef.T
        scores += intercept
        return scores

    def transposed(self, r: Array) -> Array:
        """The transpose of the standardised matrix, times `r`."""
        if self.is_small:
            return self._whole(r.dtype).T.dot(r)  # type: ignore[no-any-return]
        if self.is_far or r.dtype != float:
            return np.sum([block.T @ r[span] for span, block in self.blocks(r.dtype)], axis=0)  # type: ignore[no-any-return]
        total = np.ones(len(r)) @ r  # many times quicker than a sum down a few columns
        slopes = (self.X.T @ r - np.outer(self.centre, total)) / self.scale[:, None]
        return np.vstack([total * self.has_intercept, slopes])

    def gram(self, d: Array) -> Array:
        """The sum of each row's outer product with itself, times its factor in `d`."""
        if self.is_small:
            whole = self._whole(self.weights.dtype)
            return (whole.T * d).dot(whole)  # type: ignore[no-any-return]
        if self.is_far:
            return sum(_weighted_gram(block, d[span]) for span, block in self.blocks())  # type: ignore[return-value]
        if self.is_sparse:
            inner = (self.X.T @ (sparse.diags_array(d) @ self.X)).toarray()
        elif not d.strides[0]:  # the same for all rows
            inner = self.X.T @ self.X * d[0]
        else:
            step = self._step
            spans = (slice(start, start + step) for start in range(0, self.rows, step))
            inner = sum(_weighted_gram(self.X[span], d[span]) for span in spans)
        first = self.transposed(np.ascontiguousarray(d)[:, None])[:, 0]
        offset = self.centre / self.scale
        cross = np.outer(offset, first[1:] + 0.5 * first[0] * offset)
        gram = np.empty((self.size, self.size))
        gram[1:, 1:] = inner / self.scale / self.scale[:, None] - cross - cross.T
        gram[0] = gram[:, 0] = first * self.has_intercept
        return gram

    def grams(self, width: int, factor: Callable[[int, int], Array]) -> Array:
        """A symmetric matrix of `width` by `width` blocks, each the `gram` of ``factor(j, k)``."""
        if width == 1:
            return self.gram(np.ascontiguousarray(factor(0, 0)))
        blocks = np.empty((width, self.size, width, self.size))
        for k in range(width):
            for j in range(k + 1):
                blocks[j, :, k] = blocks[k, :, j] = self.gram(np.ascontiguousarray(factor(j, k)))
        return blocks.reshape(width * self.size, -1)

    def gram_diagonal(self, d: Array) -> Array:
        """Near enough to precondition with, for a factor in each column of `d`."""
        if not self.is_sparse:
            return np.sum([(block**2).T @ d[span] for span, block in self.blocks()], axis=0)  # type: ignore[no-any-return]
        return np.vstack([d.sum(axis=0), self._squares.T @ d / self.scale[:, None] ** 2])

    @cached_property
    def _squares(self) -> Any:
        return self.X.power(2)

    @cached_property
    def weighted_gram(self) -> Array:
        gram = self.gram(self.weights)
        gram[0, 0] = 1  # as it is already, if there is an intercept
        return gram

    @cached_property
    def cholesky(self) -> Array | None:
        """The quick way to `triangle`, if the columns are far from collinear."""
        return sound_cholesky(self.weighted_gram, _GRAM_RCOND)

    @cached_property
    def triangle(self) -> Array:
        """The R of a QR factorisation of the weighted, standardised matrix."""
        if self.cholesky is not None:
            return self.cholesky
        R = np.zeros((self.size, self.size))
        R[0, 0] = not self.has_intercept
        for span, block in self.blocks():
            R = triangular_factor(np.vstack([block * np.sqrt(self.weights[span, None]), R]))
        return R

    @cached_property
    def dependencies(self) -> dict[int, list[int]]:
        """Each column of X that is a combination of earlier ones, to within rounding, and those."""
        if self.cholesky is not None:
            return {}
        R, found, kept = self.triangle, {}, [0]
        noise = 1e-13 + 4 * self._rounding * np.r_[0, 1 + np.abs(self.centre) / self.scale]
        Q, T = np.zeros_like(R), np.zeros_like(R)  # of the columns kept
        Q[:, 0], T[0, 0] = R[:, 0] / R[0, 0], R[0, 0]
        for j in range(1, self.size):
            k, rest = len(kept), R[:, j].copy()
            T[:k, k] = 0
            for _ in range(2):  # once is not enough to be orthogonal
                along = Q[:, :k].T @ rest
                rest -= Q[:, :k] @ along
                T[:k, k] += along
            mix = np.abs(linalg.solve_triangular(T[:k, :k], T[:k, k], check_finite=False))
            T[k, k] = np.linalg.norm(rest)
            if T[k, k] <= noise[j] + mix @ noise[kept]:
                found[j - 1] = [
                    c - 1 for c, part in zip(kept, mix, strict=True) if c and part > 1e-6
                ]
            else:
                Q[:, k] = rest / T[k, k]
                kept.append(j)
        return found

    def without(self, dropped: Collection[int]) -> list[int]:
        """The design's columns that are left when these of X go. The intercept's always is."""
        every = range(self.size)
        return [j for j in every if j - 1 not in dropped] if dropped else list(every)

    def inverse_root(self, kept: list[int]) -> Array:
        """Times its own transpose, the inverse of these columns' Gram matrix. Other rows are 0."""
        if len(kept) == self.size:
            return linalg.lapack.dtrtri(self.triangle)[0]  # type: ignore[no-any-return]
        root = np.zeros((self.size, len(kept)))
        root[kept] = np.linalg.inv(triangular_factor(self.triangle[:, kept]))
        return root

    def leverages(self, kept: list[int]) -> Array:
        """Each row's share in its own prediction, by least squares on these columns."""
        root = self.inverse_root(kept)
        lengths = [np.einsum("ij,ij->i", q := block @ root, q) for _, block in self.blocks()]
        return self.weights * np.concatenate(lengths)  # type: ignore[no-any-return]


def sound_cholesky(gram: Array, least_rcond: float) -> Array | None:
    """The upper factor, or None if the matrix is too ill-conditioned to trust it."""
    factor, failed = linalg.lapack.dpotrf(gram)
    if failed or linalg.lapack.dpocon(factor, np.abs(gram).sum(axis=0).max())[0] < least_rcond:
        return None
    return factor  # type: ignore[no-any-return]


def triangular_factor(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _weighted_gram(X: Array, d: Array) -> Array:
    if d.min() < 0:
        return X.T @ (X * d[:, None])  # type: ignore[no-any-return]
    root = X * np.sqrt(d)[:, None]
    return root.T @ root  # type: ignore[no-any-return]
