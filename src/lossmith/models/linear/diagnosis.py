"""What is wrong with a fit, if anything: collinear columns, separation or no convergence."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

from sklearn.exceptions import ConvergenceWarning

from lossmith.errors import CollinearityWarning
from lossmith.inputs.labels import listed
from lossmith.models.linear.history import History
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.separation import can_run_away, separation
from lossmith.models.linear.solvers import Solution, solve
from lossmith.models.linear.solvers.newton import DIRECT_SIZE
from lossmith.models.linear.solvers.solution import UNFINISHED

_MOST_NAMED = 8


@dataclass
class Diagnosis:
    collinear: dict[int, list[int]]  # as in `Design.dependencies`
    doubt: str | None = None  # why the fit is not the optimum
    notes: list[str] = field(default_factory=list)  # for a summary


def diagnose(
    problem: Problem, solution: Solution, history: History, names: Sequence[str], by_descent: bool
) -> Diagnosis:
    """Also warns the caller of `fit` of each finding."""
    found, scores = Diagnosis(solution.dropped), history.scores
    if by_descent and not problem.is_penalised and problem.start.size <= DIRECT_SIZE:
        found.collinear = problem.design.dependencies
        found.doubt = "the columns are collinear" if found.collinear else None
        if not solution.stopped and can_run_away(problem):  # descent is too slow to show it
            scores = problem.design.predict(solve(problem).theta.astype(float))
    if found.collinear:
        found.notes.append(_collinearity(found.collinear, names, by_descent))
        warnings.warn(found.notes[0], CollinearityWarning, stacklevel=3)

    if solution.stopped or history.best < len(history.records) - 1:
        found.doubt = "the fit was stopped early"
    elif message := separation(problem, scores, names):
        found.doubt = "the data has no single, finite optimum"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif solution.failure:
        found.doubt = "the fit did not converge"
        message = f"The fit of {problem.objective} did not converge: {solution.failure}."
        if solution.failure == UNFINISHED:
            message += f" Raise max_iter from {solution.iterations}"
            message += ', or use solver="auto".' if by_descent else "."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return found


def _collinearity(collinear: dict[int, list[int]], names: Sequence[str], by_descent: bool) -> str:
    parts = [
        f"{names[j]!r} is a combination of {listed(names[k] for k in others)}"
        if others
        else f"{names[j]!r} is constant"
        for j, others in list(collinear.items())[:_MOST_NAMED]
    ]
    if len(collinear) > _MOST_NAMED:
        parts.append(f"and {len(collinear) - _MOST_NAMED:,} more")
    return (
        f"Some columns are collinear: {'; '.join(parts)}. The coefficients of these columns are "
        f"{'arbitrary' if by_descent else 'held at 0'}. Drop the columns, or set l2 above 0."
    )
