"""An objective as array operations for a framework that differentiates them itself.

Frameworks disagree about kinks, and let NaN through from a branch that was not taken. So they never
differentiate the formula. They get its Taylor expansion in ``step = raw - stop_gradient(raw)``,
whose value is the loss, since the step is 0, and whose derivatives are lossmith's own.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from lossmith.catalog import get_objective
from lossmith.engine.algebra import simplify
from lossmith.engine.derivatives import directional, gradient_and_hessian
from lossmith.engine.graph import (
    Node,
    apply,
    equal,
    parameter,
    row_sum,
    source,
    substitute,
    transform,
    walk,
    where,
)
from lossmith.errors import InputError
from lossmith.formula.raw import RawLoss
from lossmith.formula.readers import Form, Shape
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.scoring.layout import Inputs, Layout
from lossmith.scoring.scheme import Request, input_name

TRUTH, RAW = input_name(0, 0), input_name(0, 1)


class Framework(NamedTuple):
    xp: Any  # a namespace like NumPy's
    stop_gradient: Callable[[Any], Any]


def checked(objective: str | Metric, reduction: str) -> Objective:
    found = get_objective(objective)
    if options := set(found.reading_options) - {"raw"}:
        raise InputError(
            f"Tensors hold numbered classes and plain outputs, so leave out {min(options)}=."
        )
    if reduction not in (("mean",) if found.definition.of_mean else ("mean", "sum", "none")):
        raise InputError(f"{found} has no reduction {reduction!r}.")
    return found.with_params(raw=True)


def expansion(objective: Objective, classes: int, by_index: bool, in_truth: bool) -> Node:
    """Each row's loss, or NaN if the row is invalid, with its terms in the steps."""
    coding: Any = (
        "index" if by_index else "plain" if classes or not objective.task.has_classes else "soft"
    )
    forms = Form(coding, 0 if by_index else classes, classes), Form("plain", classes)
    inputs = Inputs(Request((objective,)), Layout(((Shape(classes), forms),), False, False))
    y, z, step = (source(name, classes) for name in (TRUTH, RAW, "step"))
    raw = RawLoss.of(objective, y, z)
    formula, (gradient, hessian) = raw.graph, raw.derivatives
    slope_in_y = gradient_and_hessian(formula, y)[0] if in_truth else None

    def ready(node: Node) -> Node:
        node = where(inputs.valid, inputs.concrete(node), math.nan)
        labels = {y: where(equal(y, -1), 0, y)} if coding == "soft" else {}
        return simplify(substitute([node], labels))[0]

    if classes:
        (bend,) = transform([ready(directional(gradient, z, step))], lambda n: _linear(n, step))
    else:
        bend = _finite(ready(hessian)) * step
    terms = (_finite(ready(gradient)) + 0.5 * bend) * step
    if slope_in_y:
        terms += _finite(ready(slope_in_y), nan=0) * source("truth_step", classes)
    return ready(formula) + (row_sum(terms) if classes else terms)


def _finite(x: Node, nan: float = math.nan) -> Node:
    """An infinite slope times a step of 0 would spoil the value."""
    largest = parameter("largest")
    x = apply("min", apply("max", x, -largest), largest)
    return x if math.isnan(nan) else where(equal(x, x), x, nan)


def _linear(node: Node, step: Node) -> Node | None:
    """`times` tests its factors for 0, which the step always is, so it must be a plain product."""
    if node.op == "times" and step in walk([node]):
        a, b = (x if step in walk([x]) else _finite(x, nan=0) for x in node.args)
        return a * b
    return None


def arrange(objective: Objective, y: Any, raw: Any) -> tuple[Any, Any, int, bool]:
    """The two arrays, the number of class columns, and whether the truth counts through them."""
    if _has_shape(raw, *y.shape, 1):
        raw = raw[..., 0]
    elif y.ndim and y.shape[-1] == 1 and y.ndim >= max(raw.ndim, 2):
        y, raw = y[..., 0], raw[..., 0] if _has_shape(raw, *y.shape) else raw
    has_classes = objective.task.has_classes and objective.definition.class_columns != "never"
    if has_classes and raw.ndim and _has_shape(y, *raw.shape[:-1]):
        return y, raw, raw.shape[-1], True
    if not _has_shape(y, *raw.shape):
        raise InputError(
            f"The truth has shape {tuple(y.shape)} and the raw scores {tuple(raw.shape)}. They "
            "must be equal: nothing is broadcast."
        )
    return y, raw, raw.shape[-1] if has_classes and raw.ndim > 1 else 0, False


def _has_shape(x: Any, *sizes: Any) -> bool:
    """Size by size, as torch.compile cannot compare tuples of sizes that may vary."""
    return x.ndim == len(sizes) and all(a == b for a, b in zip(x.shape, sizes, strict=True))


def expansion_inputs(
    framework: Framework, y: Any, raw: Any, classes: int, weight: Any
) -> dict[str, Any]:
    """Both arrays must have the floating-point type to compute in."""
    xp, values = framework.xp, {}
    for name, step, x in ((TRUTH, "truth_step", y), (RAW, "step", raw)):
        if weight is not None and math.prod(x.shape) % math.prod(weight.shape) == 0:
            # A row of no weight may be invalid, and its slope of NaN must not get through.
            rows = x.reshape(math.prod(weight.shape), -1)
            x = xp.where(weight.reshape(-1, 1) == 0, framework.stop_gradient(rows), rows).reshape(
                x.shape
            )
        x = x.reshape(-1, classes).T if classes and x.ndim == raw.ndim else x.reshape(-1)
        finite = xp.where(xp.isfinite(x), x, 0)
        values[name], values[step] = (
            framework.stop_gradient(x),
            finite - framework.stop_gradient(finite),
        )
    return values


def reduced(
    framework: Framework, losses: Any, weight: Any, reduction: str, *, outputs: bool, root: bool
) -> Any:
    """With `outputs`, the last axis is averaged within each row, and a weight is for a row."""
    xp = framework.xp
    rows = losses.shape[:-1] if outputs else losses.shape
    losses = losses if outputs else losses[..., None]
    total = math.prod(rows)
    if weight is not None:
        if not (_has_shape(weight, *rows) or _has_shape(weight, *rows, 1)):
            raise InputError(
                f"The weights must have shape {tuple(rows)}, not {tuple(weight.shape)}."
            )
        weight = xp.where(weight >= 0, weight, math.nan).reshape(*rows, 1)
        losses, total = xp.where(weight == 0, 0, losses) * weight, weight.sum()
    if reduction == "none":
        return losses.mean(-1)
    costs = losses.reshape(-1, losses.shape[-1]).sum(0) / (total if reduction == "mean" else 1)
    if root:  # rmse is read as a root, but trains as mse does
        costs = xp.sqrt(framework.stop_gradient(costs)) + (costs - framework.stop_gradient(costs))
    return costs.mean()
