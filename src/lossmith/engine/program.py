"""One pass over the rows: add some expressions up, find the largest of others, and store others."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.algebra import simplify
from lossmith.engine.backends.job import ROWS, Job, total
from lossmith.engine.backends.kernels import Kernel
from lossmith.engine.backends.memory import widened
from lossmith.engine.backends.slices import ArrayBackEnd
from lossmith.engine.graph import Node, constant, parameter, substitute, walk
from lossmith.engine.lowering import lower

if TYPE_CHECKING:
    from lossmith.engine.backends.tensors import TensorBackEnd

_DEVICE_CELLS = 1 << 22  # enough to keep a GPU busy

Array = NDArray[Any]
Finish = Callable[[list[Node], Node], Sequence[Node]]


class Program:
    """Runs graphs on arrays of any real dtype and stride.

    Calling it returns the sums and then the maxima: a number each, or a ``(width, 1)`` array for a
    node with columns. Maxima are not meaningful if there is a NaN among their rows. No array in
    `out` may overlap an input. The caller silences NumPy's floating-point warnings.

    A kernel does the work at every size, in the given `precision`. The array back end does it, in
    float64, where no kernel can be made or the program is not to be `compiled`.
    """

    def __init__(
        self,
        sums: Sequence[Node] = (),
        maxima: Sequence[Node] = (),
        stores: Sequence[Node] = (),
        *,
        compiled: bool = True,
        precision: Literal["float64", "float32"] = "float64",
    ) -> None:
        outputs = lower(simplify([*sums, *maxima, *stores]))
        split = len(sums) + len(maxima)
        self._wanted = outputs[: len(sums)], outputs[len(sums) : split]
        # The sum of a constant, such as the weight of unweighted rows, needs no pass. Nor does
        # a total that is asked for twice need two.
        self.sums = [node for node in dict.fromkeys(self._wanted[0]) if node.op != "const"]
        self.maxima, self.stores = list(dict.fromkeys(self._wanted[1])), outputs[split:]
        leaves = [node for node in walk(outputs) if not node.args]
        self._inputs = [node for node in leaves if node.op == "input"]
        self._parameters = [node for node in leaves if node.op == "parameter"]
        self._names = [node.value for node in self._inputs]
        self.width = max([1, *(node.width for node in leaves)])
        self._is_compiled = compiled and bool(self._inputs)
        self._real = {"float64": "double", "float32": "float"}[precision]

    def __call__(
        self, values: Mapping[str, Any], rows: int, out: Sequence[Array] = ()
    ) -> list[Any]:
        if _is_on_a_device(values):
            step = -(-_DEVICE_CELLS // self.width)
            return self._combined(
                self._tensors(values, self._names or [*values][:1], step, out), rows
            )
        if self._is_compiled:
            arguments = self._arguments(values)
            totals = self._storing(arguments, out) if out else self._kernel(*arguments)
            if totals is not None and bytearray not in map(type, totals):
                return [*np.array(totals).flat]
            if totals is not None:
                return [np.float64(x) if type(x) is float else _column(x) for x in totals]
        return self._combined(self._arrays(values, rows, out), rows)

    def by_group(self, values: Mapping[str, Any], groups: Array, size: int) -> list[Array]:
        """Each total with a last axis, which has a place for each group.

        `groups` holds each row's group, counted from 0 and below `size`.
        """
        kernel, arrays, places = self._grouped
        totals = kernel.by_group(self._arguments(values), groups, size)
        totals = totals or arrays().by_group(values, groups, size)
        return [
            totals[at].copy() if at in places[:j] else totals[at] for j, at in enumerate(places)
        ]

    def bind(
        self,
        arguments: Sequence[Node],
        finish: Finish | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> Callable[..., list[Any] | None]:
        """A function that runs the kernel with the least overhead, and never falls back.

        It takes an array for each input among the `arguments`, a float for each parameter (or an
        array, if it has columns), and then an array for each store. Other parameters are `fixed`.
        It gives a list of floats: the totals, or the graphs that ``finish(totals, rows)`` makes of
        those without columns. It gives None if no kernel can be made, or unless all the arrays are
        plain ones of real numbers, with the right columns and the same number of rows, above 0.
        """
        results = self._totals(finish or (lambda totals, _: totals))
        numbers = {parameter(name): constant(x) for name, x in (fixed or {}).items()}
        sums, maxima, stores, results = (
            substitute(nodes, numbers) for nodes in (self.sums, self.maxima, self.stores, results)
        )
        return Kernel(Job(sums, maxima, stores, arguments, results, real=self._real)).__call__

    def _storing(self, arguments: list[Any], out: Sequence[Array]) -> list[Any] | None:
        """A store may have simplified to the same number in all of its columns."""
        pairs = zip(self.stores, out, strict=True)
        narrowed = [x[:, 0] if x.ndim == 2 and not node.width else x for node, x in pairs]
        totals = self._kernel(*arguments, *map(np.asarray, narrowed))
        for x, written in zip(out, narrowed, strict=True):
            if x is not written:
                x[:, 1:] = x[:, :1]
        return totals

    def _totals(self, finish: Finish) -> list[Node]:
        sums, maxima = (
            {node: total(j, node.width) for j, node in enumerate(nodes, first)}
            for nodes, first in ((self.sums, 0), (self.maxima, len(self.sums)))
        )
        totals = [sums.get(node) or float(node.value) * ROWS for node in self._wanted[0]]
        return simplify(finish([*totals, *(maxima[node] for node in self._wanted[1])], ROWS))

    def _arguments(self, values: Mapping[str, Any]) -> list[Any]:
        arguments = [np.asarray(values[name]) for name in self._names]
        for node in self._parameters:
            x = values[node.value]
            if node.width:
                x = np.broadcast_to(np.asarray(x, float).ravel(), node.width).copy()
            elif not isinstance(x, float):
                x = np.asarray(x, float).item()
            arguments.append(x)
        return arguments

    def _combined(self, parts: list[list[Any]], rows: int) -> list[Any]:
        """The totals that were asked for, given the distinct ones of each slice of the rows."""
        totals = parts[0]
        if len(parts) > 1:
            stacks = enumerate(map(np.array, zip(*parts, strict=True)))
            totals = [x.sum(0) if j < len(self.sums) else x.max(0) for j, x in stacks]
        sums = dict(zip(self.sums, totals, strict=False))
        maxima = dict(zip(self.maxima, totals[len(sums) :], strict=True))
        return [
            *(sums[x] if x in sums else np.float64(x.value) * rows for x in self._wanted[0]),
            *(maxima[x] for x in self._wanted[1]),
        ]

    @cached_property
    def _kernel(self) -> Callable[..., list[Any] | None]:
        return self.bind([*self._inputs, *self._parameters])

    @cached_property
    def _grouped(self) -> tuple[Kernel, Callable[[], ArrayBackEnd], list[int]]:
        sums, maxima = list(dict.fromkeys(self._wanted[0])), self.maxima
        places = [sums.index(node) for node in self._wanted[0]]
        places += [len(sums) + maxima.index(node) for node in self._wanted[1]]
        job = Job(sums, maxima, (), [*self._inputs, *self._parameters], is_grouped=True)
        return Kernel(job), cache(partial(ArrayBackEnd, sums, maxima, ())), places

    @cached_property
    def _arrays(self) -> ArrayBackEnd:
        return ArrayBackEnd(self.sums, self.maxima, self.stores)

    @cached_property
    def _tensors(self) -> TensorBackEnd:
        from lossmith.engine.backends.tensors import TensorBackEnd

        return TensorBackEnd(self.sums, self.maxima, self.stores)


@lru_cache(maxsize=1024)
def storing(*nodes: Node, compiled: bool = True) -> Program:
    """The program that writes each graph's value in each row. It is made only once."""
    return Program(stores=nodes, compiled=compiled)


def _column(data: bytearray) -> Array:
    return np.frombuffer(data)[:, None]


def _is_on_a_device(values: Mapping[str, Any]) -> bool:
    return "torch" in sys.modules and any(hasattr(x, "is_cuda") for x in values.values())


def to_host(x: Any) -> Array:
    """An array for NumPy to compute with. It is a copy of a tensor on a device, or of bfloat16."""
    found: Array = widened(np.asarray(x.cpu() if hasattr(x, "is_cuda") else x))
    return found
