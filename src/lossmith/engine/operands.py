"""What a traced formula may compute with, and the node that each such value stands for."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from lossmith.engine.aggregates import Aggregate, refuse
from lossmith.engine.graph import Node, apply, constant, where
from lossmith.errors import FormulaError

SOME_ROWS = (
    "Rows picked by a mask can only be assigned through the same mask, as in "
    "`loss[y > p] = 3 * error[y > p]`. Or write np.where(y > p, 3 * error, loss)."
)


class Traced:
    """One row's value. After ``x[mask]``, it is `among` the rows where the mask holds."""

    node: Node
    among: Node | None


def as_column(name: str = "price") -> str:
    return (
        "A value for each row is a column: write "
        f'@ls.objective(columns=["{name}"]) above `def f(y, p, *, {name})`, and give it with the '
        "data. A weight for each row is sample_weight=."
    )


def number(value: Any) -> Node:
    """The node for a tracer or a plain number. A mask counts as 0 or 1."""
    node = node_of(value)
    return where(node, 1, 0) if node.is_mask else node


def mask(value: Any) -> Node:
    """The node for a condition. A number holds unless it is 0."""
    node = node_of(value)
    return node if node.is_mask else apply("ne", node, 0)


def node_of(value: Any) -> Node:
    if isinstance(value, Traced):
        return value.node
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Real):
        return constant(value)  # type: ignore[arg-type]
    if isinstance(value, Aggregate):
        refuse()
    if value is None:
        raise FormulaError("A formula must return the loss of the row.")
    raise FormulaError(
        "A formula can use its inputs and single numbers, not a value of type "
        f"{type(value).__name__}. {as_column()}"
    )


def picked_by(values: Iterable[Any]) -> Node | None:
    """The mask that picked the rows of these operands. It must be the same for all."""
    flat = [x for v in values for x in (v if isinstance(v, list | tuple) else [v])]
    masks = {x.among for x in flat if isinstance(x, Traced)}
    if len(masks) > 1:
        raise FormulaError(SOME_ROWS)
    return masks.pop() if masks else None
