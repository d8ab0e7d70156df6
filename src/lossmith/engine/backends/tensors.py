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
        # Each constant is made once, by its identity: a vocabulary's places are slow even to hash.
        self._constants: dict[tuple[int, Any], Any] = {}

    def __call__(
        self, values: Mapping[str, Any], inputs: Sequence[str], step: int, out: Sequence[Any]
    ) -> list[list[Any]]:
        """The totals of each slice of `step` rows."""
        device = next(x.device for x in values.values() if isinstance(x, torch.Tensor))

        def moved(x: Any) -> Any:
            x = x if isinstance(x, torch.Tensor) else torch.from_numpy(np.array(x, float))
            return x.to(device).double()

        def number(value: Any) -> Any:
            if (key := (id(value), device)) not in self._constants:
                self._constants[key] = numbers_like(first)(value)
            return self._constants[key]

        fixed = {name: moved(values[name]) for name in self.parameters}
        parts = []
        for start in range(0, len(values[inputs[0]]), step):
            span = slice(start, start + step)
            some = {name: moved(values[name][span]).transpose(0, -1) for name in inputs}
            first = some[inputs[0]]
            results = self.function({**fixed, **some, "number": number})
            for target, result in zip(out, results[len(self.totals) :], strict=True):
                target[span].T[...] = result.cpu().numpy()
            totals = []
            for j, (node, x) in enumerate(zip(self.totals, results, strict=False)):
                x = x.expand(node.width or 1, first.shape[-1])
                totals.append(x.sum(-1, dtype=torch.float64) if j < self.sums else x.amax(-1))
            parts.append(totals)
        return self._fetched(parts) if self.totals else parts

    def _fetched(self, parts: list[list[Any]]) -> list[list[Any]]:
        """In one copy, since each waits for the device to finish its work."""
        flat = torch.cat([x for totals in parts for x in totals]).cpu().numpy()
        ends = np.cumsum([node.width or 1 for node in self.totals])
        return [
            [
                x[:, None] if node.width else x[0]
                for node, x in zip(self.totals, np.split(part, ends[:-1]), strict=True)
            ]
            for part in flat.reshape(len(parts), -1)
        ]
