"""The function that `to_jax` gives: JAX's own operations, and our pieces with their own rules."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lossmith.adapters.networks.arrangement import SCORES, TRUTH, WEIGHT
from lossmith.adapters.networks.lowered import Framework
from lossmith.adapters.networks.training import Training
from lossmith.engine.pieces import Piece


def loss_function(training: Training, held: Mapping[str, Any]) -> Callable[..., Any]:
    run = _compiled(training)

    def loss(y_true: Any, raw: Any, sample_weight: Any = None, **columns: Any) -> Any:
        given = {SCORES: raw, TRUTH: y_true, WEIGHT: sample_weight}
        given |= {**held, **training.columns(columns)}
        arrays = {name: jnp.asarray(x) for name, x in given.items() if x is not None}
        result, has_nan = run(arrays)
        if not isinstance(has_nan, jax.core.Tracer) and jax.default_backend() == "cpu" and has_nan:
            values = {name: _values(x) for name, x in arrays.items()}
            training.explain(values, {SCORES: "raw", TRUTH: "y_true"})
        return result

    loss.__name__ = training.objective.name
    return loss


def _values(x: Any) -> Any:
    """Those of an array that is being differentiated are known too."""
    x = jax.lax.stop_gradient(x) if isinstance(x, jax.core.Tracer) else x
    return np.asarray(x, float if jnp.issubdtype(x.dtype, jnp.floating) else None)


@lru_cache(maxsize=256)
def _compiled(training: Training) -> Any:
    """As one program, so that `jax.debug_nans` does not stop at a branch that is not taken."""

    def run(arrays: Mapping[str, Any]) -> tuple[Any, Any]:
        is_double = jnp.float64 in (arrays[SCORES].dtype, arrays[TRUTH].dtype)
        cast = {name: x.astype("float64" if is_double else "float32") for name, x in arrays.items()}
        result = training.lowered(_JAX, cast)
        return result, jnp.isnan(result).any()

    return jax.jit(run)


def _numbers_like(x: Any) -> Callable[[Any], Any]:
    def number(value: Any) -> Any:
        with np.errstate(over="ignore"):  # a constant beyond float32 is as good as infinite
            return jnp.asarray(np.array(value, bool if isinstance(value, bool) else x.dtype))

    return number


def _run(piece: Piece, *arrays: Any) -> Any:
    return piece(jnp, _numbers_like(arrays[0]), arrays)[0]


def _with_tangent(piece: Piece, arrays: Sequence[Any], tangents: Sequence[Any]) -> Any:
    result = _differentiable(piece, *arrays)
    terms = [
        tangent * _differentiable(slope, *arrays)
        for j, tangent in enumerate(tangents)
        if not isinstance(tangent, jax.custom_derivatives.SymbolicZero)
        and (slope := piece.slope(j))
    ]
    total = sum(terms[1:], terms[0]) if terms else jnp.zeros_like(result)
    return result, jnp.broadcast_to(total, result.shape)


_differentiable = jax.custom_jvp(jax.jit(_run, static_argnums=0), nondiff_argnums=(0,))
_differentiable.defjvp(_with_tangent, symbolic_zeros=True)

_JAX = Framework(
    jnp,
    _numbers_like,
    stop_gradient=jax.lax.stop_gradient,
    nearest=lambda x, count: x.astype("int32").clip(0, count - 1),
    real=lambda x, like: x.astype(like.dtype),
    differentiable=_differentiable,
    pick=partial(jnp.take_along_axis, mode="promise_in_bounds"),
)
