import pickle

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression

import lossmith as ls
from lossmith.scoring.folding import fold
from lossmith.scoring.scheme import Request
from support import close, is_objective, refuses, subjects

RNG = np.random.default_rng(12)
P = RNG.gamma(2, 1, 80).round(1) + 0.1
Y, W, GROUPS = RNG.poisson(P).astype(float), RNG.uniform(0.2, 3, 80), RNG.integers(0, 3, 80)


@subjects(lambda metric: is_objective(metric) and metric.name != "dice_loss", compiled=())
def test_d2_is_one_less_the_share_of_the_best_constants_cost(subject, back_end):
    y, p, w = subject.sample(20)
    loss, beside = subject.metric, {"sample_weight": w, **subject.columns(y)}
    if loss.task.name == "distribution":
        constant = [special.softmax(loss.best_constant(np.log(y), raw=True, **beside))] * len(y)
    else:
        constant = np.broadcast_to(loss.best_constant(y, **beside), p.shape)
    expected = 1 - subject.reference(y, p, w) / subject.reference(y, constant, w)
    assert ls.d2(y, p, loss=subject.name, **subject.params, **beside) == close(expected, rel=1e-7)


@pytest.mark.parametrize("name", ["d2_log_loss_score", "d2_brier_score"])
def test_d2_of_several_classes(name):
    p = special.softmax(RNG.normal(size=(80, 3)), axis=1)
    assert ls.get(name)(GROUPS, p, sample_weight=W) == close(
        getattr(sk, name)(GROUPS, p, sample_weight=W)
    )


def test_d2_of_a_loss_of_ones_own_takes_its_columns_into_groups_and_pickles():
    @ls.objective(columns=["price"])
    def newsvendor(y, p, *, price, cost=1.0):
        return np.where(y > p, (price - cost) * (y - p), cost * (p - y))

    def expected(at):
        costs = [newsvendor(Y[at], 0 * P[at] + c, price=W[at] + 2, cost=2) for c in np.unique(Y)]
        return 1 - newsvendor(Y[at], P[at], price=W[at] + 2, cost=2) / min(costs)

    assert ls.d2(Y, P, loss=newsvendor, price=W + 2, cost=2) == close(expected(GROUPS >= 0))
    metric = pickle.loads(pickle.dumps(ls.d2.with_params(loss=newsvendor, cost=2)))
    rows = ls.evaluate(Y, P, [metric], columns={"price": W + 2}, by=GROUPS).rows[1:]
    assert [row.value for row in rows] == close([expected(k == GROUPS) for k in range(3)])
    assert rows[0].metric == "d2(loss=newsvendor(cost=2))"


@pytest.mark.parametrize("loss", ["huber", "msle", "mape", "epsilon_insensitive", "focal", "hinge"])
def test_each_unit_has_the_best_constant_that_it_would_have_alone(loss):
    y, p = (Y > 1, P / 10) if ls.get(loss).task.has_classes else (Y + W, P)
    each = [
        ls.baseline_loss(y[at], p[at], loss=loss, sample_weight=W[at])
        for at in np.arange(3)[:, None] == GROUPS
    ]
    assert ls.baseline_loss(y, p, loss=loss, sample_weight=W, per=GROUPS) == close(np.mean(each))


@pytest.mark.parametrize("loss", ["mse", "poisson_deviance", "mae", "huber", "msle"])
@pytest.mark.parametrize("constant", [0, 0.1])
def test_d2_of_a_constant_truth_is_undefined(loss, constant):
    with pytest.warns(ls.UndefinedMetricWarning, match="constant"):
        assert np.isnan(ls.d2(0 * Y + constant, P, loss=loss, sample_weight=W))
    with pytest.warns(ls.UndefinedMetricWarning, match="3 units"):
        assert np.isnan(ls.d2(0 * Y + constant, P, loss=loss, per=GROUPS))


def test_d2_of_a_divergence_is_the_same_from_logits():
    logits = RNG.normal(size=(2, 30, 4))
    expected = ls.d2(*special.softmax(logits, axis=-1), loss="kl_divergence")
    assert ls.d2(*logits, loss="kl_divergence", raw=True) == close(expected, rel=1e-9)


def test_d2_needs_an_objective_that_has_a_best_constant():
    with refuses("no constant is best"):
        ls.d2(Y, P, loss="dice_loss")
    with refuses("cannot be trained on", error=ls.NotAnObjectiveError):
        ls.d2(Y, P, loss="r2")


def test_gini_of_labels_is_twice_the_auc_less_one():
    assert ls.gini(Y > 1, P, sample_weight=W) == close(
        2 * sk.roc_auc_score(Y > 1, P, sample_weight=W) - 1
    )


def test_gini_is_twice_the_area_between_the_lorenz_curve_and_the_diagonal():
    curve = ls.lorenz_curve(Y, P, sample_weight=W)
    assert curve.share_of_truth[1:] == close([W @ (Y * (x >= P)) / (W @ Y) for x in np.unique(P)])
    assert ls.gini(Y, P, sample_weight=W, normalize=False) == close(1 - 2 * sk.auc(*curve))


def test_the_correlations_equal_scipys_in_any_units():
    assert ls.pearson(Y * 1e-9, P * 1e12 + 1e15) == close(stats.pearsonr(Y, P)[0], rel=1e-11)
    assert ls.spearman(Y, P) == close(stats.spearmanr(Y, P)[0])


@pytest.mark.parametrize(
    "name",
    ["gini", "gini(normalize=False)", "spearman", "d2(loss=poisson_deviance)", "d2(loss=rmse)"],
)
def test_the_influence_of_a_row_is_the_slope_in_its_weight(name):
    metric, step = ls.get(name), 1e-6 * np.eye(len(Y))
    slopes = [metric(Y, P, sample_weight=W + x) - metric(Y, P, sample_weight=W - x) for x in step]
    state = fold(Request((metric,)), metric.batch(Y, P, W), "raise")
    basis = state.scores()[0].outcome.basis
    assert basis.slopes() * basis.rows.weights == close(W * slopes / 2e-6, rel=1e-5, abs=1e-8)


def test_the_curves_and_parts_of_groups_come_from_a_table_or_a_stream():
    table = {"y": Y, "p": P, "w": W, "g": np.arange(len(Y)) % 2}
    options = {"data": table, "sample_weight": "w", "by": "g"}
    running = ls.Accumulator(["mae", "gini", "miscalibration"])
    for at in np.array_split(np.arange(len(Y)), 3):
        running.update(Y[at], P[at], sample_weight=W[at], by=at % 2)
    y, p, w = Y[1::2], P[1::2], W[1::2]
    fitted = IsotonicRegression().fit(p, y, w).predict(p)
    for curves in (ls.lorenz_curve("y", "p", **options), ls.lorenz_curve(running)):
        shares = [w @ (y * (x >= p)) / (w @ y) for x in np.unique(p)]
        assert curves[1].share_of_truth[1:] == close(shares)
    for parts in (ls.decompose("y", "p", **options), ls.decompose(running)):
        assert np.interp(p, *parts[1].curve) == close(fitted)
        saved = np.average((y - p) ** 2 - (y - fitted) ** 2, weights=w)
        assert parts[1].miscalibration == close(saved)
