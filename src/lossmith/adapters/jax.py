"""An objective as a JAX function."""

from collections.abc import Callable
from typing import Any

from lossmith.adapters.networks.training import prepared
from lossmith.frameworks import require
from lossmith.measures.metric import Metric, Reduction


def to_jax(
    objective: str | Metric, *, reduction: Reduction = "mean", **params: Any
) -> Callable[..., Any]:
    """A function of ``(y_true, raw)`` or ``(y_true, raw, sample_weight)``, and any columns.

    Further keywords are as for `to_torch`. For a gradient in a parameter, pass it with the call.
    Half precision is computed in float32.

    A bad value raises `InputError` on the CPU. On other devices and in compiled code it makes the
    loss NaN.
    """
    jax = require("jax")
    from lossmith.adapters.networks.jax_function import loss_function

    return loss_function(
        *prepared(objective, reduction, params, lambda x: isinstance(x, jax.core.Tracer))
    )
