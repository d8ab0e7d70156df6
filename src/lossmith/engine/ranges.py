"""Keep a formula right where its exponentials leave the range of floats.

``exp(p) / (exp(p) + exp(y))`` is near 1 at p = 800, though its parts overflow. So each part is
carried as ``factor · exp(exponent)``, and the exponents cancel before any exponential is taken.
The rewriting is an identity, so derivatives can be taken after it.
"""

import math
from typing import NamedTuple

from lossmith.engine.graph import (
    ONE,
    ZERO,
    Node,
    apply,
    equal,
    leads,
    row_max,
    row_sum,
    times,
    walk,
    where,
)
from lossmith.engine.operations import OPERATIONS
from lossmith.engine.operations.elementary import exp, log, log1p

_FAR = 30  # an exponent beyond which the other terms of a sum hardly count, even in float32
_LARGEST_SAFE_POWER = 8


class _Parts(NamedTuple):
    factor: Node
    exponent: Node = ZERO

    @property
    def whole(self) -> Node:
        return self.factor if self.exponent is ZERO else times(self.factor, exp(self.exponent))


def in_range(root: Node) -> Node:
    """Only operations that can bring a number back into range change; the rest stay as written."""
    values: dict[Node, Node] = {}
    parts: dict[Node, _Parts] = {}
    growing: set[Node] = set()  # what may overflow; a probability can only underflow
    for node in walk([root]):
        args = [parts[arg] for arg in node.args]
        plain = node.with_args(values[arg] for arg in node.args)
        found = _split(plain, args) or _Parts(plain)
        returns = _can_return(node, args, not growing.isdisjoint(node.args))
        values[node] = found.whole if returns else plain
        parts[node] = found = _through_zero(plain, args, found)
        is_probability = node.op in ("expit", "ndtr", "erfc", "softplus")
        is_product = node.op in ("mul", "times", "add", "sub", "neg", "where") or _is_natural(node)
        stays_small = is_probability or (is_product and growing.isdisjoint(node.args))
        if found.exponent is not ZERO and not stays_small:
            growing.add(node)
    return values[root]


def _is_natural(node: Node) -> bool:
    """Whether it is a square, a cube or the like."""
    power = node.args[1] if node.op == "pow" else node
    return power is not node and power.op == "const" and power.value > 0 and not power.value % 1


def _can_return(node: Node, args: list[_Parts], grows: bool) -> bool:
    """Whether its result or its slopes can be in range when an argument is not."""
    scaled = [arg.exponent is not ZERO for arg in args]
    if node.op in ("mul", "times"):
        return all(scaled) and grows
    if node.op in ("log", "log1p", "sqrt", "pow", "gammaln"):
        return scaled[0] and not _is_natural(node)
    return node.op == "div" and scaled[1]


def _split(node: Node, args: list[_Parts]) -> _Parts | None:
    operation = OPERATIONS.get(node.op)
    if operation and operation.factored:
        return _Parts(*operation.factored(*node.args))
    if node.op == "pow" and node.args[0].op == "const" and node.args[0].value > 0:
        return _Parts(ONE, node.args[1] * math.log(node.args[0].value))
    if all(arg.exponent is ZERO for arg in args):
        return None
    match node.op, args:
        case "neg" | "abs", [(m, s)]:
            return _Parts(apply(node.op, m), s)
        case "mul" | "times", [(m, s), (n, t)]:
            return _Parts(apply(node.op, m, n), s + t)
        case "div", [(m, s), (n, t)]:
            return _Parts(m / n, s - t)
        case "add" | "sub", [a, b]:
            return _sum(node.op, a, b)
        case "where", [_, (m, s), (n, t)]:
            return _Parts(where(node.args[0], m, n), where(node.args[0], s, t))
        case "max" | "min", [(m, s), (n, t)]:
            # Far from a tie, one side is simply chosen. Near it, the kink must stay.
            gap = _sum("sub", *args).factor
            first = leads(gap, 0) if node.op == "max" else leads(0, gap)
            exponent = where(first, s, t)
            far = leads(abs(exponent), _FAR) & apply("ne", gap, 0)
            return _Parts(where(far, where(first, m, n), node), where(far, exponent, 0))
        case "sqrt", [(m, s)]:
            return _Parts(apply("sqrt", m), 0.5 * s)
        case "pow", [(m, s), _] if s is not ZERO:
            power = node.args[1]
            if power.op == "const" and abs(power.value) <= _LARGEST_SAFE_POWER:
                return _Parts(m**power, power * s)
            far = leads(abs(s), _FAR)  # where the factor's own power could overflow
            exponent = where(far, times(power, log(abs(m)) + s), 0)
            return _Parts(where(far, apply("sign", m), node.args[0]) ** power, exponent)
        case "log", [(m, s)]:
            return _Parts(log(m) + s)
        case "log1p", [(m, s)]:
            far = leads(s, _FAR) & apply("ne", m, 0)
            return _Parts(where(far, log(m + exp(-s)), log1p(node.args[0])) + where(far, s, 0))
        case "gammaln", [(m, s)]:  # its pole at 0 is a logarithm
            far = leads(-_FAR, s)
            shifted = node.with_args([node.args[0] + where(far, 1, 0)])
            return _Parts(shifted - where(far, log(abs(m)) + s, 0))
        case "row_sum", [(m, s)]:
            top = row_max(where(equal(m, 0), -math.inf, s)) if s.width else s
            return _Parts(row_sum(times(m, exp(s - top)) if s.width else m, node.value), top)
    return None


def _through_zero(node: Node, args: list[_Parts], usual: _Parts) -> _Parts:
    """A function such as tanh hands on the exponent of a tiny argument."""
    slope = OPERATIONS[node.op].slope_at_zero if node.op in OPERATIONS else 0
    if not slope or args[0].exponent is ZERO:
        return usual
    ((m, s),) = args
    tiny = leads(-_FAR, s) & leads(1e-17, abs(node.args[0]))
    return _Parts(where(tiny, slope * m, usual.factor), where(tiny, s, usual.exponent))


def _sum(op: str, a: _Parts, b: _Parts) -> _Parts:
    """The larger exponent comes out, unless its term is 0."""
    (m, s), (n, t) = a, b
    if s is t:
        return _Parts(apply(op, m, n), s)
    first = (leads(s, t) & apply("ne", m, 0)) | equal(n, 0)
    lesser = exp(where(first, t - s, s - t))
    factor = where(first, apply(op, m, times(n, lesser)), apply(op, times(m, lesser), n))
    return _Parts(factor, where(first, s, t))
