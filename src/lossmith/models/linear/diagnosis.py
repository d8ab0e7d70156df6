"""What is wrong with a fit, if anything: collinear columns, separation or no convergence."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lossmith.errors import CollinearityWarning
from lossmith.inputs.labels import listed
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.separation import can_run_away, separation
from lossmith.models.linear.solvers import Solution, solve
from lossmith.models.linear.solvers.newton import DIRECT_SIZE
from lossmith.models.linear.solvers.solution import UNFINISHED
from lossmith.models.linear.watcher import Watcher

_MOST_NAMED = 8
_FAR = 0.01  # of all that there is to gain over a constant


@dataclass
class Diagnosis:
    collinear: dict[int, list[int]]  # as in `Design.dependencies`
    doubt: str | None = None  # why the fit is not the optimum
    notes: list[str] = field(default_factory=list)  # for a summary


def diagnose(
    problem: Problem,
    solution: Solution,
    watcher: Watcher,
    names: Callable[[], Sequence[str]],
    by_descent: bool,
) -> Diagnosis:
    """Also warns the caller of `fit` of each finding."""
    found, scores = Diagnosis(solution.dropped), watcher.scores
    # Descent can crawl so slowly that it seems to have arrived.
    exact = solve(problem, max_iter=50) if by_descent and not solution.stopped else None
    if by_descent and not problem.is_penalised and problem.start.size <= DIRECT_SIZE:
        found.collinear = problem.design.dependencies
        found.doubt = "the columns are collinear" if found.collinear else None
        if exact and can_run_away(problem):
            scores = problem.design.predict(exact.theta.astype(float))
    if found.collinear:
        found.notes.append(_collinearity(found.collinear, names(), by_descent))
        warnings.warn(found.notes[0], CollinearityWarning, stacklevel=4)

    if solution.stopped or watcher.history.since_best:
        found.doubt = "the fit was stopped early"
    elif message := separation(problem, scores, names):
        found.doubt = "the data has no single, finite optimum"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    elif solution.failure:
        found.doubt = "the fit did not converge"
        message = f"The fit of {problem.objective} did not converge: {solution.failure}."
        if solution.failure == UNFINISHED:
            message += f" Raise max_iter from {solution.iterations}"
            message += ', or use solver="auto".' if by_descent else "."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    elif message := _stall(problem, solution, watcher, exact):
        found.doubt = "the fit stalled"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    elif not found.collinear and _is_constant(problem, solution, watcher):
        found.notes.append(_nothing_learned(problem))
        if not problem.l1.any():  # which is asked to remove features, and in a search often all
            warnings.warn(found.notes[-1], ConvergenceWarning, stacklevel=4)
    return found


def _stall(
    problem: Problem, solution: Solution, watcher: Watcher, exact: Solution | None
) -> str | None:
    value = watcher.history.records[-1]["objective"]
    if exact:
        least = problem.value(exact.theta)
        if value - least > _FAR * (problem.value(problem.start) - least) + 1e-6 * abs(least):
            return (
                f"The fit of {problem.objective} stalled at {value:.6g}, far from the optimum. "
                f'Use solver="auto", which reaches {least:.6g}.'
            )
    if (share := (exact or solution).stranded) > 0.5:
        return (
            f"The fit of {problem.objective} stalled, perhaps far from the optimum: the loss has "
            f"no slope in {share:.0%} of the rows, although they are badly fitted. Match its "
            "constants to the size of the errors, or add a part that keeps growing, such as mae."
        )
    return None


def _is_constant(problem: Problem, solution: Solution, watcher: Watcher) -> bool:
    """Whether the features go unused, although there is something to predict."""
    is_near = bool(np.abs(solution.theta[1:]).max() <= 1e-6 * problem.score_scale)
    if not (is_near or problem.loss.switches):  # only a flat stretch lets a fit drift for no gain
        return False
    bare = np.zeros_like(problem.start)
    bare[0] = solution.theta[0]
    first = min(problem.value(problem.start), problem.value(bare))
    if first - watcher.history.records[-1]["objective"] > 1e-9 * abs(first) * is_near:
        return False
    return bool(np.ptp(problem.y[problem.design.weights > 0]))


def _nothing_learned(problem: Problem) -> str:
    remedy = "Lower the penalty, or check" if problem.is_penalised else "Check"
    return (
        f"The fit of {problem.objective} learned nothing: no model was better than a constant. "
        f"{remedy} that the loss has a slope at errors of this size, and that it suits the target."
    )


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
