"""Values known from elsewhere: scikit-learn, SciPy, mpmath and the textbook."""

import math

import numpy as np
import pytest
from mpmath import mp
from scipy import special, stats
from sklearn import metrics as sk

import lossmith as ls
import references
from support import Subject, as_arrays, close

pytestmark = pytest.mark.usefixtures("back_end")

REGRESSION = {
    "mae": sk.mean_absolute_error,
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "msle": sk.mean_squared_log_error,
    "r2": sk.r2_score,
}


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(params=["plain", "weighted"])
def w(request, rng):
    return rng.uniform(0, 2, 200) if request.param == "weighted" else None


@pytest.mark.parametrize("name", REGRESSION)
@pytest.mark.parametrize("multioutput", ["uniform_average", "raw_values", [0.5, 2, 1]], ids=str)
def test_regression_matches_scikit_learn(name, multioutput, w, rng):
    y = rng.gamma(3, [1, 10, 100], (200, 3))
    p = y * rng.lognormal(0, 0.2, y.shape)
    options = {"sample_weight": w, "multioutput": multioutput}
    assert ls.get(name)(y, p, **options) == close(REGRESSION[name](y, p, **options))


def test_variance_weighted_r2_matches_scikit_learn(w, rng):
    y = rng.normal(0, [1, 10, 100], (200, 3))
    p = y + rng.normal(0, 2, y.shape)
    options = {"sample_weight": w, "multioutput": "variance_weighted"}
    assert ls.r2(y, p, **options) == close(sk.r2_score(y, p, **options))


def test_max_error_matches_scikit_learn(rng):
    y, p = rng.normal(size=(2, 200))
    assert ls.max_error(y, p) == sk.max_error(y, p)


def test_hinge_matches_scikit_learn(w, rng):
    y, score = rng.choice([-1, 1], 200), rng.normal(size=200)
    assert ls.hinge(y, score, sample_weight=w) == close(sk.hinge_loss(y, score, sample_weight=w))


def test_binary_log_loss_matches_scikit_learn(w, rng):
    y, logits = rng.integers(0, 2, 200), rng.normal(0, 2, 200)
    p = special.expit(logits)
    expected = close(sk.log_loss(y, p, sample_weight=w))
    assert ls.log_loss(y, p, sample_weight=w) == expected
    assert ls.log_loss(y, logits, sample_weight=w, raw=True) == expected
    assert ls.log_loss(y, np.column_stack([1 - p, p]), sample_weight=w) == expected


@pytest.mark.parametrize("one_hot", [False, True], ids=["labels", "one-hot"])
def test_multiclass_log_loss_matches_scikit_learn(one_hot, w, rng):
    labels, logits = rng.integers(0, 4, 200), rng.normal(0, 2, (200, 4))
    p = special.softmax(logits, axis=1)
    y = np.eye(4)[labels] if one_hot else labels
    expected = close(sk.log_loss(labels, p, sample_weight=w))
    assert ls.log_loss(y, p, sample_weight=w) == expected
    assert ls.log_loss(y, logits, sample_weight=w, raw=True) == expected


def test_soft_targets(w, rng):
    y, logits = rng.dirichlet(np.ones(4), 200), rng.normal(0, 2, (200, 4))
    p = special.softmax(logits, axis=1)
    expected = close(references.value("cross_entropy", y, p, w))
    assert ls.log_loss(y, p, sample_weight=w) == expected
    assert ls.log_loss(y, logits, sample_weight=w, raw=True) == expected

    y, p = y[:, 0], p[:, 0]
    expected = close(references.value("log_loss", y, p, w))
    assert ls.log_loss(y, p, sample_weight=w) == expected
    assert ls.log_loss(y, special.logit(p), sample_weight=w, raw=True) == expected


@pytest.mark.parametrize("logit", [-1e3, -700.0, -40.0, -1e-9, 0.0, 1e-9, 40.0, 700.0, 1e3])
def test_log_loss_of_logits_is_exact_in_the_tails(logit):
    expected = close(float(mp.log1p(mp.exp(-logit))))
    assert ls.log_loss(*as_arrays([1], [logit]), raw=True) == expected
    assert ls.log_loss(*as_arrays([0], [-logit]), raw=True) == expected
    assert ls.log_loss(*as_arrays([1], [[0, logit]]), raw=True) == expected


@pytest.mark.parametrize("p", [1e-300, 1e-20, 1e-9])
def test_log_loss_of_a_nearly_certain_right_answer(p):
    assert ls.log_loss(*as_arrays([0], [p])) == close(float(-mp.log1p(-p)))


@pytest.mark.parametrize("base", [None, 2, 10])
def test_distributions_match_scipy(base, rng):
    p, q = rng.integers(1, 50, (2, 20, 9)).astype(float)
    p[:, 0] = 0
    p, q = p / p.sum(axis=1, keepdims=True), q / q.sum(axis=1, keepdims=True)
    options = {"base": base} if base else {}
    entropy, kl = stats.entropy(p, base=base, axis=1), stats.entropy(p, q, base=base, axis=1)
    assert ls.entropy(p, reduction="none", **options) == close(entropy)
    assert ls.kl_divergence(p, q, reduction="none", **options) == close(kl)
    assert ls.cross_entropy(p, q, reduction="none", **options) == close(entropy + kl)
    assert ls.entropy(p[0], **options) == close(entropy[0])
    assert ls.kl_divergence(p[0], q[0], **options) == close(kl[0])
    assert ls.cross_entropy(p[0], q[0], **options) == close(entropy[0] + kl[0])


@pytest.mark.parametrize("gap", [2.0**-10, 2.0**-20, 2.0**-30])
@pytest.mark.parametrize("name", ["kl_divergence", "js_divergence"])
def test_divergence_of_close_distributions_does_not_cancel(name, gap):
    p, q = [0.25, 0.25, 0.5], [0.25 + 2 * gap, 0.25 + gap, 0.5 - 3 * gap]
    expected = close(references.value(name, [p], [q]), rel=1e-9)
    assert ls.get(name)(*as_arrays([p], [q])) == expected


def test_coins():
    assert ls.entropy([0.5, 0.5], base=2) == close(1, rel=1e-15)
    certain = ls.entropy([1, 0], base=2)
    assert certain == 0
    assert math.copysign(1, certain) == 1


@pytest.mark.parametrize(
    ("y", "p", "expected"), [(20, 30, 0.164), (2000, 3000, 0.164), (20, 15, 0.083), (20, 25, 0.050)]
)
def test_msle_without_an_offset_measures_ratios(y, p, expected):
    assert round(ls.msle([y], [p], offset=0), 3) == expected


def test_msle_of_tiny_values_is_not_lost_in_the_offset():
    y, p = [1e-12, 3e-15], [2e-12, 1e-15]
    assert ls.msle(*as_arrays(y, p)) == close(references.value("msle", y, p))


@pytest.mark.parametrize("name", ["log_cosh", "pseudo_huber"])
@pytest.mark.parametrize("error", [1e-12, 1e-5, 40, -1000, 1e150])
def test_smooth_losses_keep_their_digits_at_both_ends(name, error):
    y, p, w = as_arrays([0.0], [float(error)], [1.0])
    assert ls.get(name)(y, p, sample_weight=w) == close(references.value(name, y, p))


@pytest.mark.parametrize("name", ["poisson_deviance", "gamma_deviance", "tweedie_deviance"])
def test_deviance_of_a_close_prediction_does_not_cancel(name):
    y, p, w = as_arrays([1e6], [1e6 + 1], [1.0])
    assert ls.get(name)(y, p, sample_weight=w) == close(references.value(name, y, p), rel=1e-8)


@pytest.mark.parametrize("power", [1 + 1e-9, 2 - 1e-9, 2 + 1e-9])
def test_tweedie_deviance_near_poisson_and_gamma(power):
    y, p = [3, 0.5, 8], [2.5, 0.25, 11]
    expected = references.value("tweedie_deviance", y, p, power=power)
    assert ls.tweedie_deviance(y, p, power=power) == close(expected, rel=1e-10)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (1e14, 1), (0, 1e-100), (0, 1e100)])
@pytest.mark.parametrize("subject", [Subject("r2", {}), Subject("explained_variance", {})], ids=str)
def test_shares_of_variance_keep_their_digits_in_any_units(subject, shift, scale):
    y, p, w = subject.sample()
    y, p = shift + scale * y, shift + scale * p
    assert subject(y, p) == close(subject.reference(y, p))
    assert subject(y, p, sample_weight=w) == close(subject.reference(y, p, w))


def test_explained_variance_ignores_a_large_constant_error():
    y, p, _ = Subject("r2", {}).sample()
    p = y + p / 10 + 2.0**20
    expected = references.value("explained_variance", y, p)
    assert ls.explained_variance(y, p) == close(expected, rel=1e-10)


def test_r2_keeps_its_digits_when_an_outlier_of_little_weight_comes_first():
    y, p, w = Subject("r2", {}).sample()
    y[0] = p[0] = 1e9
    for w[0] in (0, 1e-20):
        assert ls.r2(y, p, sample_weight=w) == close(references.value("r2", y, p, w))
