"""The split of a score, against published values and against slow, plain solutions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from sklearn.isotonic import IsotonicRegression

import lossmith as ls
from support import SHARED, close, refuses

RNG = np.random.default_rng(11)
P = RNG.gamma(2, 0.4, 90).round(1) + 0.1
Y, W, GROUPS = RNG.poisson(P**2).astype(float), RNG.uniform(0.2, 3, 90), RNG.integers(0, 4, 90)
CHANCES = RNG.uniform(0.02, 0.98, 90).round(2)
LABELS = (RNG.random(90) < CHANCES**2).astype(int)


def parts(found):
    return [found.score, found.miscalibration, found.discrimination, found.uncertainty]


def least_rising_cost(loss, y, p, w):
    """Pool neighbours until their best constants rise."""

    def fit(rows):
        def cost(c):
            return loss(y[rows], np.full(rows.sum(), c), sample_weight=w[rows], reduction="sum")

        found = minimize_scalar(cost, bounds=(1e-300, y.max()), options={"xatol": 1e-11})
        return min((cost(c), c) for c in (*np.unique(y[rows]).clip(1e-300), found.x))

    blocks = []
    for level in np.unique(p):
        rows = p == level
        while blocks and blocks[-1][2] >= fit(rows)[1]:
            rows = rows | blocks.pop()[0]
        blocks.append((rows, *fit(rows)))
    return sum(cost for _, cost, _ in blocks) / w.sum()


@pytest.mark.skipif(not SHARED.exists(), reason="the reference data is absent")
def test_the_published_split_of_the_solar_flare_forecasts():
    flares = pd.read_csv(SHARED / "data/flares/flares.csv")
    found = ls.decompose(flares.flare, flares.NOAA, "brier")
    assert parts(found) == close([0.144097, 0.006113, 0.073322, 0.211306], abs=5e-7)


@pytest.mark.parametrize(
    "name",
    [
        "mse",
        "poisson_deviance",
        "tweedie_deviance",
        "mae",
        "pinball(alpha=0.8)",
        "expectile(alpha=0.2)",
    ],
)
def test_the_fit_is_the_best_rising_one_in_any_order_of_the_rows(name):
    loss, order = ls.get(name), RNG.permutation(len(Y))
    found = ls.decompose(Y, P, name, sample_weight=W)
    best = least_rising_cost(loss, Y, P, W)
    constant = least_rising_cost(loss, Y, 0 * P, W)
    score = loss(Y, P, sample_weight=W)
    assert parts(found) == close([score, score - best, constant - best, constant], rel=1e-9)
    again = ls.decompose(Y[order], P[order], name, sample_weight=W[order])
    assert parts(again) == close(parts(found))
    assert np.array(again.curve) == close(np.array(found.curve))


def test_the_curve_passes_through_the_isotonic_regression():
    curve = ls.decompose(Y, P, sample_weight=W).curve
    assert np.interp(P, *curve) == close(IsotonicRegression().fit(P, Y, W).predict(P))


@pytest.mark.parametrize(
    ("formula", "declared", "estimates"),
    [
        (lambda y, p: p * p - 2 * y * p, {}, "mean"),
        (lambda y, p: p - y * np.log(p), {"link": "log"}, "mean"),
        (lambda y, p: np.where(y > p, 3.0, 1.0) * np.abs(y - p), {}, "0.75 quantile"),
        (lambda y, p: np.abs(np.log1p(y) - np.log1p(p)), {"link": "log"}, "median"),
        (lambda y, p: np.where(y > p, 1.0, 4.0) * (y - p) ** 2, {}, "0.2 expectile"),
    ],
)
def test_what_a_loss_estimates_is_found_from_its_formula(formula, declared, estimates):
    found = ls.decompose(Y, P, ls.objective(formula, name="mae", **declared))
    assert found.estimates == estimates
    assert np.isfinite(parts(found)).all()


def test_a_formula_that_fails_at_the_edge_of_its_domain_takes_its_limit():
    own = ls.objective(lambda y, p: 2 * (p - y * np.log(p)), link="log")
    mine, theirs = (parts(ls.decompose(Y, P, x))[1:3] for x in (own, "poisson_deviance"))
    assert mine == close(theirs)
    own = ls.objective(lambda y, p: -np.where(y == 1, np.log(p), np.log(1 - p)), link="logit")
    mine, theirs = (parts(ls.decompose(LABELS, CHANCES, x)) for x in (own, "log_loss"))
    assert mine == close(theirs)
    with refuses("labels of 0 and 1"):
        ls.decompose(0.9 * LABELS, CHANCES, own)


@pytest.mark.parametrize(
    "loss",
    [
        *("huber", "huber(delta=1e15)", "log_cosh", "mape", "msle", "epsilon_insensitive"),
        *("focal", "hinge", "log_loss(label_smoothing=0.1)", "normal_nll", "pinball(alpha=1)"),
        ls.mse + 0.01 * ls.mae,
        ls.objective(lambda y, p: np.abs(y - p), link="logit", name="improper"),
        ls.objective(lambda y, p: (y - p) ** 2 + 5 * (np.abs(y - p) > 3), name="jump"),
        ls.objective(lambda y, p: (y - p) ** 2 + 5 * (y > p), name="step"),
        ls.objective(lambda y, p: np.where(y > 1000, 2, 1) * (y - p) ** 2, name="tilted"),
        ls.objective(lambda y, p, *, price=2: price * np.abs(y - p), columns=["price"]),
    ],
)
def test_a_loss_that_estimates_anything_else_is_refused(loss):
    with refuses("cannot be split"):
        ls.decompose(LABELS, CHANCES, loss)


def test_labels_logits_and_two_columns_are_read_as_the_loss_reads_them():
    expected, logits = ls.decompose(LABELS, CHANCES, "log_loss"), np.log(CHANCES / (1 - CHANCES))
    for y, p, options in [
        (np.where(LABELS, "a", "b"), CHANCES, {"pos_label": "a"}),
        (LABELS, logits, {"raw": True}),
        (LABELS, np.c_[1 - CHANCES, CHANCES], {}),
    ]:
        found = ls.decompose(y, p, "log_loss", **options)
        assert parts(found) == close(parts(expected))
        assert np.array(found.curve) == close(np.array(expected.curve))
    with refuses("one probability a row"):
        ls.decompose([0, 1, 2], np.full((3, 3), 1 / 3), "brier")


def test_a_certain_miss_is_all_miscalibration():
    with pytest.warns(ls.InfiniteLossWarning):
        found = ls.decompose([1, 0, 1], [0, 0.5, 0.8], "log_loss")
    assert found.miscalibration == np.inf
    assert found.discrimination == close(np.log(27 / 16) / 3)


@pytest.mark.parametrize("loss", ["poisson_deviance", "pinball(alpha=0.8)", "expectile(alpha=0.2)"])
def test_groups_units_and_streams_have_the_parts_of_their_own_rows(loss):
    names = [f"{x}(loss={loss})" for x in ("miscalibration", "discrimination", "uncertainty")]
    each = [
        parts(ls.decompose(Y[at], P[at], loss, sample_weight=W[at]))[1:]
        for at in np.arange(4)[:, None] == GROUPS
    ]
    whole, running = ls.evaluate(Y, P, names, by=GROUPS, sample_weight=W), ls.Accumulator(names)
    assert [row.value for row in whole.rows[3:]] == close(np.ravel(each))
    for at in np.array_split(RNG.permutation(len(Y)), 3):
        running.update(Y[at], P[at], by=GROUPS[at], sample_weight=W[at])
        running = pickle.loads(pickle.dumps(running))
    for a, b in zip(running.result().rows, whole.rows, strict=True):
        assert (a.value, a.low, a.high) == close((b.value, b.low, b.high), rel=1e-9)
    found = ls.decompose(Y, P, loss, sample_weight=W, per=GROUPS)
    assert parts(found)[1:] == close(np.mean(each, axis=0))


def test_a_long_input_is_fitted_as_a_whole():
    y, p = RNG.normal(size=(2, 150_000)).cumsum(axis=0)
    fitted = IsotonicRegression().fit_transform(p, y)
    assert ls.discrimination(y, p) == close(np.var(fitted), rel=1e-10)


def test_many_units_are_each_fitted_alone():
    y, p = RNG.normal(size=(2, 600, 5))
    fitted = [IsotonicRegression().fit_transform(*x) for x in zip(p, y, strict=True)]
    found = ls.miscalibration(y.ravel(), p.ravel(), per=np.arange(600).repeat(5))
    assert found == close(np.mean((y - p) ** 2 - (y - fitted) ** 2))


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
@pytest.mark.parametrize("n_bins", [10, 15])
def test_calibration_error_equals_that_of_torchmetrics(norm, n_bins):
    torch = pytest.importorskip("torch")
    theirs = pytest.importorskip("torchmetrics.functional.classification")
    options, on_edges = {"n_bins": n_bins, "norm": norm}, np.r_[CHANCES[21:], np.arange(21) / 20]
    expected = theirs.binary_calibration_error(*map(torch.tensor, (on_edges, LABELS)), **options)
    assert ls.calibration_error(LABELS, on_edges, **options) == close(float(expected))
    p = RNG.dirichlet([0.5] * 4, len(GROUPS))
    expected = theirs.multiclass_calibration_error(*map(torch.tensor, (p, GROUPS)), 4, **options)
    assert ls.calibration_error(GROUPS, p, **options) == close(float(expected), rel=1e-5)
    each = [ls.calibration_error(LABELS[k::30], CHANCES[k::30], **options) for k in range(30)]
    found = ls.calibration_error(LABELS, CHANCES, per=np.arange(90) % 30, **options)
    assert found == close(np.mean(each))
