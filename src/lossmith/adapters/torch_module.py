"""The module that `to_torch` gives."""

import operator
from functools import cache
from types import ModuleType
from typing import Any

import torch

from lossmith.adapters import traced
from lossmith.engine.backends import tensors
from lossmith.engine.lowering import lower
from lossmith.measures.objective import Objective

_TORCH = traced.Framework(torch, lambda x: x.detach())
_functions = ModuleType("functions")


class Loss(torch.nn.Module):
    def __init__(self, objective: Objective, reduction: str) -> None:
        super().__init__()
        self.objective, self.reduction = objective, reduction
        # torch.compile reuses code for modules that it sees no difference between.
        self.key = f"{objective.definition.token} {objective!r}"

    def extra_repr(self) -> str:
        return f"{self.objective}, reduction={self.reduction!r}"

    def forward(self, input: Any, target: Any, weight: Any = None) -> Any:
        objective = self.objective
        dtype = torch.promote_types(torch.promote_types(input.dtype, target.dtype), torch.float32)
        y, raw, classes, by_index = traced.arrange(objective, target.to(dtype), input.to(dtype))
        values = traced.expansion_inputs(_TORCH, y, raw, classes, weight)
        values["number"] = tensors.numbers_like(raw)
        values["largest"] = values["number"](torch.finfo(dtype).max)
        place = self._prepare(self.key, operator.index(classes), by_index, y.requires_grad)
        function = getattr(_functions, place)
        losses = function(values)[0].reshape(raw.shape[:-1] if classes else raw.shape)
        return traced.reduced(
            _TORCH,
            losses,
            None if weight is None else weight.to(dtype),
            self.reduction,
            outputs=not classes and raw.ndim > 1,
            root=objective.definition.of_mean is not None,
        )

    @torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
    def _prepare(self, key: str, classes: int, by_index: bool, in_truth: bool) -> str:
        """torch.compile runs this in place of tracing it, and can only take a name from it."""
        return _place(self.objective, classes, by_index, in_truth)


@cache
def _place(objective: Objective, *form: Any) -> str:
    function = tensors.compile_for_tensors(lower([traced.expansion(objective, *form)]))
    setattr(_functions, f"f{id(function)}", function)
    return f"f{id(function)}"
