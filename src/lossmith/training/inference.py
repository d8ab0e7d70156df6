"""How sure a fit's coefficients are, and how well least squares fits."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, special

from lossmith.core.columns import Array
from lossmith.engine.graph import ZERO
from lossmith.training.likelihood import family
from lossmith.training.problem import Problem
from lossmith.training.solvers.kinks import find_kinks
from lossmith.training.solvers.newton import DIRECT_SIZE

_QUICK_PRODUCTS = 2e8  # multiplications that a fit can spare for a summary that may not be read
_ASK_WITH_DATA = "On this much data, {} only on request: call summary(X, y)."


@dataclass
class Inference:
    errors: Array | None = None  # shaped like theta, in the units of X
    freedom: float = np.inf  # of Student's t
    statistics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@np.errstate(all="ignore")
def infer(
    problem: Problem,
    scores: Array,
    dropped: Collection[int],
    doubt: str | None,
    *,
    thorough: bool = False,
) -> Inference:
    """`doubt` says why the fit is not the optimum. Slow passes are made only if `thorough`."""
    design, found = problem.design, Inference()
    is_quick = design.rows * problem.start.size**2 <= _QUICK_PRODUCTS
    kept = [j for j in range(not design.has_intercept, design.size) if j - 1 not in dropped]
    rows = int(np.count_nonzero(design.weights)) if design.is_weighted else design.rows
    is_least_squares = family(problem.objective) in ("normal", "log-normal")
    if problem.start.size > DIRECT_SIZE:
        doubt = doubt or f"the model has more than {DIRECT_SIZE:,} coefficients"
    if is_least_squares:
        _least_squares(found, problem, scores, kept, rows, not doubt, is_quick or thorough)

    if problem.is_penalised:
        doubt = "a penalty biases the coefficients"
    elif rows <= len(kept):
        doubt = doubt or "there are no more rows than coefficients"
    if doubt or not kept:
        found.notes.append(f"No standard errors: {doubt or 'nothing was estimated'}.")
    elif is_least_squares:
        root = _inverse_root(problem, kept)
        found.freedom = rows - len(kept)
        variance = _mean_square(problem, _target(problem) - scores[:, 0]) / found.freedom
        found.errors = _errors(problem, kept, root * np.sqrt(variance))
    elif is_quick or thorough:
        _from_curvature(found, problem, scores, kept, rows)
    else:
        found.notes.append(_ASK_WITH_DATA.format("standard errors are found"))
    return found


def _target(problem: Problem) -> Array:
    return problem.y if problem.objective.link == "identity" else problem.anchors


def _mean_square(problem: Problem, x: Array) -> np.float64:
    return np.float64(np.einsum("i,i,i", problem.design.weights, x, x))


def _inverse_root(problem: Problem, kept: list[int]) -> Array:
    """The matrix whose product with its own transpose is the inverse of the Gram matrix."""
    return np.linalg.inv(np.linalg.qr(problem.design.triangle[:, kept], mode="r"))


def _least_squares(
    found: Inference,
    problem: Problem,
    scores: Array,
    kept: list[int],
    rows: int,
    is_optimal: bool,
    may_take_time: bool,
) -> None:
    design, target = problem.design, _target(problem)
    residuals = target - scores[:, 0]
    deviations = target - target[np.argmax(design.weights)]  # all exactly 0 for a constant
    deviations -= np.einsum("i,i", design.weights, deviations)
    spread = _mean_square(problem, deviations)
    unexplained = _mean_square(problem, residuals) / spread if spread else np.nan
    adjustment = (rows - 1) / (rows - len(kept)) if rows > len(kept) else np.nan
    found.statistics = {"r2": 1 - unexplained, "adjusted_r2": 1 - unexplained * adjustment}
    if problem.objective.link != "identity":
        found.notes.append(f"R² is on the scale {problem.objective.link}.")
    if problem.is_penalised or not is_optimal or not kept:
        found.notes.append("For the predicted R² of this model, use ls.predicted_r2.")
    elif may_take_time:
        root = np.zeros((design.size, len(kept)))
        root[kept] = _inverse_root(problem, kept)
        lengths = [np.einsum("ij,ij->i", q := x @ root, q) for _, x in design.blocks()]
        room = 1 - design.weights * np.concatenate(lengths)
        found.statistics["predicted_r2"] = np.nan
        if room.min() < 1e-9:
            found.notes.append("No predicted R²: a row has a coefficient all to itself.")
        elif spread:
            found.statistics["predicted_r2"] = 1 - _mean_square(problem, residuals / room) / spread
    else:
        found.notes.append(_ASK_WITH_DATA.format("predicted R² is found"))


def _from_curvature(
    found: Inference, problem: Problem, scores: Array, kept: list[int], rows: int
) -> None:
    """The inverse information for a likelihood with no free scale, and otherwise the sandwich."""
    design, loss, assumed = problem.design, problem.loss, family(problem.objective)
    if loss.classes and assumed != "categorical":
        found.notes.append("No standard errors: with several classes, only log_loss has them.")
        return
    if not loss.classes and (loss.hessian is ZERO or find_kinks(problem)):
        found.notes.append("No standard errors: the loss has a kink.")
        return
    slope, bend = loss.slopes(problem.values(scores))
    # Classes' scores sum to 0, so they vary in one dimension fewer.
    basis = linalg.null_space(np.ones((1, loss.classes))) if loss.classes else np.ones((1, 1))
    width = basis.shape[1]

    def blocks(factor: Callable[[int, int], Array]) -> Array:
        matrix = np.empty((width, len(kept), width, len(kept)))
        for j, k in combinations_with_replacement(range(width), 2):
            matrix[j, :, k] = matrix[k, :, j] = design.gram(factor(j, k))[np.ix_(kept, kept)]
        return matrix.reshape(width * len(kept), -1)

    if loss.classes:
        p = special.softmax(scores, axis=1)
        q = p @ basis
        hessian = blocks(
            lambda j, k: design.weights * (p @ (basis[:, j] * basis[:, k]) - q[:, j] * q[:, k])
        )
    else:
        hessian = blocks(lambda j, k: np.ascontiguousarray(bend[:, 0]))
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian))
    if not values[0] > 1e-12 * values[-1]:
        found.notes.append("No standard errors: the loss is nearly flat in some direction.")
        return
    if assumed in ("categorical", "poisson") and not design.is_weighted:
        root = vectors * np.sqrt((2 if assumed == "poisson" else 1) / rows / values)
    else:
        pulls = slope @ basis
        noise, axes = np.linalg.eigh(blocks(lambda j, k: pulls[:, j] * pulls[:, k]))
        root = (vectors / values) @ vectors.T @ (axes * np.sqrt(np.maximum(noise, 0)))
        found.notes.append("Standard errors are robust (sandwich) estimates.")
    roots = np.tensordot(basis, root.reshape(width, len(kept), -1), 1)
    found.errors = np.hstack([_errors(problem, kept, part) for part in roots])


def _errors(problem: Problem, kept: list[int], root: Array) -> Array:
    """In the units of X, from a square root of theta's covariance. NaN where not estimated."""
    full = np.zeros((problem.design.size, root.shape[1]))
    full[kept] = root
    coef, intercept = problem.coefficients(full)
    errors = np.full((problem.design.size, 1), np.nan)
    errors[kept, 0] = np.hypot.reduce(np.column_stack([intercept, coef]), initial=0)[kept]
    return errors
