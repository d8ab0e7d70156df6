"""Find out whether the loss falls for ever in some direction, so that there is no finite optimum.

Each row has margins, which its loss wants large: its class's score less each other's, or for a
zero count its negated score. The question is whether some direction raises a margin and lowers
none. A solver has followed any such direction far out, so the margins that are still small must be
constant along it. They nearly always leave no direction free, as a sample of the rows shows.
"""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
from scipy.optimize import linprog
from scipy.sparse.csgraph import minimum_spanning_tree

from lossmith.errors import count_of
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import listed
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.solvers.newton import DIRECT_SIZE

_LARGE_MARGIN = 3.0
_FAR = 30.0
_SAMPLE_ROWS_A_COLUMN = 40
_REMEDY = "The coefficients grow without limit, and their sizes mean nothing. Set l2 above 0."


def can_run_away(problem: Problem) -> bool:
    """Whether the loss has rows that are best at an infinite score, with no penalty to stop it."""
    if problem.objective.task.has_classes:
        return not problem.is_penalised and _far_slope(problem) < 0
    is_log = problem.objective.link == "log"
    return is_log and not problem.is_penalised and bool((problem.y <= 0).any())


@np.errstate(all="ignore")
def separation(problem: Problem, scores: Array, names: Callable[[], Sequence[str]]) -> str | None:
    """What to warn of, given the raw scores at the end of a fit."""
    counts, objective = problem.design.weights > 0, problem.objective
    if not objective.task.has_classes:
        if objective.link != "log" or (problem.y > 0).all():
            return None
        if not (problem.y[counts] > 0).any():
            return f"No target is above 0, so {objective} has no finite optimum with a log link."
        scores = scores - np.log(problem.design.weights @ np.maximum(problem.y, 0))
    if problem.is_penalised:
        return None
    margins, exists = _margins(problem, scores), _exists(problem)
    if objective.task.has_classes and ((margins > 0) | ~exists).all():
        if (slope := _far_slope(problem)) > 0:
            return None
        consequence = (
            f"there is no finite maximum of the likelihood or minimum of {objective}. {_REMEDY}"
            if slope
            else f"many boundaries have no {objective} loss. Set l2 above 0 for the widest margin."
        )
        return f"The classes are separable (complete separation): {consequence}"

    is_large = exists & (margins > _LARGE_MARGIN)
    if not objective.task.has_classes:
        is_large &= problem.y[:, None] <= 0
    if not (is_large.any() and problem.start.size <= DIRECT_SIZE and can_run_away(problem)):
        return None
    direction = _escape(problem, is_large, exists & ~is_large)
    if direction is None:
        return None
    gains = _margins(problem, problem.design.predict(direction)) * is_large
    rows = count_of(int((gains > 1e-6 * gains.max()).any(axis=1).sum()))
    size = np.abs(direction[1:]).max(axis=1)
    used = listed(compress(names(), size > 1e-6 * size.max()))
    what = "with a target of 0" if not objective.task.has_classes else "from another class"
    return (
        f"There is quasi-complete separation: {used} can set apart {rows} {what} without error, "
        f"so there is no finite maximum of the likelihood or minimum of {objective}. {_REMEDY}"
    )


def _far_slope(problem: Problem) -> float:
    """Of the loss in the margin of a row that is confidently right."""
    loss, classes = problem.loss, problem.loss.classes
    y = np.arange(classes or 2, dtype=float)
    z = _FAR * (np.eye(classes) if classes else 2 * y - 1)
    columns = {name: np.full(len(y), np.median(x)) for name, x in problem.columns.items()}
    (slopes,) = loss.rows([loss.gradient], {"y": y, "z": z, **columns})
    return float(np.max(slopes.diagonal() if classes else slopes[:, 0] * np.sign(z)))


def _margins(problem: Problem, scores: Array) -> Array:
    y = problem.y[:, None]
    if problem.loss.classes:
        return np.take_along_axis(scores, y.astype(int), axis=1) - scores  # type: ignore[no-any-return]
    return -scores if not problem.objective.task.has_classes else scores * (2 * y - 1)


def _exists(problem: Problem) -> Array:
    """A row has no margin over its own class, and none at all without weight."""
    counts = problem.design.weights[:, None] > 0
    classes = problem.loss.classes
    return counts & (problem.y[:, None] != np.arange(classes)) if classes else counts


def _free_directions(problem: Problem, is_fixed: Array) -> list[Array]:
    """A basis of the changes in theta that leave these margins as they are."""
    design, width = problem.design, problem.start.shape[1]
    moving = max(width - 1, 1)  # only differences between the classes matter
    effects = [
        _margins(problem, np.broadcast_to(unit, is_fixed.shape)) * is_fixed
        for unit in np.eye(width)[:moving]
    ]
    gram = design.grams(moving, lambda j, k: np.sum(effects[j] * effects[k], axis=1))
    values, vectors = np.linalg.eigh(gram)
    if values[0] > 1e-11 * values[-1]:
        return []
    free = vectors.T[values <= 1e-11 * values[-1]].reshape(-1, moving, design.size)
    padded = np.pad(free, [(0, 0), (0, width - moving), (0, 0)])
    padded[:, :, 0] *= design.has_intercept
    return [direction.T for direction in padded if np.abs(direction).max() > 1e-6]


def _are_classes_tied(problem: Problem, is_small: Array) -> bool:
    """Whether the small margins leave no direction free, as pairs of classes show.

    If those of a pair span the features, the two move together. A tree of pairs ties them all.
    """
    y, design = problem.y.astype(int), problem.design
    counts = np.array([np.bincount(y, small, is_small.shape[1]) for small in is_small.T])
    pairs = np.transpose(minimum_spanning_tree(-counts - counts.T).nonzero())
    for j, k in pairs:
        rows = np.flatnonzero((y == j) & is_small[:, k] | (y == k) & is_small[:, j])
        samples = rows[:: len(rows) // (3 * design.size) + 1], rows
        if all(design.take(sample).cholesky is None for sample in samples):
            return False
    return len(pairs) == len(counts) - 1


def _escape(problem: Problem, is_large: Array, is_small: Array) -> Array | None:
    """A direction that raises some large margins, lowers none, and leaves the small ones."""
    design = problem.design
    if problem.loss.classes and _are_classes_tied(problem, is_small):
        return None
    sample = slice(None, None, design.rows // (_SAMPLE_ROWS_A_COLUMN * problem.start.size) | 1)
    is_worth_sampling = sample.step > 1 and is_small[sample].any()
    if is_worth_sampling and not _free_directions(problem.take(sample), is_small[sample]):
        return None
    free, columns = [], []
    for direction in _free_directions(problem, is_small):
        change = _margins(problem, design.predict(direction))
        # Collinear columns leave a direction free too, but it moves no margin at all.
        if np.abs(change[is_large]).max() > 1e-6 + 1e3 * np.abs(change[is_small]).max(initial=0):
            free.append(direction)
            columns.append(change[is_large])
    if not free:
        return None
    gains = np.column_stack(columns)
    gains = gains[np.abs(gains).max(axis=1) > 1e-7]
    mix = linprog(-gains.sum(axis=0), -gains, np.full(len(gains), 1e-9), bounds=(-1, 1)).x
    return None if mix is None or (gains @ mix).max() < 1e-4 else np.tensordot(mix, free, 1)
