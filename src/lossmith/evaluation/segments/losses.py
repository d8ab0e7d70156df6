"""The loss of each row, for a metric that rises or falls with their mean."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lossmith.engine.graph import walk
from lossmith.engine.program import storing, to_host
from lossmith.errors import InputError, count_of
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.scoring.driver import Driver
from lossmith.scoring.influence import Smooth
from lossmith.scoring.state import State


class Losses(NamedTuple):
    metric: int  # its place in the request
    of_models: Sequence[Array]  # in which higher is worse
    weights: Array  # 0 in each row that does not count
    score: Callable[[float], float]  # from a mean loss
    holds_truth_fixed: bool  # the score takes something of the truth from all the rows


def losses_of(state: State, batch: Batch, nan_policy: str) -> Losses:
    """For the first metric that has them. `state` is of the same batch."""
    driver = Driver(state.scheme.request, replace(batch, is_unusual=True), nan_policy)
    refusals = []
    for at, metric in enumerate(state.scheme.request.metrics):
        try:
            return _losses(state, driver, at)
        except InputError as error:
            refusals.append(f"{metric} cannot be searched: {error}.")
    raise InputError(" ".join(refusals))


def _losses(state: State, driver: Driver, at: int) -> Losses:
    scheme, inputs = state.scheme, driver.plan.inputs
    metric, smooths, means = scheme.request.metrics[at], [], []
    for target in scheme.targets[at :: len(scheme.request.metrics)]:
        smooth = Smooth.of(target.graph)
        own = [x for x in smooth.varying if target.prediction in walk([x])] if smooth else []
        if not smooth or [x.op for x in own] != ["mean"]:
            raise InputError(
                "it is neither the mean of a loss for each row nor a function of one such mean. "
                "Search by one that is, such as mae, log_loss or accuracy"
            )
        if own[0].width:
            raise InputError("it is made of a mean for each output. Search one output, or by mse")
        smooths.append(smooth)
        means.append(own[0])
    if metric.definition.best not in ("lower", "higher"):
        raise InputError("neither higher nor lower is worse")

    counts = driver.where(inputs.counts)
    arrays = [np.empty(driver.rows) for _ in means]
    for mean, out in zip(means, arrays, strict=True):
        storing(inputs.concrete(mean.args[0]))(driver.values, driver.rows, [out])
        out[~counts] = 0
        if infinite := int(np.count_nonzero(~np.isfinite(out))):
            raise InputError(
                f"it is infinite in {count_of(infinite)}, and so in any segment of them"
            )
    known = scheme.statistic_values(state.overall().known())

    def score(mean: float) -> float:
        return float(np.ravel(smooths[0].evaluate(known | {means[0]: np.float64(mean)})[0])[0])

    rise = score(max(x.max() for x in arrays)) - score(min(x[counts].min() for x in arrays))
    if not np.isfinite(np.ravel(state.overall().scores()[at].values)[0]):
        raise InputError("it is undefined on these rows")
    sign = -1 if (rise > 0) == metric.greater_is_better else 1
    weight = driver.batch.weight
    weights = np.where(counts, to_host(weight.values) if weight else 1, 0).astype(float)
    return Losses(
        at,
        [sign * x for x in arrays],
        weights / weights.max(),
        lambda mean: score(sign * mean) + 0.0,  # never -0.0
        len(smooths[0].varying) > 1,
    )
