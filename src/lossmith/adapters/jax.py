"""An objective as a JAX function."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from lossmith.adapters import require, traced
from lossmith.engine.backends.arrays import ArrayFunction, compile_graph
from lossmith.measures.metric import Metric, Reduction
from lossmith.measures.objective import Objective


def to_jax(objective: str | Metric, *, reduction: Reduction = "mean") -> Callable[..., Any]:
    """A function of ``(y_true, raw)`` or ``(y_true, raw, sample_weight)``.

    Half precision is computed in float32. Compiled code cannot raise an error about a value, so an
    invalid row makes the loss NaN.
    """
    jax, jnp = require("jax", "jax"), require("jax.numpy", "jax")
    framework = traced.Framework(jnp, jax.lax.stop_gradient)
    found = traced.checked(objective, reduction)

    def loss(y_true: Any, raw: Any, sample_weight: Any = None) -> Any:
        dtype = jnp.result_type(jnp.asarray(raw), jnp.asarray(y_true), jnp.float32)
        weight = None if sample_weight is None else jnp.asarray(sample_weight, dtype)
        in_truth = jnp.issubdtype(jnp.asarray(y_true).dtype, jnp.floating)
        y, raw, classes, by_index = traced.arrange(
            found, *(jnp.asarray(x, dtype) for x in (y_true, raw))
        )
        values = traced.expansion_inputs(framework, y, raw, classes, weight)
        largest = float(jnp.finfo(dtype).max)
        values |= {"number": lambda x: jnp.array(x, float).astype(dtype), "largest": largest}
        with np.errstate(over="ignore"):  # a constant beyond float32 is as good as infinite
            (losses,) = _function(found, classes, by_index, in_truth and not by_index)(values)
        return traced.reduced(
            framework,
            losses.reshape(raw.shape[:-1] if classes else raw.shape),
            weight,
            reduction,
            outputs=not classes and raw.ndim > 1,
            root=found.definition.of_mean is not None,
        )

    loss.__name__ = found.name
    return loss


@lru_cache(maxsize=256)
def _function(objective: Objective, *form: Any) -> ArrayFunction:
    return compile_graph([traced.expansion(objective, *form)], require("jax.numpy", "jax"))
