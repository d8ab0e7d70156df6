"""Exact derivatives, as graphs.

The chain rule multiplies with `times`, so a part of a formula that is switched off contributes 0
even where its own slope is infinite or NaN.
"""

from collections.abc import Callable, Mapping

from lossmith.engine.algebra import simplify
from lossmith.engine.graph import (
    ONE,
    ROW_REDUCTIONS,
    ZERO,
    Node,
    Operand,
    equal,
    over,
    row_sum,
    times,
    transform,
    walk,
    where,
)
from lossmith.engine.operations import OPERATIONS


def gradient_and_hessian(loss: Node, x: Node) -> tuple[Node, Node]:
    """The first and second derivative in `x`, or in each of its columns on its own.

    At a kink the first is midway between the slopes on its two sides. The second is the one on the
    right, so it is exact wherever kinks cancel, as they do in ``max(x, 0) + log1p(exp(-abs(x)))``.
    """
    loss = _plain(loss)
    on_the_right = _derivative(loss, x, midway=False)
    return _derivative(loss, x, midway=True), _derivative(on_the_right, x, midway=False)


def slope(root: Node, x: Node, *, midway: bool = True) -> Node:
    """The first derivative alone. Unless `midway`, it is the one on the right of a kink."""
    return _derivative(_plain(root), x, midway=midway)


def directional(root: Node, x: Node, direction: Node) -> Node:
    """How fast the root changes as all the columns of `x` move along a direction."""
    root, seeds = _plain(root), {x: direction}
    for fold in walk([root]):
        if fold.op in ROW_REDUCTIONS:
            seeds[fold] = row_sum(times(_share(fold), _chain(fold.args[0], seeds, True)), x.width)
    products = transform(  # so that the direction meets nothing but sums and `times`
        [_chain(root, seeds, True)],
        lambda node: times(node.args[0], 1 / node.args[1]) if node.op == "over" else None,
    )
    return simplify(products)[0]


def _plain(root: Node) -> Node:
    """With the textbook formula in place of each careful operation."""

    def opened(node: Node) -> Node | None:
        operation = OPERATIONS.get(node.op)
        return operation.plain(*node.args) if operation and operation.plain else None

    return simplify(transform([root], opened))[0]


def _share(fold: Node) -> Node:
    """Each column's part in a sum or maximum. Those that tie for a maximum share it equally."""
    if fold.op == "row_sum":
        return ONE
    ties = where(equal(fold.args[0], fold), 1, 0)
    return ties / row_sum(ties)


def _derivative(root: Node, x: Node, *, midway: bool) -> Node:
    """A column of `x` reaches the root directly, and by way of each sum or maximum over the row."""
    through: dict[Node, Node] = {}  # the derivative of each of those

    def indirect(slope_in: Callable[[Node], Node]) -> Node:
        return sum((times(slope_in(fold), d) for fold, d in through.items()), ZERO)

    for fold in walk([root], stop=lambda node: node.is_mask):  # which passes no slope on
        if fold.op in ROW_REDUCTIONS:

            def of_term(leaf: Node, fold: Node = fold) -> Node:
                return times(_share(fold), _chain(fold.args[0], {leaf: ONE}, midway))

            inner = indirect(lambda other: row_sum(of_term(other), x.width))
            (derivative,) = simplify([of_term(x) + inner])
            if derivative is not ZERO:
                through[fold] = derivative
    direct = _chain(root, {x: ONE}, midway)
    return simplify([direct + indirect(lambda fold: _chain(root, {fold: ONE}, midway))])[0]


def _chain(root: Node, seeds: Mapping[Node, Node], midway: bool) -> Node:
    """The chain rule, from the slopes of some leaves. Sums and maxima of a row count as leaves."""
    d: dict[Node, Node] = {}
    for node in walk([root], stop=lambda node: node.is_mask or node.op in ROW_REDUCTIONS):
        inner = [d.get(arg, ZERO) for arg in node.args]
        if node in seeds:
            d[node] = seeds[node]
        elif node.is_mask or node.op in ROW_REDUCTIONS or all(x is ZERO for x in inner):
            continue
        elif node.op == "where":
            d[node] = where(node.args[0], *inner[1:])
        elif node.op in ("abs", "max", "min"):
            d[node] = _kink(node, inner, midway)
        else:
            slopes_of = OPERATIONS[node.op].slopes
            assert slopes_of, f"{node.op} has no derivative"
            slopes = zip(slopes_of(node, *node.args), inner, strict=True)
            d[node] = sum((_link(s, dx, node) for s, dx in slopes if dx is not ZERO), ZERO)
    return d.get(root, ZERO)


def _link(slope: Operand, dx: Node, node: Node) -> Node:
    """One link of the chain. Division comes last, so that no divisor is ever squared."""
    if isinstance(slope, Node) and slope.op == "over" and slope not in node.args:
        return over(_link(slope.args[0], dx, node), slope.args[1])
    return times(slope, dx)


def _kink(node: Node, inner: list[Node], midway: bool) -> Node:
    if node.op == "abs":
        a, b, da, db = node.args[0], ZERO, inner[0], -inner[0]
    else:
        (a, b), (da, db) = node.args, inner
    if node.op == "min":
        a, b, first_leads = b, a, da < db
    else:
        first_leads = da > db
    midpoint = ZERO if node.op == "abs" else 0.5 * (da + db)
    return where(a > b, da, where(a < b, db, midpoint if midway else where(first_leads, da, db)))
