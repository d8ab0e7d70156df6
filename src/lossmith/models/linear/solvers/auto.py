"""Choose a method, and the coordinates and starting point that make it safe."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from lossmith.engine.graph import ZERO
from lossmith.inputs.columns import Array
from lossmith.models.linear.design import Design, triangular_factor
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.solvers.hinge import hinge
from lossmith.models.linear.solvers.lasso import lasso
from lossmith.models.linear.solvers.least_squares import least_squares
from lossmith.models.linear.solvers.newton import DIRECT_SIZE, Newton, sample_of
from lossmith.models.linear.solvers.plateaus import convex_stand_in, survey
from lossmith.models.linear.solvers.solution import Solution, Watch
from lossmith.models.linear.solvers.sweeps import sweep

_DENSE_CELLS = 1 << 26  # the most that a sparse X may grow to
_STRETCH_STEP = 6.0
_STEPS_A_SWEEP = 500


@np.errstate(all="ignore")
def solve(
    problem: Problem, *, max_iter: int = 500, tol: float = 1e-10, watch: Watch | None = None
) -> Solution:
    """`tol` is relative to the objective's value."""
    watch = watch or _unwatched
    if problem.objective.width:
        return sweep(
            problem, partial(solve, max_iter=_STEPS_A_SWEEP, tol=tol), max_iter, tol, watch
        )
    for method in (lasso, hinge):
        if solution := method(problem, max_iter, tol, watch):
            return replace(solution, theta=_centred(problem, solution.theta))
    solution = _from_the_start(problem, max_iter, tol, watch)
    if solution.stopped or survey(problem, solution.theta).is_convex:
        return solution
    guess = _from_the_start(convex_stand_in(problem), 30, 1e-4, _unwatched).theta
    if problem.value(guess) < problem.value(solution.theta):
        again = _from_the_start(problem.variant(start=guess), max_iter, tol, watch)
        solution = replace(again, iterations=solution.iterations + again.iterations)
    return replace(solution, stranded=survey(problem, solution.theta).stranded)


def _unwatched(theta: Array, scores: Array | None) -> bool:
    return False


def _from_the_start(problem: Problem, max_iter: int, tol: float, watch: Watch) -> Solution:
    design = problem.design
    is_small = design.size <= DIRECT_SIZE
    is_direct = is_small and problem.loss.is_quadratic and not problem.l1.any()
    if is_direct and (solution := least_squares(problem)):
        watch(solution.theta.astype(float), None)
        return solution
    if is_small and not problem.is_penalised and _is_ill_conditioned(problem):
        return _in_orthonormal_basis(problem, max_iter, tol, watch)
    return _by_newton(problem, max_iter, tol, watch)


def _is_ill_conditioned(problem: Problem) -> bool:
    sample = sample_of(problem)  # if a sample has full rank, so has the whole
    is_sound = sample is not None and problem.design.take(sample).cholesky is not None
    return not is_sound and problem.design.cholesky is None


def _in_orthonormal_basis(problem: Problem, max_iter: int, tol: float, watch: Watch) -> Solution:
    """Newton's equations square the condition number, so they get uncorrelated features."""
    design = problem.design
    dropped = design.dependencies
    kept = design.without(dropped)
    basis = np.eye(design.size)[:, kept]
    if design.is_sparse and design.rows * len(kept) > _DENSE_CELLS:
        X = design.X[:, [j - 1 for j in kept[1:]]]
        units = (design.centre @ basis[1:, 1:], design.scale @ basis[1:, 1:])
    else:
        R = triangular_factor(design.triangle[:, kept])
        basis = basis @ linalg.solve_triangular(R * np.sign(R.diagonal())[:, None], np.eye(len(R)))
        basis[0, 0] = 1
        X = np.empty((design.rows, len(kept) - 1))
        units = np.zeros(len(kept) - 1), np.ones(len(kept) - 1)
        for span, block in design.blocks():
            X[span] = block @ basis[:, 1:]
    simpler = problem.variant(
        design=Design(
            X, design.weights if design.is_weighted else None, design.has_intercept, units
        ),
        start=np.linalg.solve(basis[kept], problem.start[kept]),
        l1=problem.l1[kept],
        l2=problem.l2[kept],
    )
    solution = _by_newton(
        simpler, max_iter, tol, lambda theta, scores: watch(basis @ theta, scores)
    )
    return replace(solution, theta=basis @ solution.theta, dropped=dropped)


def _by_newton(problem: Problem, max_iter: int, tol: float, watch: Watch) -> Solution:
    if shifted := _near_zero(problem):
        solution = _by_newton(
            shifted, max_iter, tol, lambda theta, _: watch(theta + problem.start, None)
        )
        return replace(solution, theta=solution.theta + problem.start)
    theta, used = problem.start, 0
    if (sample := sample_of(problem)) is not None and not problem.l1.any():
        guess = _by_newton(problem.take(sample), 20, 1e-4, _unwatched).theta
        theta = min(theta, guess, key=problem.value)
    stretches = [*_stretches(problem, theta), 1.0]
    for stretch in stretches:
        stage = problem if stretch == 1 else _stretched(problem, stretch)
        if stretch == 1 and len(stretches) > 1:  # the stretches may have been about the wrong point
            theta = min(theta, problem.start, key=problem.value)
        solution = Newton(stage, theta, stretch / stretches[0]).run(
            max_iter - used, tol if stretch == 1 else 1e-5, watch
        )
        theta, used = solution.theta, used + solution.iterations
        if solution.stopped:
            break
    return replace(solution, theta=_centred(problem, theta), iterations=used)


def _near_zero(problem: Problem) -> Problem | None:
    """The same problem without a large offset in the target, if the loss ignores that offset."""
    offset = problem.start[0, 0]
    if problem.objective.link != "identity" or abs(offset) < 100 * problem.score_scale:
        return None
    if problem.start[1:].any():
        return None
    shifted = problem.variant(y=problem.y - offset, start=0 * problem.start)
    for nudge in (0, problem.score_scale):
        theta = problem.start.copy()
        theta[0] += nudge
        if not np.isclose(problem.value(theta), shifted.value(theta - problem.start), 1e-12, 0):
            return None
    return shifted


def _stretched(problem: Problem, stretch: float) -> Problem:
    settings = {"anchor": problem.raw(problem.anchors), "stretch": np.float64(stretch)}
    return problem.variant(loss=problem.loss.stretched, settings=settings)


def _stretches(problem: Problem, theta: Array) -> list[float]:
    """Wider versions of the loss to solve first, if its curved part is narrow beside the errors.

    Huber's loss with delta=1 and errors of 10,000 is smooth, but to Newton's method it is a kink.
    """
    loss = problem.loss
    if problem.objective.task.has_classes or problem.objective.link != "identity":
        return []
    if loss.hessian is ZERO or not loss.follows_z(loss.hessian):
        return []
    scores, counts = problem.design.predict(theta), problem.design.weights > 0
    best = 0.0
    for steps in range(20):  # widen it until the typical row's curvature stops growing
        stage = _stretched(problem, _STRETCH_STEP**steps) if steps else problem
        curvature = float(np.median(stage.loss.slopes(stage.values(scores))[1][counts]))
        if 0 < best >= curvature:
            return [_STRETCH_STEP**k for k in range(steps - 1, 0, -1)]
        best = max(best, curvature)
    return []


def _centred(problem: Problem, theta: Array) -> Array:
    """Where only the differences between classes' scores matter, make the scores sum to 0."""
    if not problem.loss.classes:
        return theta
    centred = theta - theta.mean(axis=1, keepdims=True) * (problem.l1 == 0)
    if problem.design.has_intercept:
        centred[0] -= problem.design.coefficients(centred)[1].mean()
    some = problem.glimpse
    value = some.value(theta)
    return centred if some.value(centred) <= value + 1e-11 * (abs(value) + 1e-3) else theta
