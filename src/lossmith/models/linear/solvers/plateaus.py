"""Losses that are not convex, on which a solver can stop far from the best fit."""

from typing import NamedTuple

import numpy as np

from lossmith.catalog import get_objective
from lossmith.inputs.columns import Array
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.rows import row_loss

_RIGHT = 2.0  # a raw score that picks its class with some confidence


class Terrain(NamedTuple):
    is_convex: bool  # as far as these rows show
    stranded: float  # the share of the weight in rows that are badly fitted and yet have no slope


@np.errstate(all="ignore")
def survey(problem: Problem, theta: Array) -> Terrain:
    """Between a row's score and the right one, a convex loss falls no faster than its tangent."""
    if problem.loss.is_quadratic:
        return Terrain(True, 0.0)
    problem = problem.glimpse
    loss, weights, z = problem.loss, problem.design.weights, problem.design.predict(theta)
    right = problem.anchors[:, None]
    if problem.objective.task.has_classes:
        is_true = problem.y[:, None] == (np.arange(loss.classes) if loss.classes else 1)
        right = np.where(is_true, _RIGHT, -_RIGHT)
    (here, slope), (there, _) = (
        loss.rows([loss.graph, loss.gradient], problem.values(scores)) for scores in (z, right)
    )
    fall, promised = here[:, 0] - there[:, 0], np.sum(slope * (z - right), axis=1)
    is_hidden = fall - promised > 1e-6 * np.abs(here).max()
    is_stranded = is_hidden & (np.abs(promised) < 1e-3 * fall)
    return Terrain(not weights @ is_hidden, float(weights @ is_stranded))


def convex_stand_in(problem: Problem) -> Problem:
    """A problem whose optimum fits the same rows well, and so is a good place to start."""
    is_regression = not problem.objective.task.has_classes
    objective = get_objective("mae" if is_regression else "log_loss")
    loss = row_loss(objective, problem.loss.classes)
    return problem.variant(
        offset=None if is_regression else problem.offset,
        objective=objective,
        loss=loss,
        y=problem.anchors if is_regression else problem.y,
    )
