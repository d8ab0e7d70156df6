"""What a kernel is to do, before the types and strides of its arrays are known."""

import math
from collections.abc import Sequence
from enum import IntEnum

from lossmith.engine.graph import (
    ROW_REDUCTIONS,
    ZERO,
    Node,
    apply,
    constant,
    equal,
    parameter,
    per_column,
    transform,
    walk,
    where,
)
from lossmith.engine.lowering import in_column, lower

ROWS = parameter("the number of rows")


class Frame(IntEnum):
    """Byte offsets in the record of one call, which its threads share."""

    CLAIMED = 0  # blocks that some thread has taken
    ROWS = 8
    BLOCK = 16  # rows in each block
    BLOCKS = 24
    CONSTANTS = 32
    TOTALS = 40  # each block has its own
    GROUPS = 48  # how many
    ARGUMENTS = 56  # for each, a number, or else an address and two strides

    @classmethod
    def argument(cls, position: int) -> int:
        return cls.ARGUMENTS + 24 * position


def total(position: int, width: int = 0) -> Node:
    """Stands for one of a job's sums and maxima in its results."""
    return parameter(f"total {position}", width)


class Job:
    """Its kernels take the `arguments`, and then an array for each store.

    They return the `results`, which are graphs over `total` nodes, `ROWS` and parameters. If the
    job `is_grouped`, they take each row's group and then tables to fill, and return nothing.
    """

    def __init__(
        self,
        sums: Sequence[Node],
        maxima: Sequence[Node],
        stores: Sequence[Node],
        arguments: Sequence[Node],
        results: Sequence[Node] = (),
        *,
        real: str = "double",
        is_grouped: bool = False,
    ) -> None:
        outputs = lower([*sums, *maxima, *stores], "kernels")
        self.counters: set[Node] = set()  # those that count the columns from 0
        outputs = transform(outputs, self._cheaper)
        self.sums, split = len(sums), len(sums) + len(maxima)
        self.totals, self.stores = outputs[:split], outputs[split:]
        self.arguments, self.results = list(arguments), lower(results, "kernels")
        self.real, self.is_grouped = real, is_grouped
        self.nodes = walk(outputs)
        # The width of each argument that the kernel takes, but for the tables.
        self.widths = [node.width for node in [*arguments, *stores]] + [0] * is_grouped
        self.width = max([1, *(node.width for node in self.nodes)])

        self.level: dict[Node, int] = {}  # how many loops over the columns must come before
        for node in self.nodes:
            deepest = max((self.level[arg] for arg in node.args), default=0)
            self.level[node] = deepest + (node.op in ROW_REDUCTIONS)

        # Totals lie in this order: wide sums, sums, maxima, padding to whole vectors, wide maxima.
        self.narrow = [j for j, node in enumerate(self.totals) if not node.width]
        wide = [j for j, node in enumerate(self.totals) if node.width]
        self.offsets: dict[int, int] = {}
        self.length = 0
        self._place([j for j in wide if j < self.sums] + self.narrow)
        count = len(self.narrow)
        if is_grouped and count:
            self.length += -count % min(8, 1 << (count - 1).bit_length())
        self._place([j for j in wide if j >= self.sums])
        self.summed = sum(node.width or 1 for node in self.totals[: self.sums])

    def _place(self, totals: list[int]) -> None:
        for j in totals:
            self.offsets[j] = self.length
            self.length += self.totals[j].width or 1

    @property
    def is_regular(self) -> bool:
        """Kernels do not stretch one column to meet several."""
        return all(
            arg.width in (0, node.width) for node in self.nodes if node.width for arg in node.args
        )

    def _cheaper(self, node: Node) -> Node | None:
        """Work the columns' numbers out, test once for NaN, and read only a column that counts."""
        match node:
            case Node("per_column", _, numbers) if node not in self.counters:
                if numbers == tuple(range(node.width)):
                    self.counters.add(node)
                elif numbers == tuple(range(0, -node.width, -1)):
                    return -per_column(range(node.width))
            case Node("and", (Node("le", (low, x)), Node("le", (y, high)))) if x is y and (
                low,
                high,
            ) == (constant(-math.inf), constant(math.inf)):
                return equal(x, x)
            case Node("row_sum", (Node("where", (Node("is_column", (index, _)), x, rest)),)) if (
                rest is ZERO and not index.width
            ):
                if index.op == "const":
                    return (
                        in_column(x, index, self.counters)
                        if 0 <= index.value < node.args[0].width and not index.value % 1
                        else ZERO
                    )
                is_valid = (index >= 0) & (index < node.args[0].width)
                is_valid &= equal(apply("floor", index), index)
                return where(is_valid, in_column(x, where(is_valid, index, 0), self.counters), 0)
        return None
