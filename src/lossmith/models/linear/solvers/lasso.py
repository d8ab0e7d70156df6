"""Least squares with an l1 penalty, by scikit-learn's coordinate descent.

It is given only the columns that the penalty can hardly hold at 0, chosen anew in each round. So
most of a wide X is only read a few times. On correlated columns it soon finds the signs of the
coefficients but crawls towards their sizes, and so those are solved for.
"""

import numpy as np
from sklearn.linear_model import ElasticNet

from lossmith.inputs.columns import Array
from lossmith.models.linear.design import Design
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.solvers.least_squares import as_squares
from lossmith.models.linear.solvers.newton import DIRECT_SIZE, symmetric_solver
from lossmith.models.linear.solvers.solution import Solution, Watch, fit_quietly

_FIRST_COLUMNS = 300
_PASSES = 30  # in each round
_ROUGH_ROUNDS, _MOST_ROUNDS = 3, 40
_GROWTH = 6  # the most columns in a round, for each that the last one used
_NEAR = 0.85  # of the pull that moves a coefficient from 0
_FEW = 0.2  # so many new columns for each that is used are likely to be the last
_ROUGH = 1e-3  # the duality gap to settle for while many columns are still coming in


def lasso(problem: Problem, max_iter: int, tol: float, watch: Watch) -> Solution | None:
    """None if the problem is of another form, or the method does not get there."""
    design = problem.design
    if not (problem.loss.is_quadratic and problem.penalties[0]):
        return None
    if (design.is_sparse and design.is_far) or (squares := as_squares(problem)) is None:
        return None
    targets, curvature = squares
    weights = design.weights * curvature[:, 0]
    l1, l2 = np.array(problem.penalties) / weights.sum()
    is_even = not (design.is_weighted or problem.loss.hessian.varies)
    model = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), fit_intercept=design.has_intercept)
    model.set_params(warm_start=True, copy_X=False)

    theta, columns = problem.start.copy(), np.empty(0, int)
    scores, is_solved = design.predict(theta), False
    spread = weights @ np.square(targets - scores)[:, 0]
    for iteration in range(1, min(max_iter, _MOST_ROUNDS) + 1):
        pull = np.abs(design.transposed(weights[:, None] * (targets - scores)))[1:, 0]
        pull /= problem.l1[1:, 0]
        outside, used = np.count_nonzero(np.delete(pull, columns) > 1), np.flatnonzero(theta[1:])
        if is_solved and not outside:
            return Solution(theta, iteration - 1)
        pull[used] = np.inf
        count = max(int(np.count_nonzero(pull > _NEAR)), len(used) + _FIRST_COLUMNS // 4)
        count = min(count, max(_FIRST_COLUMNS, _GROWTH * len(used)))
        columns = np.sort(np.argsort(-pull)[:count])

        # A gap is in proportion to the coefficients' error, and the objective's to its square.
        is_settling = outside <= _FEW * len(used) + 20 or count >= len(pull)
        is_settling |= iteration > _ROUGH_ROUNDS  # near-copies of a used column can stay outside
        unexplained = weights @ np.square(targets - scores)[:, 0] / spread
        model.tol = (100 * tol + 1e-14) * np.fmax(unexplained, 1e-2) if is_settling else _ROUGH
        model.precompute = not design.is_sparse and design.rows > 8 * len(columns)
        model.max_iter = _PASSES * (10 if model.precompute or len(used) > DIRECT_SIZE else 1)
        model.max_iter += len(used) // 10  # which cost what it would to solve for the sizes
        model.coef_ = theta[columns + 1, 0] / design.scale[columns]
        fit_quietly(model, design.X[:, columns], targets[:, 0], None if is_even else weights)
        theta[columns + 1, 0] = model.coef_ * design.scale[columns]
        theta[0] = model.intercept_ + design.centre[columns] @ model.coef_
        is_solved = is_settling and model.n_iter_ < model.max_iter
        if model.n_iter_ >= model.max_iter and np.count_nonzero(theta) <= DIRECT_SIZE:
            theta = min(
                theta, _with_these_signs(problem, theta, weights, targets), key=problem.value
            )
        scores = design.predict(theta)
        if watch(theta, scores):
            return Solution(theta, iteration, stopped=True)
    return None


def _with_these_signs(problem: Problem, theta: Array, weights: Array, targets: Array) -> Array:
    """While no sign changes, the objective is quadratic. A coefficient that would cross 0 goes."""
    design, columns = problem.design, np.flatnonzero(theta[1:])
    units = design.centre[columns], design.scale[columns]
    part = Design(design.X[:, columns], None, design.has_intercept, units)
    places = np.append(0, columns + 1)
    signs = np.sign(theta[places, 0]) * (places > 0)
    gram = part.gram(weights) + np.diag(problem.l2[places, 0])
    pull = part.transposed(weights[:, None] * targets)[:, 0] - problem.l1[places, 0] * signs
    kept = np.arange(len(places))
    while True:
        sizes = symmetric_solver(gram[np.ix_(kept, kept)])(pull[kept])
        if not (is_crossing := sizes * signs[kept] < 0).any():
            break
        kept = kept[~is_crossing]
    solved = np.zeros_like(theta)
    solved[places[kept], 0] = sizes
    return solved
