"""Adjust p-values so that the chance of any false finding among them is at most the level."""

from functools import lru_cache

import numpy as np

from lossmith.inputs.columns import Array

_DRAWS = 4096  # which give an adjusted p-value to about 1% of itself
_BEYOND_DOUBT = 1e-10


def holm(p_values: Array) -> Array:
    """Holm's method, which holds however the tests depend on each other."""
    order = _ascending(p_values)
    return _stepped_down(p_values, order, np.arange(len(order), 0, -1))


def max_t(p_values: Array, covariance: Array) -> Array:
    """Westfall and Young's step-down method, for normal statistics with this covariance.

    A covariance that is not known may be 0 or NaN, since two-sided tests that are independent
    need the largest adjustment.
    """
    order = _ascending(p_values)
    counts = np.arange(len(order), 0.0, -1)
    if len(order) > 1:
        correlation = correlation_of(covariance[np.ix_(order, order)]).round(9)
        counts = _effective_counts(p_values[order], correlation)
    return _stepped_down(p_values, order, counts)


def correlation_of(covariance: Array) -> Array:
    """With 0 where it is not known."""
    sizes = np.sqrt(covariance.diagonal())
    found = np.nan_to_num(covariance / np.outer(sizes, sizes), posinf=0, neginf=0)
    np.fill_diagonal(found, 1)
    return np.asarray(found.clip(-1, 1))


def root_of(correlation: Array) -> Array:
    """The symmetric one, rounded so that draws from it do not depend on the last bits."""
    scales, axes = np.linalg.eigh(correlation)
    return np.asarray(np.einsum("ik,k,jk", axes, np.sqrt(scales.clip(0)), axes).round(6))


def draws_from(root: Array, count: int) -> Array:
    """Seeded normal draws whose covariance is ``root @ root.T``, with a line for each variable."""
    return np.hstack(list(root @ _normals(len(root), count)))


@lru_cache(maxsize=4)
def _normals(lines: int, count: int) -> Array:
    """In pieces so small that BLAS does not wake its threads for them."""
    return np.random.default_rng(0).standard_normal((lines, count // 128, 128)).swapaxes(0, 1)


def _effective_counts(p_values: Array, correlation: Array) -> Array:
    """For each of ascending p-values, how many separate tests it and the later ones amount to.

    Each draw is made to reach the p-value in one test, and counts for one over the number in which
    it does. That is as precise far out in the tail as near it (Owen, Maximov and Chertkov, 2019).
    """
    from scipy.special import ndtri

    root = root_of(correlation)
    free = draws_from(root, _DRAWS)
    draws, counts = np.arange(_DRAWS), np.arange(len(root), 0.0, -1)
    for step, p in enumerate(p_values[:-1]):
        if p < _BEYOND_DOUBT:
            continue
        forced = step + draws % (len(root) - step)
        push = -ndtri((draws + 0.5) / _DRAWS * p / 2) - free[forced, draws]
        moved = correlation[step:].take(forced, axis=1)
        moved *= push
        moved += free[step:]
        reached = np.abs(moved, out=moved) >= -ndtri(p / 2)
        counts[step] = max(counts[step] * np.mean(1 / reached.sum(axis=0).clip(1)), 1)
        if p * counts[step] > 0.995:  # the later ones are all but 1
            break
    return counts


def _ascending(p_values: Array) -> Array:
    return np.argsort(p_values, kind="stable")[: np.count_nonzero(~np.isnan(p_values))]


def _stepped_down(p_values: Array, order: Array, counts: Array) -> Array:
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * counts)
    return adjusted.clip(max=1)
