"""A row's loss and gradient, in the form that kernels run most quickly."""

from lossmith.adapters.networks.graphs import RowGraphs
from lossmith.engine.algebra import simplify
from lossmith.engine.derivatives import slope
from lossmith.engine.graph import (
    ONE,
    TRUE,
    ZERO,
    Node,
    apply,
    row_max,
    row_sum,
    substitute,
    times,
    walk,
    where,
)
from lossmith.engine.shortening import bounds_where, unguarded
from lossmith.formula.raw import RawLoss


def loss_and_gradient(graphs: RowGraphs, scale: Node) -> list[Node]:
    """The gradient is in the scores, and multiplied by the `scale`."""
    softmaxes = {leaf: _Softmax(logits) for leaf, logits in graphs.softmaxes.items()}
    loss, z, scale = graphs.unweighted, graphs.z, scale * graphs.weight
    direct = RawLoss(loss, z).derivatives[0] if graphs.objective.outputs else slope(loss, z)
    direct = unguarded(direct, bounds_where(graphs.is_valid(lambda _: TRUE)))
    gradient = ZERO if direct is ZERO else direct * scale
    for leaf, logits in graphs.softmaxes.items():
        if z in walk([logits]):
            g = _once_a_row(simplify([slope(loss, leaf) * scale])[0])
            gradient += times(slope(logits, z), softmaxes[leaf].pulled_back(g, _total(g, graphs)))
    forms = {leaf: softmax.log for leaf, softmax in softmaxes.items()}
    forms |= {apply("exp", leaf): softmax.probabilities for leaf, softmax in softmaxes.items()}
    return simplify(substitute(simplify([graphs.loss, where(graphs.counts, gradient, 0)]), forms))


class _Softmax:
    """In two passes over a row. The top class stays out of the sum, where its 1 would swallow the
    others, and with them the loss and the slope of a confident, right prediction."""

    def __init__(self, logits: Node) -> None:
        top = row_max(logits)
        self.is_below, self.gap = logits < top, logits - top
        ties = row_sum(where(self.is_below, 0, 1)) - 1
        below = row_sum(where(self.is_below, apply("exp", self.gap), 0))
        self.others = below + times(ties, 1 + (top - top))  # infinite logits cannot tie
        self.at_top = 1 / (1 + self.others)
        self.probabilities = where(self.is_below, apply("exp", self.gap), 1) * self.at_top
        self.log = where(self.is_below, self.gap, 0) - apply("log1p", self.others)

    def pulled_back(self, g: Node, total: Node) -> Node:
        """The slope in the logits, from that in their log-softmax and its sum over the row."""
        at_top = (g - total) + total * (self.others * self.at_top)
        return where(self.is_below, g - total * self.at_top * apply("exp", self.gap), at_top)


def _once_a_row(root: Node) -> Node:
    """What counts only in the true class's column is worked out only there."""
    picked = {}
    for node in walk([root]):
        match node:
            case Node("where", (Node("is_column") as one, x, rest)) if x.width and rest is ZERO:
                picked[node] = where(one, row_sum(node), 0)
    return substitute([root], picked)[0]


def _total(x: Node, graphs: RowGraphs) -> Node:
    """The sum over a row. That of a softmax is known without a pass."""
    match x:
        case Node("exp", (leaf,)) if leaf in graphs.softmaxes:
            return ONE
        case Node("neg" | "mul", args) if sum(bool(arg.width) for arg in args) == 1:
            return x.with_args(_total(arg, graphs) if arg.width else arg for arg in args)
    return row_sum(x, graphs.z.width)
