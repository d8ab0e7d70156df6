"""An objective as a PyTorch loss."""

from typing import Any

from lossmith.adapters.networks.training import prepared
from lossmith.frameworks import require
from lossmith.measures.metric import Metric, Reduction


def to_torch(objective: str | Metric, *, reduction: Reduction = "mean", **params: Any) -> Any:
    """A module to call with ``(input, target)`` or ``(input, target, weight)``, and any columns.

    The input is the raw scores. Further keywords are the formula's parameters, which may be tensors
    that need a gradient, and ``class_axis``, ``multilabel``, ``ignore_index`` (-100 for classes),
    ``class_weight`` and ``pos_weight``. Half precision is computed in float32.

    A bad value raises `InputError` on the CPU. On other devices and in compiled code it makes the
    loss NaN.
    """
    require("torch")
    from lossmith.adapters.networks.torch_module import Loss

    return Loss(*prepared(objective, reduction, params, _needs_gradient))


def _needs_gradient(x: Any) -> bool:
    return bool(getattr(x, "requires_grad", False))
