"""The log-likelihood of a fit, for objectives that are the negative of one."""

import numpy as np
from scipy import optimize, special

from lossmith.inputs.columns import Array
from lossmith.models.linear.problem import Problem


@np.errstate(all="ignore")
def mean_log_likelihood(problem: Problem, loss: float) -> float | None:
    """From the mean loss. A scale or shape takes its own maximum likelihood value."""
    y, params = problem.y, problem.objective.params

    def mean(x: Array) -> float:
        weights = problem.design.weights
        return float(weights @ np.where(weights > 0, x, 0))

    match problem.objective.assumes:
        case "categorical" | "its own":
            return -loss
        case "normal":
            return _normal(loss)
        case "log-normal":
            return _normal(loss) - mean(problem.raw(problem.anchors))
        case "laplace":
            return float(-np.log(2 * loss) - 1)
        case "asymmetric laplace":
            return float(np.log(params["alpha"] * (1 - params["alpha"])) - np.log(loss) - 1)
        case "poisson":
            return mean(special.xlogy(y, y) - y - special.gammaln(y + 1)) - loss / 2
        case "gamma":
            return _gamma(loss / 2) - mean(np.log(y))
    return None


def _normal(variance: float) -> float:
    return float(-0.5 * (np.log(2 * np.pi * variance) + 1))


def _gamma(gap: float) -> float:
    if gap < 1e-6:  # Stirling's series, where the exact terms would cancel
        return _normal(2 * max(gap, 0)) - gap / 6
    shape = optimize.brentq(lambda k: np.log(k) - special.digamma(k) - gap, 0.4 / gap, 1.1 / gap)
    return float(shape * (np.log(shape) - gap - 1) - special.gammaln(shape))
