"""The array back end on torch tensors, which stay on their device."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from lossmith.engine.backends.arrays import compile_graph
from lossmith.engine.graph import Node, walk


def numbers_like(x: Any) -> Callable[[Any], Any]:
    """Makes a graph's constants, with the type and the device of a tensor."""

    def number(value: Any) -> Any:
        if isinstance(value, tuple):
            return torch.tensor(value, dtype=x.dtype, device=x.device)
        dtype = torch.bool if isinstance(value, bool) else x.dtype
        is_huge = dtype != torch.bool and abs(value) > torch.finfo(dtype).max
        return torch.full(
            (), value * float("inf") if is_huge else value, dtype=dtype, device=x.device
        )

    return number


class TensorBackEnd:
    """Only the totals, and any stores, come back to the host."""

    def __init__(self, sums: Sequence[Node], maxima: Sequence[Node], stores: Sequence[Node]):
        self.sums, self.totals = len(sums), [*sums, *maxima]
        nodes = walk([*self.totals, *stores])
        self.parameters = [node.value for node in nodes if node.op == "parameter"]
        self.function = compile_graph([*self.totals, *stores], torch)

    def __call__(
        self, values: Mapping[str, Any], inputs: Sequence[str], step: int, out: Sequence[Any]
    ) -> list[list[Any]]:
        """The totals of each slice of `step` rows."""
        device = next(x.device for x in values.values() if isinstance(x, torch.Tensor))

        def moved(x: Any) -> Any:
            x = x if isinstance(x, torch.Tensor) else torch.from_numpy(np.array(x, float))
            return x.to(device, torch.float64)

        fixed = {name: moved(values[name]) for name in self.parameters}
        parts = []
        for start in range(0, len(values[inputs[0]]), step):
            span = slice(start, start + step)
            some = {name: moved(values[name][span]).transpose(0, -1) for name in inputs}
            first = some[inputs[0]]
            results = self.function({**fixed, **some, "number": numbers_like(first)})
            for target, result in zip(out, results[len(self.totals) :], strict=True):
                target[span].T[...] = result.cpu().numpy()
            totals = []
            for j, (node, x) in enumerate(zip(self.totals, results, strict=False)):
                x = x.to(torch.float64).expand(node.width or 1, first.shape[-1])
                total = (x.sum(-1, True) if j < self.sums else x.amax(-1, True)).cpu().numpy()
                totals.append(total if node.width else total[0, 0])
            parts.append(totals)
        return parts
