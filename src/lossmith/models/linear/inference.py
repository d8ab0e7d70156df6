"""How sure a fit's coefficients are, and how well least squares fits."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy import linalg

from lossmith.engine.graph import ZERO
from lossmith.errors import count_of
from lossmith.inputs.columns import Array
from lossmith.models.linear.diagnosis import Diagnosis
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.sandwich import sandwich
from lossmith.models.linear.solvers.kinks import find_kinks
from lossmith.models.linear.solvers.newton import DIRECT_SIZE

_QUICK_PRODUCTS = 2e8  # multiplications that a fit can spare for a summary that may not be read
_ASK_WITH_DATA = "On this much data, {} only on request: call summary(X, y)."


@dataclass
class Inference:
    errors: Array | None = None  # shaped like theta, in the units of X
    freedom: Array | float = np.inf  # of Student's t, for all or shaped like `errors`
    statistics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@np.errstate(all="ignore")
def infer(
    problem: Problem, scores: Array, diagnosis: Diagnosis, *, thorough: bool = False
) -> Inference:
    """Slow passes over the rows are made only if `thorough`."""
    design, found, doubt = problem.design, Inference(), diagnosis.doubt
    is_quick = design.rows * problem.start.size**2 <= _QUICK_PRODUCTS
    kept = design.without(diagnosis.collinear)[not design.has_intercept :]
    rows = int(np.count_nonzero(design.weights)) if design.is_weighted else design.rows
    is_least_squares = problem.objective.assumes in ("normal", "log-normal")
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
        root = design.inverse_root(kept)[kept]
        found.freedom = rows - len(kept)
        residuals = _target(problem) - scores[:, 0]
        variance = np.einsum("i,i,i", design.weights, residuals, residuals) / found.freedom
        found.errors = _errors(problem, kept, root * np.sqrt(variance))
    elif is_quick or thorough:
        _from_curvature(found, problem, scores, kept, rows)
    else:
        found.notes.append(_ASK_WITH_DATA.format("standard errors are found"))
    return found


def _target(problem: Problem) -> Array:
    is_plain = problem.objective.link == "identity" and problem.offset is None
    return problem.y if is_plain else problem.anchors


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
    weights = np.ascontiguousarray(design.weights)
    # In units that keep the squares within float64. A power of two changes no digit.
    shift = -math.frexp(np.abs(target).max())[1]
    target, residuals = np.ldexp(target, shift), np.ldexp(target - scores[:, 0], shift)
    apart = target - target[weights.argmax()]  # so that a constant target has no spread at all
    spread = weights @ np.square(apart - weights @ apart) or np.nan
    unexplained = weights @ np.square(residuals) / spread
    freedom = rows - max(len(kept), 1)
    adjusted = 1 - unexplained * (rows - 1) / freedom if freedom > 0 else np.nan
    found.statistics = {"r2": 1 - unexplained, "adjusted_r2": adjusted}
    if problem.objective.link != "identity":
        found.notes.append(f"R² is on the scale {problem.objective.link}.")
    if problem.is_penalised or not is_optimal or not kept:
        found.notes.append("For the predicted R² of this model, use ls.predicted_r2.")
    elif may_take_time:
        room = 1 - design.leverages(kept)
        if room.min() < 1e-9:
            found.statistics["predicted_r2"] = np.nan
            found.notes.append("No predicted R²: a row has a coefficient all to itself.")
        else:
            found.statistics["predicted_r2"] = 1 - weights @ np.square(residuals / room) / spread
    else:
        found.notes.append(_ASK_WITH_DATA.format("predicted R² is found"))


def _from_curvature(
    found: Inference, problem: Problem, scores: Array, kept: list[int], rows: int
) -> None:
    """The inverse information for a likelihood with no free scale, and otherwise the sandwich."""
    design, loss, assumed = problem.design, problem.loss, problem.objective.assumes
    outputs = problem.objective.width
    if loss.classes and not outputs and assumed != "categorical":
        found.notes.append("No standard errors: with several classes, only log_loss has them.")
        return
    parts = [problem.part(j, scores) for j in range(outputs)] or [problem] * (not loss.classes)
    if any(part.loss.hessian is ZERO or find_kinks(part) for part in parts):
        found.notes.append("No standard errors: the loss has a kink.")
        return
    slope, bend = loss.slopes(inputs := problem.values(scores))
    if outputs:  # each in units of its own curvature
        basis = np.diag(np.abs(bend).sum(axis=0) ** -0.5)
    else:  # classes' scores sum to 0, so they vary in one dimension fewer
        basis = linalg.null_space(np.ones((1, loss.classes))) if loss.classes else np.ones((1, 1))
    width = basis.shape[1]

    @lru_cache(maxsize=1)
    def bent(k: int) -> Array:
        """Each row's weighted Hessian times a vector of the basis, in that basis."""
        along = inputs | {"v": np.broadcast_to(basis[:, k], scores.shape)}
        return loss.rows([loss.hessian_product], along)[0] @ basis if loss.classes else bend

    places = np.add.outer(design.size * np.arange(width), kept).ravel()
    hessian = design.grams(width, lambda j, k: bent(k)[:, j])[np.ix_(places, places)]
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian))
    if not values[0] > 1e-12 * values[-1]:
        found.notes.append("No standard errors: the loss is nearly flat in some direction.")
        return
    is_likelihood = assumed in ("categorical", "its own") or (
        assumed == "poisson" and _has_poisson_spread(problem.y, np.exp(inputs["z"]))
    )
    if is_likelihood and not design.is_weighted:
        root = vectors * np.sqrt((2 if assumed == "poisson" else 1) / rows / values)
        roots = np.tensordot(basis, root.reshape(width, len(kept), -1), 1)
        found.errors = np.hstack([_errors(problem, kept, part) for part in roots])
        return

    bends = np.stack([bent(k) for k in range(width)], axis=1)
    coef, intercept = problem.design.coefficients(np.eye(design.size)[:, kept])
    reported = np.kron(basis, np.vstack([intercept, coef.T])[kept])
    size = values[-1]  # the loss's unit, which cancels
    inverse = (vectors / (values / size)) @ vectors.T
    figures = sandwich(design, kept, inverse, reported, slope @ basis / size, bends / size)
    found.errors, found.freedom = both = np.full((2, design.size, len(basis)), np.nan)
    both[:, kept] = np.reshape(figures, (2, len(basis), -1)).transpose(0, 2, 1)
    found.notes.append("Standard errors are robust (sandwich) estimates.")
    if thin := int(np.isnan(figures[0]).sum()):
        found.notes.append(
            f"No standard error for {count_of(thin, 'coefficient')} that too few rows bear on, as "
            "in a rare category."
        )


def _has_poisson_spread(y: Array, mean: Array) -> bool:
    """Whether the variance could equal the mean, by Dean and Lawless's score test at about 5%."""
    return bool(abs(np.sum((y - mean) ** 2 - y)) < 2 * np.sqrt(2 * mean @ mean))


def _errors(problem: Problem, kept: list[int], root: Array) -> Array:
    """In the units of X, from a square root of theta's covariance. NaN where not estimated."""
    full = np.zeros((problem.design.size, root.shape[1]))
    full[kept] = root
    coef, intercept = problem.design.coefficients(full)
    errors = np.full((problem.design.size, 1), np.nan)
    errors[kept, 0] = np.hypot.reduce(np.vstack([intercept, coef.T]), axis=1, initial=0)[kept]
    return errors
