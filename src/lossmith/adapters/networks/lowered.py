"""A network's loss in a framework's own operations, for any device and for compiled code."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lossmith.adapters.networks.arrangement import CLASS_WEIGHT, SCORES, TRUTH, WEIGHT, Arrangement
from lossmith.adapters.networks.graphs import RowGraphs
from lossmith.engine.backends.arrays import compile_graph
from lossmith.engine.graph import FALSE, ONE, TRUE, source, substitute, where
from lossmith.engine.pieces import in_pieces


class Framework(NamedTuple):
    xp: Any  # a namespace like NumPy's
    numbers_like: Callable[[Any], Callable[[Any], Any]]  # makes constants of an array's type
    stop_gradient: Callable[[Any], Any]
    whole_numbers: Callable[[Any], Any]
    # Whichever of these two is the quicker way to a log-softmax:
    log_softmax: Callable[[Any], Any] | None
    log_sum_exp: Callable[[Any], Any] | None
    pick: Callable[[Any, Any], Any]  # from each row, the column that an index counts to
    differentiable: Callable[..., Any]  # runs a piece on arrays


class Lowered:
    def __init__(self, graphs: RowGraphs, reduction: str, framework: Framework) -> None:
        self.graphs, self.reduction, self.framework = graphs, reduction, framework
        xp, z = framework.xp, graphs.z
        is_bad = graphs.is_bad(lambda _: TRUE)  # the framework's softmax passes NaN on
        roots = [graphs.loss, graphs.share, is_bad, graphs.counts, *graphs.signs]
        natives = {leaf: ("log_softmax", x) for leaf, x in graphs.softmaxes.items()}
        if framework.log_sum_exp:
            logits = {source(leaf.value): x for leaf, x in graphs.softmaxes.items()}
            roots = substitute(roots, {source(k.value, z.width): x - k for k, x in logits.items()})
            natives = {leaf: ("log_sum_exp", x) for leaf, x in logits.items()}
        loss, share, is_bad, counts, *signs = in_pieces(roots, natives, z)
        # As a factor, NaN reaches the gradient too. The mask keeps out that of a mean of no rows.
        is_masked = counts is TRUE or (loss.op == "where" and loss.args[0] is counts)
        loss = loss * where(is_bad, math.nan, 1)
        loss = loss if is_masked else where(counts, loss, 0)
        own: dict[str, Any] = {
            "piece": lambda *args: framework.differentiable(args[-1], *args[:-1]),
            "log_softmax": framework.log_softmax,
            "log_sum_exp": framework.log_sum_exp,
            "row_sum": lambda x: x.sum(-1)[:, None],
            "row_max": lambda x: xp.amax(x, -1)[:, None],
            "column": lambda x, j: x[:, j : j + 1],
            "pick": lambda x, index: framework.pick(x, framework.whole_numbers(index)),
            "look_up": lambda x, index: x[0][framework.whole_numbers(index)],
            "listed": lambda like, numbers: framework.numbers_like(like)(numbers)[None, :],
        }
        signs = [] if FALSE in signs else signs
        self._run = compile_graph([loss, share, *signs], xp, own)

    def __call__(self, arrangement: Arrangement, arrays: Mapping[str, Any]) -> Any:
        """All arrays have the type to work in. A bad row makes the result NaN."""
        xp, stop_gradient = self.framework.xp, self.framework.stop_gradient
        values = {}
        for name, x in arrays.items():
            x = arrangement.flat(name, arrangement.standing(xp, name, x))
            values[name] = x[None, :] if name == CLASS_WEIGHT else x if x.ndim == 2 else x[:, None]
        for name in (TRUTH, SCORES):
            if WEIGHT in values and arrangement.is_wide(name):
                # A row of no weight may be invalid, and its slope of NaN must not get through.
                x = values[name]
                values[name] = xp.where(values[WEIGHT] == 0, stop_gradient(x), x)
        number = self.framework.numbers_like(arrays[SCORES])
        losses, shares, *signs = self._run(values | {"number": number})
        if signs:
            is_mixed = signs[0] & signs[1].any()
            losses = losses * xp.where(is_mixed, number(math.nan), number(1.0))
        if self.reduction == "none":
            return losses.reshape(arrangement.rows)
        cost = losses.sum()
        if self.reduction == "mean":
            cost = cost / (losses.shape[0] if self.graphs.share is ONE else shares.sum())
        if self.graphs.objective.definition.of_mean:  # rmse is read as a root, but trains as mse
            cost = xp.sqrt(stop_gradient(cost)) + (cost - stop_gradient(cost))
        return cost
