"""A network's loss in a framework's own operations, for any device and for compiled code.

The classes stay on the axis where they are, so the scores are neither moved nor copied.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from operator import methodcaller, mul
from typing import Any, NamedTuple

from lossmith.adapters.networks.arrangement import CLASS_WEIGHT, SCORES, TRUTH, WEIGHT, Arrangement
from lossmith.adapters.networks.graphs import RowGraphs
from lossmith.engine.backends.arrays import compile_graph
from lossmith.engine.graph import (
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    apply,
    equal,
    row_sum,
    source,
    substitute,
    walk,
    where,
)
from lossmith.engine.pieces import in_pieces
from lossmith.inputs.domains import EXTENDED_REAL
from lossmith.inputs.rules import all_hold

_ALONG_THE_AXIS = frozenset({*ROW_REDUCTIONS, "log_softmax", "top", "pick", "listed"})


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
    is_eager: bool = False  # whether each operation is a pass of its own
    anywhere: Callable[[Any], Any] = methodcaller("any")


class Lowered:
    def __init__(self, graphs: RowGraphs, reduction: str, framework: Framework, axis: int) -> None:
        self.graphs, self.reduction, self.framework, self.axis = graphs, reduction, framework, axis
        masks = graphs.masks(lambda _: TRUE)  # the framework's softmax passes NaN on
        self._is_uniform = graphs.counts is TRUE and graphs.share is ONE
        share = graphs.share if reduction == "mean" and not self._is_uniform else ZERO
        # A bad row spoils what the losses are divided by, so that NaN reaches the gradient too.
        divisor = where(graphs.counts, _checked(share, masks), 0)
        loss = graphs.loss
        if self._is_uniform and not (framework.is_eager or graphs.z.width):
            # Or just its own slope, which then waits for no sum: a compiler needs only one pass.
            loss, divisor = where(all_hold(masks), loss, math.nan * graphs.z), ZERO
        roots = [loss, divisor, graphs.counts, *graphs.signs]
        natives = {}
        for leaf, logits in graphs.softmaxes.items():
            if framework.log_softmax:
                natives[leaf] = "log_softmax", logits
            else:
                top, total = source(f"top of {leaf}"), source(f"total of {leaf}")
                natives |= {top: ("top", logits), total: ("log_total", logits - top)}
                roots = substitute(roots, {leaf: logits - top - total})
        loss, divisor, counts, *signs = in_pieces(
            roots, natives, graphs.z, masks, is_eager=framework.is_eager
        )
        # A piece has slopes of 0 in rows that do not count, but an outer gradient may be infinite.
        self._is_masked = counts is TRUE or (loss.op == "where" and loss.args[0] is counts)
        if reduction == "none" and not self._is_masked:
            loss = where(counts, loss, 0)
        signs = [] if FALSE in signs else signs
        # An axis of 1 slows compiled loops, and is not needed to read columns one by one.
        self._has_axis = any(node.op in _ALONG_THE_AXIS for node in walk([loss, divisor, *signs]))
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
            "column": lambda x, j: x[..., slice(j, j + 1) if self._has_axis else j, *after],
            "taint": self._taint,
            "nearest": framework.nearest,
            "real": framework.real,
            "pick": partial(framework.pick, axis=axis),
            "look_up": lambda x, index: x.reshape(-1)[index],
            "listed": lambda like, x: self._across(framework.numbers_like(like)(x), like.ndim),
        }

    def _taint(self, *arrays: Any) -> Any:
        """0 where all are finite, and NaN elsewhere."""
        first, *others = map(self.framework.stop_gradient, arrays)
        return reduce(mul, others, first - first)

    def _across(self, x: Any, count: int) -> Any:
        """A number for each column, in so many axes."""
        return x.reshape([-1 if at == self.axis else 1 for at in range(-count, 0)])

    def __call__(self, arrangement: Arrangement, arrays: Mapping[str, Any]) -> Any:
        """All arrays have the type to work in. A bad row makes the result NaN."""
        xp, stop_gradient = self.framework.xp, self.framework.stop_gradient
        wide = narrow = arrangement.rows
        if arrangement.width:
            wide = tuple(arrays[SCORES].shape) if arrangement.across else (*wide, arrangement.width)
            narrow = (*wide[: self.axis], *[1] * self._has_axis, *wide[self.axis :][1:])
        values = {}
        for name, x in arrays.items():
            shape = wide if arrangement.is_wide(name) else narrow
            x = arrangement.standing(xp, name, x) if name in arrangement.aligned else x
            if name == CLASS_WEIGHT:
                values[name] = self._across(x, len(wide))
            else:
                values[name] = x if x.shape == shape else x.reshape(shape)
        for name in (TRUTH, SCORES):
            if WEIGHT in values and self._has_axis and arrangement.is_wide(name):
                # A row of no weight may be invalid, and its slope of NaN must not get through.
                x = values[name]
                values[name] = xp.where(values[WEIGHT] == 0, stop_gradient(x), x)
        number = self.framework.numbers_like(arrays[SCORES])
        losses, divisors, *signs = self._run(values | {"number": number})
        if self.reduction != "none":
            losses, divisors = losses.sum(), divisors.sum()
        if self.reduction != "mean":
            divisors = divisors + 1
        elif self._is_uniform:
            divisors = divisors + math.prod(narrow)
        elif not self._is_masked:  # a mean of no rows has no gradient
            losses = xp.where(divisors == 0, stop_gradient(losses), losses)
        if signs:
            is_mixed = self.framework.anywhere(signs[0]) & self.framework.anywhere(signs[1])
            divisors = xp.where(is_mixed, number(math.nan), divisors)
        cost = losses / divisors
        if self.reduction == "none":
            return cost.reshape(arrangement.rows)
        if self.graphs.objective.definition.of_mean:  # rmse is read as a root, but trains as mse
            cost = xp.sqrt(stop_gradient(cost)) + (cost - stop_gradient(cost))
        return cost


def _checked(x: Node, masks: Iterable[Node]) -> Node:
    """NaN unless all the masks hold. Arithmetic finds what is not finite in fewer passes."""
    finite: dict[int, list[Node]] = {}  # by width
    others = []
    for mask in masks:
        match mask:
            case Node("lt", (Node("abs", (value,)), Node("const", _, math.inf))):
                finite.setdefault(value.width, []).append(value)
            case Node("and", (Node("le", (_, value)), _)) if mask is EXTENDED_REAL.holds(value):
                others.append(equal(value, value))
            case _:
                others.append(mask)
    for width, values in finite.items():
        x += row_sum(apply("taint", *values)) if width else apply("taint", *values)
    return where(all_hold(others), x, math.nan)
