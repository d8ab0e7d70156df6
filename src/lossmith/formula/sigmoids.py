"""Find a formula that takes p for a raw score and applies the sigmoid itself, however spelt."""

import numpy as np

from lossmith.engine.backends.arrays import compile_graph
from lossmith.engine.graph import ZERO, Node, source, substitute, unroll, walk

RIGHT_FORM = (
    'Leave the sigmoid out and declare link="logit", which applies it for you. Then p is already '
    "the probability, as in `-(y * np.log(p) + (1 - y) * np.log(1 - p))`."
)

_SCORES = np.linspace(-3, 3, 13)
_EXPONENTIALS = frozenset({"exp", "expm1", "expit", "softplus", "tanh", "cosh", "pow"})


def applies_sigmoid(loss: Node, y: Node, p: Node) -> bool:
    """Whether the loss wants p far beyond 0 and 1, and some part of it is a sigmoid of p.

    Both are judged by their values. With two class columns, the softmax counts as the sigmoid.
    """
    label, score = source("label"), source("score")
    if p.width == 2:
        loss = unroll(loss, {y: (1 - label, label), p: (ZERO, score)})
    elif p.width or loss.width:
        return False
    nodes = walk(substitute([loss], {y: label, p: score}))
    if not any(node.op in _EXPONENTIALS for node in nodes):
        return False
    parts = [node for node in nodes if node.varies and not node.is_mask]
    run = compile_graph([nodes[-1], *parts])

    def values(scale: float, others: float) -> list[np.ndarray]:
        given = {n.value: np.float64(others) for n in nodes if n.op == "input"}
        given |= {"label": np.array([[0], [1.0]]), "score": _SCORES / scale}  # type: ignore[dict-item]
        with np.errstate(all="ignore"):
            return [np.broadcast_to(x, (2, len(_SCORES))) for x in run(given)]

    negative, positive = values(1, 1)[0][:, [0, 6, 8, 12]]  # at -3, 0, 1 and 3
    if not (negative[0] < negative[1] < negative[2] and positive[1] > positive[2] > positive[3]):
        return False
    scales = {1.0}
    if not any(node.op in ("tanh", "cosh") for node in nodes):  # which probabilities may go into
        sizes = {abs(n.value) for n in nodes if n.op == "const" and 1e-3 <= abs(n.value) <= 1e3}
        scales |= sizes | {1 / size for size in sizes}  # a temperature
    probes = (values(scale, others)[1:] for scale in scales for others in (0, 1))
    return any(_is_logistic(part) for probe in probes for part in probe)


def _is_logistic(values: np.ndarray) -> bool:
    """Whether, for both labels, it is a line plus a multiple of the sigmoid or of its integral."""
    if not np.isfinite(values).all():
        return False
    bends = np.diff(values, 2)
    for curve in (1 / (1 + np.exp(-_SCORES)), np.logaddexp(0, _SCORES)):
        shape = np.diff(curve, 2)
        multiples = bends[:, :1] / shape[0]
        if (abs(bends - multiples * shape) < 1e-4 * abs(multiples) - 1e-12).all():
            return True
    return False
