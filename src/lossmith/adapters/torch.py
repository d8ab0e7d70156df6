"""An objective as a PyTorch loss."""

from typing import Any

from lossmith.adapters import require, traced
from lossmith.measures.metric import Metric, Reduction


def to_torch(objective: str | Metric, *, reduction: Reduction = "mean") -> Any:
    """A module to call with ``(input, target)`` or ``(input, target, weight)``.

    The input is the raw scores. Half precision is computed in float32. Compiled code cannot raise
    an error about a value, so an invalid row makes the loss NaN.
    """
    require("torch", "torch")
    from lossmith.adapters.torch_module import Loss

    return Loss(traced.checked(objective, reduction), reduction)
