"""The hinge loss with an l2 penalty, in the two forms that Newton's method is slow on."""

from itertools import combinations

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from lossmith.catalog import get_objective
from lossmith.inputs.columns import Array
from lossmith.models.linear.design import Design
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.rows import row_loss
from lossmith.models.linear.solvers.newton import DIRECT_SIZE, symmetric_solver
from lossmith.models.linear.solvers.solution import Solution, Watch, fit_quietly

_MOST_PASSES = 5000
_ROUGH_PASSES = 5  # for a first estimate of the intercept
_MOST_RECENTRINGS = 6
_MOST_STEPS = 80
_FIRST_SLACK = 10.0  # in margins; a start well inside the bounds allows longer steps
_PHANTOM = 1e-6  # its feature, beside the intercept's: so small that its margin never reaches 1


def hinge(problem: Problem, max_iter: int, tol: float, watch: Watch) -> Solution | None:
    """None if the problem is of another form, or the method does not get there."""
    loss, (l1, l2) = problem.loss, problem.penalties
    if l1 or not l2 or problem.offset is not None or not problem.objective.task.has_classes:
        return None
    if loss.graph is not row_loss(get_objective("hinge"), loss.classes).graph:
        return None
    if loss.classes and problem.start.size <= DIRECT_SIZE:
        return _by_interior_points(problem, min(max_iter, _MOST_STEPS), tol, watch)
    if not loss.classes and problem.design.is_sparse and problem.design.size > DIRECT_SIZE:
        return _by_liblinear(problem, min(max_iter, _MOST_RECENTRINGS), tol, watch)
    return None


def _by_liblinear(problem: Problem, max_iter: int, tol: float, watch: Watch) -> Solution | None:
    """Dual coordinate descent, for two classes.

    It penalises the intercept like any coefficient. One more row, which always lies on the slope of
    its hinge, moves the centre of that penalty to the last estimate, until it has no pull left.
    """
    design, l2 = problem.design, problem.penalties[1]
    X, y, costs = design.X, problem.y, design.weights / l2
    if X.nnz + design.rows >= 2**31:
        return None
    unit = float(np.sqrt(X.data @ X.data / design.rows)) or 1.0  # a typical row's length
    # The coefficients can make up for the intercept, so its penalty costs only a share of itself.
    share = min(0.05 + design.centre @ design.centre / unit**2, 1)
    if design.has_intercept:
        X = _with_intercept(X, unit)
        y, costs = np.append(y, 1), np.append(costs, 1)
    X = sparse.csr_array(
        (X.data, *(a.astype(np.int32, copy=False) for a in (X.indices, X.indptr))), X.shape
    )
    model = LinearSVC(loss="hinge", fit_intercept=False, max_iter=_MOST_PASSES, random_state=0)
    centre, value = 0.0, 0.3
    for iteration in range(1, max_iter + 1):
        is_rough = design.has_intercept and iteration == 1
        # Its tolerance is on the worst margin. The objective is off by about a thirtieth of that.
        model.tol = min(1e5 * tol * value + 1e-12, 0.1)
        model.max_iter = _ROUGH_PASSES if is_rough else _MOST_PASSES
        if design.has_intercept:
            y[-1], costs[-1] = centre > 0, abs(centre) / unit**2 / _PHANTOM
        fit_quietly(model, X, y, costs)
        if model.n_iter_ >= _MOST_PASSES:
            return None
        coef = model.coef_[0, : design.size - 1]
        intercept = unit * model.coef_[0, -1] * design.has_intercept
        theta = np.r_[intercept + design.centre @ coef, coef * design.scale][:, None]
        if watch(theta, scores := design.predict(theta)):
            return Solution(theta, iteration, stopped=True)
        penalty = share * l2 / 2 * ((intercept - centre) / unit) ** 2
        expected, value = value, problem.value(theta, scores)
        if not is_rough and value > expected / 3 and penalty <= (5e3 * tol + 1e-12) * value:
            return Solution(theta, iteration)
        centre = intercept
    return None


def _with_intercept(X: sparse.csr_array, unit: float) -> sparse.csr_array:
    """With a last column for the intercept, and a last row that has nothing else."""
    rows, columns = X.shape
    padded = sparse.csr_array((X.data, X.indices, np.append(X.indptr, X.nnz)), (rows + 1, columns))
    ones = sparse.csr_array(unit * np.append(np.ones(rows), _PHANTOM)[:, None])
    return sparse.hstack([padded, ones], format="csr")


def _by_interior_points(
    problem: Problem, max_iter: int, tol: float, watch: Watch
) -> Solution | None:
    """Mehrotra's predictor and corrector, for Crammer and Singer's loss.

    A row's loss is the highest of its classes' scores, each raised by 1 if it is wrong, less the
    true one's. `slack` is how far each lies below a ceiling, and `share` is its multiplier.
    """
    design, theta = problem.design, 0 * problem.start
    weights, truth = design.weights[:, None], np.eye(theta.shape[1])[problem.y.astype(int)]
    ridge = np.maximum(problem.l2, problem.l2[1:].min())
    slack = _FIRST_SLACK + truth
    share = 1 / slack / np.sum(1 / slack, axis=1, keepdims=True)
    for iteration in range(1, max_iter + 1):
        stiffness = share / slack
        mix = stiffness / stiffness.sum(axis=1, keepdims=True)
        solver = symmetric_solver(_hessian(design, weights * stiffness, mix, problem.l2))
        gap, aim = np.sum(weights * share * slack), 0 * share
        for is_predictor in (True, False):
            push = aim / slack - share
            total = push.sum(axis=1, keepdims=True)
            pull = design.transposed(weights * (share - truth + push - mix * total))
            step = -solver((pull + problem.l2 * theta).T.ravel()).reshape(-1, design.size).T
            change = design.predict(step)
            to_slack = np.sum(mix * change, axis=1, keepdims=True) - change
            to_slack += total / stiffness.sum(axis=1, keepdims=True)
            to_share = push - stiffness * to_slack
            length = 1 / max(1, -np.min(to_slack / slack), -np.min(to_share / share))
            if is_predictor:
                left = np.sum(weights * (share + length * to_share) * (slack + length * to_slack))
                aim = (left / gap) ** 3 * gap / theta.shape[1] - to_share * to_slack
        length *= 0.99
        theta = theta + length * step
        slack, share = slack + length * to_slack, share + length * to_share
        scores = design.predict(theta)
        if watch(theta, scores):
            return Solution(theta, iteration, stopped=True)
        imbalance = design.transposed(weights * (share - truth)) + problem.l2 * theta
        error = np.sum(weights * share * slack) + np.sum(imbalance**2 / ridge) / 2
        if error <= (100 * tol + 1e-12) * problem.value(theta, scores):
            return Solution(theta, iteration)
        if not np.isfinite(error):
            break
    return None


def _hessian(design: Design, stiffness: Array, mix: Array, ridge: Array) -> Array:
    """Each row ties each pair of classes together. Ties weaker than the penalty are averaged."""
    classes, size = mix.shape[1], design.size
    hessian = np.zeros((classes, size, classes, size))
    faint = ridge[1:].min() / design.rows
    stiffness, mix = np.ascontiguousarray(stiffness.T), np.ascontiguousarray(mix.T)
    for span, block in design.blocks():
        for j, k in combinations(range(classes), 2):
            ties = stiffness[j, span] * mix[k, span]
            rows = np.flatnonzero(ties > faint)
            root = block.take(rows, axis=0)
            root *= np.sqrt(ties[rows, None])
            hessian[j, :, k] -= root.T @ root
            hessian[j, :, k] -= ties @ (ties <= faint) * design.weighted_gram
    for j, k in combinations(range(classes), 2):
        hessian[k, :, j] = hessian[j, :, k]
    for k in range(classes):
        hessian[k, :, k] = np.diag(ridge[:, 0]) - hessian[k].sum(axis=1)
    # Nothing pulls all the classes' scores up together, so that direction may be held still.
    each = np.arange(size)
    hessian[:, each, :, each] += np.einsum("kiki->ki", hessian).min(axis=0)[:, None, None]
    return hessian.reshape(classes * size, -1)
