"""`to_jax`."""

from functools import partial

import numpy as np
import pytest
from scipy.special import log_softmax

import lossmith as ls
from support import close, subjects
from traced_losses import Contract, shortage

jax = pytest.importorskip("jax")
jnp = jax.numpy

# Optimising the machine code takes longer than these few rows do.
jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def arrays(*values):
    return [None if x is None else np.array(x) for x in values]


class TestContract(Contract):
    """All but `eager` under `jax.jit`."""

    def value(self, objective, y, raw, weight=None, columns=None, **options):
        loss = partial(ls.to_jax(objective, **options), **columns or {})
        with jax.enable_x64():
            return np.array(jit(loss)(*arrays(y, raw, weight)))

    lowered = value

    def eager(self, objective, y, raw, weight=None):
        return jax.grad(ls.to_jax(objective), 1)(*arrays(y, raw, weight))

    def derivatives(self, objective, y, raw, weight=None):
        loss = ls.to_jax(objective)

        def first(*x):
            value, gradient = jax.value_and_grad(loss, 1)(*x)
            return gradient, (value, gradient)

        with jax.enable_x64():
            hessian, lower = jit(jax.jacfwd(first, 1, has_aux=True))(*arrays(y, raw, weight))
        return arrays(*lower, hessian)

    # XLA is slow to compile, and gets the graphs that torch's tests check for every objective.
    @subjects(lambda metric: metric.name in ("rmse", "normal_nll", "kl_divergence", "dice_loss"))
    def test_an_objective_of_each_kind(self, subject):
        self.check(subject, *subject.raw_sample(5))


def test_vmap_gives_each_rows_gradient():
    slopes = jax.vmap(jax.grad(ls.to_jax(shortage), argnums=(0, 1)))
    in_truth, in_raw = slopes(jnp.full(3, 10.0), jnp.array([8.0, 10.0, 12.0]))
    assert (in_truth.tolist(), in_raw.tolist()) == ([12, 0, -4], [-12, 0, 4])


@pytest.mark.parametrize(("objective", "bad"), [("mae", np.inf), ("log_loss", 2.0)])
def test_a_bad_value_reaches_the_gradient(objective, bad):
    gradient = jit(jax.grad(ls.to_jax(objective), 1))(jnp.array([bad, 1.0]), jnp.zeros(2))
    assert np.isnan(gradient[0])


def test_the_tails_hold_in_float32():
    loss = ls.to_jax("log_loss", reduction="sum")
    value, gradient = jax.value_and_grad(loss, 1)(jnp.ones(3), jnp.array([-1000.0, 0.0, 40.0]))
    assert float(value) == close(1000 + np.log(2), 1e-6)
    assert gradient.tolist() == close([-1, -0.5, -np.exp(-40)], 1e-6)


def test_large_logits_keep_the_digits_of_their_differences():
    found = jit(ls.to_jax("log_loss"))(jnp.array([0]), jnp.array([[1e6 + 1, 1e6]]))
    assert float(found) == close(np.log1p(np.exp(-1)), 1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_accumulates_in_float32(dtype):
    loss = ls.to_jax("mse", reduction="sum")
    y, raw = jnp.zeros(4096, dtype), jnp.full(4096, 300, dtype)
    value, gradient = jax.jit(jax.value_and_grad(loss, 1))(y, raw)
    assert (value.dtype, float(value)) == (jnp.float32, close(4096 * 300**2, 1e-5))
    assert (gradient.dtype, set(gradient.tolist())) == (raw.dtype, {600})


def test_a_parameter_gets_its_gradient():
    y, raw = jnp.zeros(2), jnp.array([0.5, 5.0])
    assert jit(jax.grad(lambda delta: ls.to_jax("huber", delta=delta)(y, raw)))(1.0) == 2
    assert jit(jax.grad(lambda delta: ls.to_jax("huber")(y, raw, delta=delta)))(1.0) == 2


@pytest.mark.parametrize(
    ("objective", "y", "raw", "options"),
    [
        ("poisson_deviance", [0.0, 2.0], [0.0, 1.0], {}),
        ("focal", [1, -100], [[-np.inf, 1.0, 0.0], [0.0, 0.0, 0.0]], {"class_weight": [1, 2, 3]}),
    ],
    ids=["cells", "classes"],
)
def test_it_passes_the_strict_modes(objective, y, raw, options):
    loss = jax.value_and_grad(ls.to_jax(objective, **options), 1)
    with (
        jax.debug_nans(True),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
    ):
        value, gradient = loss(*arrays(y, raw))
    assert np.isfinite(value) and np.isfinite(gradient).all() and gradient.any()


def pair(ours, theirs, y, raw):
    """Each one's losses, and the gradient of a weighted sum of them."""

    def both(loss, z):
        values, pull_back = jax.vjp(loss, z)
        return values, *pull_back(jnp.cos(jnp.arange(values.size)).reshape(values.shape))

    with jax.enable_x64():
        return jit(lambda z: (both(partial(ours, y), z), both(lambda z: theirs(z, y), z)))(raw)


@pytest.mark.parametrize(
    ("objective", "options", "peer", "settings", "shape"),
    [
        ("mse", {}, "squared_error", {}, (2, 3, 1, 2, 2)),
        ("huber", {"delta": 0.5}, "huber_loss", {"delta": 0.5}, (4, 3)),
        ("log_cosh", {}, "log_cosh", {}, (0, 3)),
        ("binary_crossentropy", {}, "sigmoid_binary_cross_entropy", {}, (2, 3, 4)),
        (
            "focal",
            {"multilabel": True, "alpha": 0.25},
            "sigmoid_focal_loss",
            {"alpha": 0.25},
            (4, 3),
        ),
        ("log_loss", {}, "softmax_cross_entropy", {}, (2, 3, 4)),
        ("log_loss", {}, "softmax_cross_entropy_with_integer_labels", {}, (2, 3, 4)),
        ("log_loss", {}, "softmax_cross_entropy_with_integer_labels", {"axis": 1}, (2, 3, 4, 5)),
    ],
    ids=str,
)
def test_it_equals_optax(objective, options, peer, settings, shape):
    optax = pytest.importorskip("optax")
    rng = np.random.default_rng(0)
    raw, y = 3 * rng.normal(size=shape), rng.random(shape)
    if "integer" in peer:
        y = y.argmax(settings.get("axis", -1))
    elif "softmax" in peer:
        y /= y.sum(-1, keepdims=True)
    elif objective == "focal":
        y = y.round()
    ours = ls.to_jax(objective, reduction="none", **options)
    for found, expected in zip(
        *pair(ours, partial(getattr(optax.losses, peer), **settings), y, raw), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-14, strict=True)


def test_large_logits_in_bfloat16_are_scored_where_they_lie():
    z = jnp.asarray((np.arange(80_000).reshape(80, 1000) % 7).astype(jnp.bfloat16))
    y, exact = np.arange(80), np.asarray(z, float)
    rows = ls.log_loss.with_params(raw=True).batch(y, z, None).predictions[0].values
    assert rows.ctypes.data == z.unsafe_buffer_pointer()
    assert ls.log_loss(y, z, raw=True) == close(-log_softmax(exact, 1)[y, y].mean())


def test_nothing_calls_back_to_the_host():
    traced = jax.make_jaxpr(jax.grad(ls.to_jax(shortage), 1))(jnp.ones(3), jnp.ones(3))
    assert "callback" not in str(traced)
