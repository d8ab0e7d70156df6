"""Rewrites that keep an expression's meaning and make it shorter or more exact.

These let a loss be written once, on the natural scale. Put ``expit(z)`` in place of a probability
and ``log(p)`` becomes ``-softplus(-z)``, which is right even where ``p`` would round to 0 or 1.
"""

import math
from collections.abc import Iterable

import numpy as np

from lossmith.engine.backends import arrays
from lossmith.engine.graph import (
    ROW_REDUCTIONS,
    ZERO,
    Node,
    apply,
    constant,
    times,
    transform,
    walk,
    where,
)
from lossmith.engine.operations import OPERATIONS
from lossmith.engine.operations.careful import refined
from lossmith.engine.ranges import in_range

_ARITHMETIC = frozenset({"add", "sub", "mul", "div", "neg", "lt", "le", "eq", "ne"})
_KEEP_NON_FINITE = frozenset({"add", "sub", "mul", "neg", "abs", "sqrt", "log", "row_sum"})


def simplify(roots: Iterable[Node]) -> list[Node]:
    return transform(roots, _rewritten)


def _rewritten(n: Node) -> Node | None:
    if n.op == "in_range":
        return in_range(n.args[0])
    return _fold(n) or _identity(n) or _mask(n) or _exponential(n) or _normal(n) or _linked(n)


def spoilers(roots: Iterable[Node]) -> set[Node]:
    """Inputs that cannot be NaN or infinite without making one of the roots so."""

    seen: set[Node] = set()
    waiting = list(roots)
    while waiting:
        match node := waiting.pop():
            case _ if node in seen:
                continue
            case Node("div", (x, _)):
                waiting.append(x)
            case Node("pow", (x, Node("const", _, power))) if power > 0:
                waiting.append(x)
            case Node(op, args) if op in _KEEP_NON_FINITE:
                waiting += args
        seen.add(node)
    return {node for node in seen if node.op == "input"}


def _fold(node: Node) -> Node | None:
    """Work out what does not depend on the data."""
    if node.op in ROW_REDUCTIONS and not node.args[0].width:
        return node.args[0] * node.value if node.op == "row_sum" else node.args[0]
    if not node.args or node.value is not None or any(arg.op != "const" for arg in node.args):
        return None
    with np.errstate(all="ignore"):
        return constant(arrays.constant_value(node))


def _linked(node: Node) -> Node | None:
    """Open a careful operation on a link, so that its logarithms can cancel that."""
    operation = OPERATIONS.get(node.op)
    if not (operation and operation.plain and operation.linked):
        return None
    if not any(part.op in ("exp", "expm1", "expit") for part in walk(node.args)):
        return None
    return refined(operation.plain(*node.args), operation.linked(*node.args))


def _identity(node: Node) -> Node | None:
    match node.op, node.args:
        case ("add", (x, Node("const", _, 0)) | (Node("const", _, 0), x)) | (
            "sub",
            (x, Node("const", _, 0)),
        ):
            return x
        case ("mul", (x, Node("const", _, 1)) | (Node("const", _, 1), x)) | (
            "div" | "pow",
            (x, Node("const", _, 1)),
        ):
            return x
        case "mul", (x, Node("const", _, -1)) | (Node("const", _, -1), x):
            return -x
        case "sub", (Node("const", _, 0), x):
            return -x
        case "neg", (Node("neg", (x,)),):
            return x
        case "add", (x, Node("neg", (y,))) | (Node("neg", (y,)), x):
            return x - y
        case "sub", (x, Node("neg", (y,))):
            return x + y
        case "add", (c, Node("sub", (x, d))) | (Node("sub", (x, d)), c) if c is d and not c.args:
            return x if c.op == "const" else None
        case "sub", (Node("const", _, c), Node("sub", (Node("const", _, d), x))) if c == d:
            return x
        case "max", (x, Node("const", _, c)) | (Node("const", _, c), x) if c == -math.inf:
            return x
        case "abs", (Node("neg" | "abs", (x,)),):
            return abs(x)
        case "sqrt", (Node("pow", (x, Node("const", _, 2))),):
            return abs(x)
        case "pow", (_, Node("const", _, 0)):
            return constant(1)
        case "pow", (Node("abs" | "neg", (x,)), Node("const", _, power)) if power % 2 == 0:
            return apply("pow", x, power)
        case "times", (x, Node("const", _, c)) | (Node("const", _, c), x) if math.isfinite(c):
            return c * x if c else ZERO
        case "over", (a, b) if a is ZERO or b.op == "const":
            return times(a, 1 / b)
    return None


def _mask(node: Node) -> Node | None:
    """Turn masks used as factors into choices, so that what they switch off cannot leak NaN."""
    match node.op, node.args:
        case "where", (Node("const", _, holds), a, b):
            return a if holds else b
        case "where", (m, Node("const", _, bool(holds)) as a, Node("const") as b) if a is not b:
            return m if holds else ~m
        case "where", (Node("not", (m,)), a, b):
            return where(m, b, a)
        case "where", (_, a, b) if a is b:
            return a
        case "and", (Node("const", _, holds) as c, x) | (x, Node("const", _, holds) as c):
            return x if holds else c
        case "or", (Node("const", _, holds) as c, x) | (x, Node("const", _, holds) as c):
            return c if holds else x
        case "not", (Node("not", (x,)),):
            return x
        case "mul" | "times", (Node("where", (m, a, b)), x) | (x, Node("where", (m, a, b))) if (
            ZERO in (a, b)
        ):
            return where(m, *(ZERO if side is ZERO else apply(node.op, side, x) for side in (a, b)))
        case "where", (
            m,
            Node("times", (a, Node("log") as x)),
            Node("times", (b, Node("log1p") as y)),
        ):
            return times(where(m, a, b), where(m, x, y))  # which then takes one logarithm
        case "div", (Node("where", (m, a, b)), x) if ZERO in (a, b):
            return where(m, *(ZERO if side is ZERO else side / x for side in (a, b)))
        case "add" | "sub" | "max", (Node("where", (m, a, b)), Node("where", (n, c, d))) if m is n:
            return where(m, node.with_args([a, c]), node.with_args([b, d]))
        case op, args if op in _ARITHMETIC:
            match [arg for arg in args if arg.op != "const"]:
                case [Node("where", (m, Node("const") as a, Node("const") as b)) as choice]:
                    sides = (
                        node.with_args(side if arg is choice else arg for arg in args)
                        for side in (a, b)
                    )
                    return where(m, *sides)
    return None


def _exponential(node: Node) -> Node | None:
    """Cancel links against logarithms, and avoid forms that overflow or round to 0 or 1."""
    match node.op, node.args:
        case ("log", (Node("exp", (x,)),)) | ("log1p", (Node("expm1", (x,)),)):
            return x
        case "log", (Node("expit", (x,)),):
            return -apply("softplus", -x)
        case "where", (m, Node("expit", (a,)), Node("expit", (b,))):
            return apply("expit", where(m, a, b))
        case "log", (Node("add", (Node("exp", (a,)), Node("exp", (b,)))),):
            return OPERATIONS["logaddexp"](a, b)
        case "log", (Node("div" | "mul" as op, (Node("add") as x, Node("const", _, c))),) if (
            c > 0 and all(term.op == "exp" for term in x.args)
        ):
            return apply("log", x) + (math.log(c) if op == "mul" else -math.log(c))
        case "log", (Node("cosh", (x,)),):
            return apply("log_cosh", x)
        case "log", (Node("add", (Node("const", _, 1), x) | (x, Node("const", _, 1))),):
            return apply("log1p", x)
        case "log", (Node("sub", (Node("const", _, 1), x)),):
            return apply("log1p", -x)
        case "log", (Node("mul" | "times", (a, Node("exp", (x,))) | (Node("exp", (x,)), a)),):
            return apply("log", a) + x
        case "log1p", (Node("exp", (x,)),):
            return apply("softplus", x)
        case "log1p", (Node("neg", (Node("expit", (x,)),)),):
            return -apply("softplus", x)
        case "add", (Node("const", _, 1), Node("expm1", (x,))) | (
            Node("expm1", (x,)),
            Node("const", _, 1),
        ):
            return apply("exp", x)
        case "sub", (Node("const", _, 1), Node("exp", (x,))):
            return -apply("expm1", x)
        case "sub", (Node("exp", (x,)), Node("const", _, 1)):
            return apply("expm1", x)
        case "sub", (a, Node("expit", (x,)) as p):
            return times(a, apply("expit", -x)) + times(a - 1, p)
        case "sub", (Node("expit") as p, a):
            return -(a - p)
        case "mul" | "times", (Node("exp", (x,)), Node("exp", (y,))):
            return apply("exp", x + y)
        case "div" | "over", (a, Node("exp", (x,))):
            return times(a, apply("exp", -x))
        case "div", (Node("exp") as growth, a):
            return growth * (1 / a)
        case "div", (
            a,
            Node("add", (Node("const", _, 1), Node("exp", (x,))))
            | Node("add", (Node("exp", (x,)), Node("const", _, 1))),
        ):
            return times(a, apply("expit", -x))
        case "sqrt", (Node("exp", (x,)),):
            return apply("exp", 0.5 * x)
        case "pow", (Node("exp", (x,)), power):
            return apply("exp", times(power, x))
        case "pow", (Node("expit", (x,)), Node("const", _, power)) if power % 1:
            return apply("exp", -power * apply("softplus", -x))
    return None


def _normal(node: Node) -> Node | None:
    """Take a normal tail from its own side, where it does not round to 1."""
    match node.op, node.args:
        case "log", (Node("ndtr", (x,)),):
            return apply("log_ndtr", x)
        case "log1p", (Node("neg", (Node("ndtr", (x,)),)),):
            return apply("log_ndtr", -x)
        case "sub", (Node("const", _, 1), Node("ndtr", (x,))):
            return apply("ndtr", -x)
        case "sub", (Node("const", _, 1), Node("erf", (x,))):
            return apply("erfc", x)
        case "add", (Node("const", _, 1), Node("erf", (x,))) | (
            Node("erf", (x,)),
            Node("const", _, 1),
        ):
            return apply("erfc", -x)
    return None
