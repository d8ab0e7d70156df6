"""Print a lowered graph as the source of one Numba kernel.

Each variable is a vector that holds the same quantity for several rows. A sum across a row is a
loop over its columns. Threads run the same kernel, and each claims runs of blocks until none is
left.

Constants are passed at run time, so formulas that differ only in their numbers share a kernel, and
no text of the user's reaches the source.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from lossmith.engine.graph import ROW_REDUCTIONS, Node, walk
from lossmith.engine.lanes import REGISTER
from lossmith.engine.lowering import lower

BLOCK = 8192  # rows behind each partial total

_LITERALS = (0.0, 1.0, -1.0, 2.0, 0.5)
_WORTH_KEEPING = frozenset({"input", "exp", "expm1", "log", "log1p", "pow", "sqrt", "div"})


@dataclass(frozen=True)
class Listing:
    """``kernel(*inputs, *outputs, scalars, columns, totals, edges, counter, scratch, rows)``."""

    source: str
    inputs: list[Node]
    scalars: list[Node]  # constants and parameters
    columns: list[Node]  # the same, with a number for each column
    scratch: int  # vectors of working memory for each column


def print_kernel(sums: Sequence[Node], maxima: Sequence[Node], stores: Sequence[Node]) -> Listing:
    return _Printer(sums, maxima, stores).listing()


def print_grouped_kernel(sums: Sequence[Node], maxima: Sequence[Node]) -> Listing:
    """This kernel has ``groups, tables`` in place of the outputs.

    Each task fills a table of its own, whose row for a group has the sums and then the maxima,
    padded to whole registers.
    """
    return _GroupedPrinter(sums, maxima, ()).listing()


class _Printer:
    def __init__(self, sums: Sequence[Node], maxima: Sequence[Node], stores: Sequence[Node]):
        self.sums, self.totals = len(sums), lower([*sums, *maxima], "kernels")
        self.stores = stores = lower(stores, "kernels")
        self.nodes = walk([*self.totals, *stores])
        self.names = {node: f"v{index}" for index, node in enumerate(self.nodes)}
        self.level: dict[Node, int] = {}  # how many loops over the columns must come before
        for node in self.nodes:
            deepest = max((self.level[arg] for arg in node.args), default=0)
            self.level[node] = deepest + (node.op in ROW_REDUCTIONS)
        leaves = [node for node in self.nodes if not node.args]
        self.inputs = [node for node in leaves if node.op == "input"]
        self.columns = [node for node in leaves if node.width and node.op != "input"]
        self.scalars = [n for n in leaves if not (n.width or n.varies or n.value in _LITERALS)]
        self.known: set[Node] = set()  # nodes whose variable is set at this point of the source
        self.kept: dict[Node, str] = {}  # where a node's columns wait in the scratch memory
        self.slots = 0
        self.lines: list[str] = []
        self.depth = 0

    def listing(self) -> Listing:
        arrays = [*(f"x{j}" for j in range(len(self.inputs))), *self.outputs()]
        places = {j: self.new_place() for j, node in enumerate(self.totals) if node.width}
        arguments = ", ".join([*arrays, "scalars, columns, totals, edges, counter, scratch, rows"])
        with self.block(f"def kernel({arguments}):"):
            self.say("width = totals.shape[1]")
            self.compute(
                [node for node in self.nodes if not (node.args or node.width or node.varies)]
            )
            self.say("task = claim(counter)")
            with self.block("while task + 1 < edges.shape[0]:"):
                with self.block("for block in range(edges[task], edges[task + 1]):"):
                    self.one_block(places)
                self.say("task = claim(counter)")
        return Listing("\n".join(self.lines), self.inputs, self.scalars, self.columns, self.slots)

    def outputs(self) -> list[str]:
        return [f"out{j}" for j in range(len(self.stores))]

    def streams(self) -> list[str]:
        """The arrays that are read with one number a row."""
        return [f"x{j}" for j, node in enumerate(self.inputs) if not node.width]

    def one_block(self, places: dict[int, str]) -> None:
        self.start_totals(places)
        self.say(f"start = block * {BLOCK}")
        with self.block(f"for row in range(start, min(start + {BLOCK}, rows), LANES):"):
            self.say(*(f"prefetch({array}, row)" for array in self.streams()))
            for level in range(max(self.level.values()) + 1):
                self.column_loop(level, places)
            self.sinks(lambda node: not node.width, places)
        self.finish_totals(places)

    def say(self, *lines: str) -> None:
        self.lines += ["    " * self.depth + line for line in lines]

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        self.say(heading)
        outside, self.depth = set(self.known), self.depth + 1
        yield
        self.known, self.depth = outside, self.depth - 1

    def new_place(self) -> str:
        self.slots += 1
        return f"scratch, ({self.slots - 1} * width + k) * LANES, 0"

    def start_totals(self, places: dict[int, str]) -> None:
        for j, node in enumerate(self.totals):
            empty = "0.0" if j < self.sums else "-inf"
            if node.width:
                with self.block("for k in range(width):"):
                    self.say(f"store({places[j]}, splat({empty}))")
            else:
                self.say(f"t{j} = 0" if node.is_mask else f"t{j} = new_total({empty})")

    def finish_totals(self, places: dict[int, str]) -> None:
        for j, node in enumerate(self.totals):
            across = "sum_of" if j < self.sums else "largest_of"
            if node.width:
                with self.block("for k in range(width):"):
                    self.say(f"totals[{j}, k, block] = {across}(load({places[j]}))")
            else:
                self.say(f"totals[{j}, 0, block] = {'' if node.is_mask else across}(t{j})")

    def column_loop(self, level: int, places: dict[int, str]) -> None:
        """One pass over the columns, for all that the passes before it have made possible."""

        def is_due(node: Node) -> bool:
            return bool(node.width) and self.level[node] == level

        folds = [n for n in self.nodes if n.op in ROW_REDUCTIONS and is_due(n.args[0])]
        terms = [node.args[0] for node in folds]
        roots = [*terms, *filter(is_due, [*self.totals, *self.stores])]
        if not roots:
            return
        needed = walk(roots, stop=lambda node: not node.width or node in self.kept)
        self.compute([node for node in needed if not node.width])
        for node in folds:
            self.say(f"{self.names[node]} = splat({'0.0' if node.op == 'row_sum' else '-inf'})")
        with self.block("for k in range(width):"):
            for node, term in zip(folds, self.compute(terms), strict=True):
                name, op = self.names[node], "add" if node.op == "row_sum" else "max"
                self.say(f"{name} = op_{op}({name}, {term})")
            self.sinks(is_due, places)
            later = set(walk(n for n in self.nodes if n.width and self.level[n] > level))
            for node in needed:
                if node.width and node.op in _WORTH_KEEPING and node in later - set(self.kept):
                    (name,) = self.compute([node])
                    self.kept[node] = self.new_place()
                    self.say(f"store({self.kept[node]}, {name})")
        self.known.update(folds)

    def sinks(self, is_due: Callable[[Node], bool], places: dict[int, str]) -> None:
        """Update totals and write outputs."""
        # Counts go first, so that their inputs need no register during the long computations.
        for j, node in sorted(enumerate(self.totals), key=lambda total: not total[1].is_mask):
            if not is_due(node):
                continue
            if node.width:
                op, (x,) = "add" if j < self.sums else "max", self.compute([node])
                self.say(f"store({places[j]}, op_{op}(load({places[j]}), {x}))")
            elif node.is_mask:
                self.say(f"t{j} += count({self.compute([node])[0]})")
            elif j < self.sums and node.op == "mul":
                self.say(f"t{j} = add_up_product(t{j}, {', '.join(self.compute(node.args))})")
            else:
                combine = "add_up" if j < self.sums else "keep_largest"
                self.say(f"t{j} = {combine}(t{j}, {self.compute([node])[0]})")
        for j, node in enumerate(self.stores):
            if is_due(node):
                self.say(
                    f"store(out{j}, row, {'k' if node.width else 0}, {self.compute([node])[0]})"
                )

    def compute(self, roots: Sequence[Node]) -> list[str]:
        """Set the variables of these nodes, and give their names."""
        for node in walk(roots, stop=lambda node: node in self.known or node in self.kept):
            if node not in self.known:
                self.say(f"{self.names[node]} = {self.expression(node)}")
                self.known.add(node)
        return [self.names[node] for node in roots]

    def expression(self, node: Node) -> str:
        if node in self.kept:
            return f"load({self.kept[node]})"
        if node.args:
            return f"op_{node.op}({', '.join(self.names[arg] for arg in node.args)})"
        if node.op == "input":
            return f"load(x{self.inputs.index(node)}, row, {'k' if node.width else 0})"
        if node in self.columns:
            return f"splat(columns[{self.columns.index(node)}, k])"
        if node in self.scalars:
            return f"splat(scalars[{self.scalars.index(node)}])"
        return f"splat{'_mask' * node.is_mask}({node.value!r})"


class _GroupedPrinter(_Printer):
    def outputs(self) -> list[str]:
        return ["groups", "tables"]

    def streams(self) -> list[str]:
        return [*super().streams(), "groups"]

    def start_totals(self, places: dict[int, str]) -> None:
        self.say("table = tables[task]")

    def finish_totals(self, places: dict[int, str]) -> None:
        pass

    def sinks(self, is_due: Callable[[Node], bool], places: dict[int, str]) -> None:
        if not is_due(self.totals[0]):
            return
        for start in range(0, len(self.totals), REGISTER):
            some = self.totals[start : start + REGISTER]
            names = [
                f"op_where({name}, splat(1.0), splat(0.0)), " if node.is_mask else f"{name}, "
                for node, name in zip(some, self.compute(some), strict=True)
            ]
            size = 1 << (len(some) - 1).bit_length()
            names += names[:1] * (size - len(some))
            split = max(0, self.sums - start)
            sums, maxima = "".join(names[:split]), "".join(names[split:])
            self.say(f"fold_into_groups(table, groups, row, {start}, ({sums}), ({maxima}))")
