"""Train a small JAX network on a custom loss."""

import jax
import jax.numpy as jnp
import numpy as np
from demand import compare

import lossmith as ls


def network(params, X):
    (inner, inner_bias), (outer, outer_bias) = params
    return jnp.tanh(X @ inner + inner_bias) @ outer + outer_bias


def forecast(objective, X, y, X_new):
    rng = np.random.default_rng(0)
    params = (rng.normal(size=(2, 16)), rng.normal(size=16)), (np.zeros(16), np.zeros(()))
    loss = ls.to_jax(objective)

    @jax.jit
    def step(params):
        slopes = jax.grad(lambda params: loss(y, network(params, X)))(params)
        return jax.tree.map(lambda value, slope: value - 0.02 * slope, params, slopes)

    for _ in range(1500):
        params = step(params)
    return network(params, X_new)


if __name__ == "__main__":
    compare("JAX", forecast)
