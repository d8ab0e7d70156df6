"""Print a lowered graph as the source of one Numba kernel.

The kernel takes rows a tile at a time, and every innermost loop runs along a tile's rows, where it
vectorises. A graph without columns is one such loop. With columns, the inputs are transposed into
scratch memory and each level of sums across a row gets a loop of its own.

Constants are passed at run time, so formulas that differ only in their numbers share a kernel, and
no text of the user's reaches the source.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from lossmith.engine.arrays import OPERATORS
from lossmith.engine.graph import ROW_REDUCTIONS, Node, walk

BLOCK = 4096  # rows behind each partial total
TILE = 128  # rows in a tile that has columns

_LITERALS = (0.0, 1.0, -1.0, 2.0, 0.5)
_COSTLY = frozenset({"exp", "expm1", "log", "log1p", "pow", "sqrt", "div"})
_CALLS = {"max": "maximum", "min": "minimum", "pow": "power"}


@dataclass(frozen=True)
class Listing:
    """The source of ``kernel(*inputs, *outputs, scalars, columns, totals, scratch, rows)``."""

    source: str
    inputs: list[Node]
    scalars: list[Node]  # constants and parameters
    columns: list[Node]  # the same, with a number for each column
    scratch: int  # floats of working memory


def print_kernel(sums: Sequence[Node], maxima: Sequence[Node], stores: Sequence[Node]) -> Listing:
    return _Printer(sums, maxima, stores).listing()


class _Printer:
    def __init__(self, sums: Sequence[Node], maxima: Sequence[Node], stores: Sequence[Node]):
        self.totals = [("add_up", "0.0", node) for node in sums]
        self.totals += [("keep_largest", "-HUGE", node) for node in maxima]
        self.stores = stores
        self.nodes = walk([*sums, *maxima, *stores])
        self.width = max(node.width for node in self.nodes)
        self.names = {node: f"v{index}" for index, node in enumerate(self.nodes)}
        self.level: dict[Node, int] = {}
        for node in self.nodes:
            deepest = max((self.level[arg] for arg in node.args), default=0)
            self.level[node] = deepest + (node.op in ROW_REDUCTIONS)
        leaves = [node for node in self.nodes if not node.args]
        self.inputs = [node for node in leaves if node.op == "input"]
        self.columns = [node for node in leaves if node.width and node.op != "input"]
        self.scalars = [n for n in leaves if not (n.width or n.varies or n.value in _LITERALS)]
        self.saved: dict[Node, str] = {}  # where in the scratch memory a node is kept
        self.lines: list[str] = []

    def listing(self) -> Listing:
        arrays = [f"x{j}" for j in range(len(self.inputs))]
        arrays += [f"out{j}" for j in range(len(self.stores))]
        tile = TILE if self.width else BLOCK
        self.say(0, f"def kernel({', '.join(arrays)}, scalars, columns, totals, scratch, rows):")
        self.say(1, "width = totals.shape[1]")
        self.say(1, *(f"{self.names[n]} = scalars[{j}]" for j, n in enumerate(self.scalars)))
        self.say(1, f"for start in range(0, rows, {tile}):")
        self.say(2, f"size = min({tile}, rows - start)", f"block = start // {BLOCK}")
        for j, node in enumerate(self.inputs):
            if node.width:
                self.across(f"{self.save(node)} = x{j}[uintp(start + i), k]")
        for level in range(max(self.level.values()) + 1):
            self.row_loop(level)
            self.column_loop(level)
        for j, node in enumerate(self.stores):
            if node.width:
                self.across(f"out{j}[uintp(start + i), k] = {self.saved[node]}")
        scratch = sum(node.width or 1 for node in self.saved) * TILE
        return Listing("\n".join(self.lines), self.inputs, self.scalars, self.columns, scratch)

    def say(self, depth: int, *lines: str) -> None:
        self.lines += ["    " * depth + line for line in lines]

    def across(self, line: str) -> None:
        self.say(2, "for k in range(width):", "    for i in range(size):", f"        {line}")

    def save(self, node: Node) -> str:
        if node not in self.saved:
            wide = sum(bool(other.width) for other in self.saved)
            place = f"{wide} * width + {len(self.saved) - wide}{' + k' if node.width else ''}"
            self.saved[node] = f"scratch[uintp(({place}) * {TILE} + i)]"
        return self.saved[node]

    def row_loop(self, level: int) -> None:
        """Work on one number a row, and keep what the loops over columns will need."""
        needed = [
            arg
            for node in self.nodes
            for arg in node.args
            if arg.args and (node.width or self.level[node] > level)
        ]
        keep = [n for n in dict.fromkeys(needed) if self.due(n, level, wide=False)]
        body = [f"out{j}[uintp(start + i)] = {self.names[n]}" for j, n in self.due_stores(level)]
        roots = [node for _, node in self.due_stores(level)]
        self.loop(2, level, roots, [node for node in keep if node not in self.saved], body)

    def column_loop(self, level: int) -> None:
        """Work on each column in turn, and fold it into the sums across rows."""
        folds = [n for n in self.nodes if n.op in ROW_REDUCTIONS and self.level[n] == level + 1]
        keep = [node for node in self.stores if self.due(node, level, wide=True)]
        if not (folds or keep or any(self.due(n, level, wide=True) for _, _, n in self.totals)):
            return
        roots = [node.args[0] for node in folds]
        keep += [
            node
            for node in walk(roots, stop=self.saved.__contains__)
            if node.width and node.op in _COSTLY
        ]
        body = []
        for node in folds:
            place, term = self.save(node), self.names[node.args[0]]
            is_sum = node.op == "row_sum"
            self.say(2, "for i in range(size):", f"    {place} = {'0.0' if is_sum else '-inf'}")
            body.append(f"{place} += {term}" if is_sum else f"{place} = maximum({place}, {term})")
        self.say(2, "for k in range(width):")
        self.say(3, *(f"{self.names[n]} = columns[{j}, k]" for j, n in enumerate(self.columns)))
        self.loop(3, level, roots, list(dict.fromkeys(keep)), body)

    def due(self, node: Node, level: int, *, wide: bool) -> bool:
        return self.level[node] == level and bool(node.width) == wide

    def due_stores(self, level: int) -> list[tuple[int, Node]]:
        return [(j, n) for j, n in enumerate(self.stores) if self.due(n, level, wide=False)]

    def loop(
        self, depth: int, level: int, roots: list[Node], keep: list[Node], body: list[str]
    ) -> None:
        """One loop along a tile: compute the roots, run the body, and update the totals due."""
        wide = depth == 3
        totals = [(j, *t) for j, t in enumerate(self.totals) if self.due(t[2], level, wide=wide)]
        roots = [*roots, *keep, *(node for *_, node in totals)]
        if not roots:
            return
        self.say(depth, *(f"t{j} = {empty}" for j, _, empty, _ in totals), "for i in range(size):")
        for node in walk(roots, stop=self.saved.__contains__):
            if node not in self.scalars and node not in self.columns:
                self.say(depth + 1, f"{self.names[node]} = {self.expression(node)}")
        self.say(depth + 1, *(f"{self.save(node)} = {self.names[node]}" for node in keep), *body)
        for j, combine, _, node in totals:
            self.say(depth + 1, f"t{j} = {combine}(t{j}, float64({self.names[node]}))")
        for j, combine, _, _ in totals:
            place = f"totals[{j}, {'k' if wide else 0}, block]"
            self.say(depth, f"{place} = {combine}({place}, t{j})")

    def expression(self, node: Node) -> str:
        if node in self.saved:
            return self.saved[node] + (" != 0.0" if node.is_mask else "")
        if node.op == "const":
            return repr(node.value)
        if node.op == "input":
            return f"float64(x{self.inputs.index(node)}[uintp(start + i)])"
        args = [self.names[arg] for arg in node.args]
        if node.op in OPERATORS:
            return OPERATORS[node.op].format(*args)
        if node.op == "not":
            return f"not {args[0]}"
        return f"{_CALLS.get(node.op, node.op)}({', '.join(args)})"
