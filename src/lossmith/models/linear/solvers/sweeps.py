"""An objective with outputs, solved for one output at a time until none moves.

Each output then has the method that suits its own shape, kinks included, and its own scale, so the
result does not depend on the target's units.
"""

from collections.abc import Callable
from dataclasses import replace

from lossmith.engine.graph import source, walk
from lossmith.models.linear.problem import Problem
from lossmith.models.linear.solvers.solution import UNFINISHED, Solution, Watch
from lossmith.models.outputs import score_columns

_FINER = 1e-4  # than `tol`, since sweeps close in more slowly than Newton's steps do


def sweep(
    problem: Problem, method: Callable[[Problem], Solution], max_iter: int, tol: float, watch: Watch
) -> Solution:
    """An iteration solves for every output once."""
    theta, scores = problem.start.copy(), problem.design.predict(problem.start)
    first, others = problem.value(theta), set(map(source, score_columns(scores)))
    for iteration in range(1, max_iter + 1):
        gain, failure, are_apart = 0.0, None, True
        for j in range(theta.shape[1]):
            part = problem.part(j, scores).variant(start=theta[:, [j]])
            solution = method(part)
            before, value = part.value(part.start), part.value(solution.theta.astype(float))
            if value <= before or iteration == 1:
                theta[:, j], gain = solution.theta[:, 0], gain + before - value
                scores[:, j] = problem.design.predict(theta[:, [j]])[:, 0]
            failure = failure or solution.failure
            are_apart &= others.isdisjoint(walk([part.loss.gradient]))
        if watch(theta.copy(), scores.copy()):
            return Solution(theta, iteration, stopped=True)
        is_settled = not gain > _FINER * tol * max(abs(value), abs(first - value))
        if are_apart or is_settled or failure == UNFINISHED:
            return replace(solution, theta=theta, iterations=iteration, failure=failure, stranded=0)
    return Solution(theta, max_iter, UNFINISHED)
