"""A network's loss in a framework's own operations, for any device and for compiled code.

The classes stay on the axis where they are, so the scores are neither moved nor copied.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from lossmith.adapters.networks.arrangement import CLASS_WEIGHT, SCORES, TRUTH, WEIGHT, Arrangement
from lossmith.adapters.networks.graphs import RowGraphs
from lossmith.engine.backends.arrays import compile_graph
from lossmith.engine.graph import FALSE, ONE, TRUE, ZERO, source, substitute, where
from lossmith.engine.pieces import in_pieces


class Framework(NamedTuple):
    xp: Any  # a namespace like NumPy's
    numbers_like: Callable[[Any], Callable[[Any], Any]]  # makes constants of an array's type
    stop_gradient: Callable[[Any], Any]
    nearest: Callable[[Any, int], Any]  # as whole numbers, from 0 and below a limit
    real: Callable[[Any, Any], Any]  # with the type of another array
    differentiable: Callable[..., Any]  # runs a piece on arrays
    pick: Callable[..., Any]  # from each row along an `axis`, the column that an index counts to
    # Without one it is spelt out, which suits a compiler: the gradient then takes a single pass.
    log_softmax: Callable[[Any, int], Any] | None = None


class Lowered:
    def __init__(self, graphs: RowGraphs, reduction: str, framework: Framework, axis: int) -> None:
        self.graphs, self.reduction, self.framework, self.axis = graphs, reduction, framework, axis
        is_valid = graphs.is_valid(lambda _: TRUE)  # the framework's softmax passes NaN on
        # A bad row spoils what the losses are divided by, so that NaN reaches the gradient too.
        share, idle = (graphs.share, ZERO) if reduction == "mean" else (ONE, ONE)
        divisor = where(graphs.counts, where(is_valid, share, math.nan), idle)
        roots = [graphs.loss, divisor, graphs.counts, *graphs.signs]
        natives = {}
        for leaf, logits in graphs.softmaxes.items():
            if framework.log_softmax:
                natives[leaf] = "log_softmax", logits
            else:
                top, total = source(f"top of {leaf}"), source(f"total of {leaf}")
                natives |= {top: ("top", logits), total: ("log_total", logits - top)}
                roots = substitute(roots, {leaf: logits - top - total})
        loss, divisor, counts, *signs = in_pieces(roots, natives, graphs.z)
        # The mask keeps out the gradient of a mean of no rows.
        is_masked = counts is TRUE or (loss.op == "where" and loss.args[0] is counts)
        loss = loss if is_masked else where(counts, loss, 0)
        signs = [] if FALSE in signs else signs
        self._run = compile_graph([loss, divisor, *signs], framework.xp, self._operations())

    def _operations(self) -> dict[str, Any]:
        framework, xp, axis = self.framework, self.framework.xp, self.axis
        after = [slice(None)] * (-1 - axis)
        row_sum, row_max = (partial(f, axis=axis, keepdims=True) for f in (xp.sum, xp.amax))
        return {
            "piece": lambda *args: framework.differentiable(args[-1], *args[:-1]),
            "log_softmax": lambda x: framework.log_softmax and framework.log_softmax(x, axis),
            "top": lambda x: row_max(framework.stop_gradient(x)),
            "log_total": lambda x: xp.log(row_sum(xp.exp(x))),
            "row_sum": row_sum,
            "row_max": row_max,
            "column": lambda x, j: x[..., j : j + 1, *after],
            "nearest": framework.nearest,
            "real": framework.real,
            "pick": partial(framework.pick, axis=axis),
            "look_up": lambda x, index: x.reshape(-1)[index],
            "listed": lambda like, x: self._across(framework.numbers_like(like)(x), like.ndim),
        }

    def _across(self, x: Any, count: int) -> Any:
        """A number for each column, in so many axes."""
        return x.reshape([-1 if at == self.axis else 1 for at in range(-count, 0)])

    def __call__(self, arrangement: Arrangement, arrays: Mapping[str, Any]) -> Any:
        """All arrays have the type to work in. A bad row makes the result NaN."""
        xp, stop_gradient = self.framework.xp, self.framework.stop_gradient
        wide = narrow = arrangement.rows
        if arrangement.width:
            wide = tuple(arrays[SCORES].shape) if arrangement.across else (*wide, arrangement.width)
            narrow = (*wide[: self.axis], 1, *wide[self.axis :][1:])
        values = {}
        for name, x in arrays.items():
            shape = wide if arrangement.is_wide(name) else narrow
            x = arrangement.standing(xp, name, x) if name in arrangement.aligned else x
            if name == CLASS_WEIGHT:
                values[name] = self._across(x, len(wide))
            else:
                values[name] = x if x.shape == shape else x.reshape(shape)
        for name in (TRUTH, SCORES):
            if WEIGHT in values and arrangement.is_wide(name):
                # A row of no weight may be invalid, and its slope of NaN must not get through.
                x = values[name]
                values[name] = xp.where(values[WEIGHT] == 0, stop_gradient(x), x)
        number = self.framework.numbers_like(arrays[SCORES])
        losses, divisors, *signs = self._run(values | {"number": number})
        if self.reduction == "mean":
            losses = losses.sum()
            divisors = divisors.sum() if divisors.ndim else divisors * math.prod(narrow)
        if signs:
            divisors = xp.where(signs[0].any() & signs[1].any(), number(math.nan), divisors)
        cost = losses / divisors
        if self.reduction != "mean":
            return cost.sum() if self.reduction == "sum" else cost.reshape(arrangement.rows)
        if self.graphs.objective.definition.of_mean:  # rmse is read as a root, but trains as mse
            cost = xp.sqrt(stop_gradient(cost)) + (cost - stop_gradient(cost))
        return cost
