"""Losses that are quadratic in the raw score, solved directly."""

import numpy as np
from scipy import linalg

from lossmith.inputs.columns import Array
from lossmith.models.linear.design import Design, triangular_factor
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.solvers.solution import Solution


def as_squares(problem: Problem) -> tuple[Array, Array] | None:
    """Each row's best score and curvature. None if the loss does not curve upwards in every row."""
    loss, scores = problem.loss, np.zeros((problem.design.rows, 1))
    slope, curvature = loss.rows([loss.gradient, loss.hessian], problem.values(scores))
    if not (np.isfinite(slope).all() and 0 < curvature.min() <= curvature.max() < np.inf):
        return None
    return -slope / curvature, curvature


def least_squares(problem: Problem) -> Solution | None:
    loss, design = problem.loss, problem.design
    if (squares := as_squares(problem)) is None:
        return None
    targets, curvature = squares
    ridge = problem.l2 / (design.weights @ curvature)
    if loss.hessian.varies:  # the rows' own curvatures act as further weights
        units = design.centre, design.scale
        design = Design(design.X, design.weights * curvature[:, 0], design.has_intercept, units)

    dropped = {} if ridge.any() else design.dependencies
    kept = design.without(dropped) if dropped else slice(None)
    R = design.triangle
    if dropped or ridge.any():
        R = triangular_factor(np.vstack([R, np.diag(np.sqrt(ridge[:, 0]))])[:, kept])

    # Each pass solves for the error that the last one left. Ill-conditioned columns take their
    # residuals in extended precision, which recovers nearly all the digits that the data has.
    is_hard = design.cholesky is None
    theta = problem.start.astype(np.longdouble if is_hard or design.is_small else float)
    residuals = targets - theta[0]
    for remaining in reversed(range(4 if is_hard else 2)):
        pull = design.transposed(design.weights[:, None] * residuals) - ridge * theta
        theta[kept] += linalg.lapack.dpotrs(R, pull[kept].astype(float))[0]
        if remaining:
            residuals = targets - design.predict(theta)
    return Solution(theta, 1, dropped=dropped)
