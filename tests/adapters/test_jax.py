"""`to_jax`."""

from functools import partial

import numpy as np
import pytest

import lossmith as ls
from support import close
from traced_losses import Contract, shortage

jax = pytest.importorskip("jax")
jnp = jax.numpy

# Optimising the machine code takes longer than these few rows do.
jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def arrays(*values):
    return [None if x is None else np.array(x) for x in values]


class TestContract(Contract):
    """All under `jax.jit`."""

    def value(self, objective, y, raw, weight=None, **options):
        with jax.enable_x64():
            return np.array(jit(ls.to_jax(objective, **options))(*arrays(y, raw, weight)))

    def derivatives(self, objective, y, raw, weight=None):
        loss = ls.to_jax(objective)
        orders = loss, jax.grad(loss, 1), jax.hessian(loss, 1)
        with jax.enable_x64():
            found = jit(lambda *x: [f(*x) for f in orders])(*arrays(y, raw, weight))
        return arrays(*found)


def test_vmap_gives_each_rows_gradient():
    slopes = jax.vmap(jax.grad(ls.to_jax(shortage), argnums=(0, 1)))
    in_truth, in_raw = slopes(jnp.full(3, 10.0), jnp.array([8.0, 10.0, 12.0]))
    assert (in_truth.tolist(), in_raw.tolist()) == ([12, 0, -4], [-12, 0, 4])


def test_the_tails_hold_in_float32():
    loss = ls.to_jax("log_loss", reduction="sum")
    value, gradient = jax.value_and_grad(loss, 1)(jnp.ones(3), jnp.array([-1000.0, 0.0, 40.0]))
    assert float(value) == close(1000 + np.log(2), 1e-6)
    assert gradient.tolist() == close([-1, -0.5, -np.exp(-40)], 1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_accumulates_in_float32(dtype):
    loss = ls.to_jax("mse", reduction="sum")
    y, raw = jnp.zeros(4096, dtype), jnp.full(4096, 300, dtype)
    value, gradient = jax.jit(jax.value_and_grad(loss, 1))(y, raw)
    assert (value.dtype, float(value)) == (jnp.float32, close(4096 * 300**2, 1e-5))
    assert (gradient.dtype, set(gradient.tolist())) == (raw.dtype, {600})


def test_nothing_calls_back_to_the_host():
    traced = jax.make_jaxpr(jax.grad(ls.to_jax(shortage), 1))(jnp.ones(3), jnp.ones(3))
    assert "callback" not in str(traced)
