import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lossmith as ls
from lossmith.scoring.contrasts import between
from support import SHARED


def field(rows=300, spreads=(1.0, 1.0, 1.05, 1.2, 2.5), seed=0):
    random = np.random.default_rng(seed)
    y = random.normal(size=rows)
    return y, {f"m{j}": y + random.normal(0, x, rows) for j, x in enumerate(spreads)}


def p_values(comparison, metric=None):
    return {x.model: x.p_value for x in comparison.ranking(metric)}


@pytest.mark.parametrize("count", [2, 3, 7])
def test_sums_between_lines(count):
    lines = np.random.default_rng(0).normal(size=(count, 101))
    steps = lines[:, None] - lines
    np.testing.assert_allclose(between(lines), [(steps**2).sum(-1), (steps**3).sum(-1)])


def test_the_ranking_leads_and_is_exported():
    y, models = field()
    found = ls.compare(y, models, ["mae"])
    order = sorted(models, key=lambda name: np.abs(y - models[name]).mean())
    assert [x.model for x in found.ranking("mae")] == order
    assert found.best("mae") == found.best() == found.best(ls.mae) == order[:3]
    assert str(found).split("\n\n")[1].split()[:3] == ["rank", "model", "mae"]
    saved = json.loads(found.to_json())["ranking"]
    assert [(x["rank"], x["is_best"]) for x in saved] == [(j + 1, j < 3) for j in range(5)]
    assert pickle.loads(pickle.dumps(found)).best("mae") == order[:3]
    with pytest.raises(ls.InputError, match="no metric 'mse'"):
        found.best("mse")


def test_the_last_two_have_the_paired_t_test():
    y, models = field(spreads=(1, 1.1, 5))
    expected = stats.ttest_rel(*(np.abs(y - models[name]) for name in ("m0", "m1"))).pvalue
    found = ls.compare(y, models, ["mae"], baseline="m2").ranking()
    assert expected * (1 - 1e-9) < found[1].p_value < expected * 1.1  # for a skew that is luck


def test_scores_of_0_and_1_have_the_sign_test():
    y, good = np.arange(200) % 2, np.arange(200) % 2
    near = np.where(np.arange(200) < 5, 1 - y, y)
    found = ls.compare(y, {"bad": 1 - y, "near": near, "good": good}, ["accuracy"])
    assert p_values(found)["near"] == pytest.approx(stats.binomtest(0, 5).pvalue)
    assert found.best() == ["good", "near"]


def test_independent_models_get_tukeys_test():
    y, models = field(20_000, [1] * 5 + [1.01], seed=3)
    losses = [np.abs(y - p) for p in models.values()]
    expected = stats.tukey_hsd(*losses).pvalue.min()
    assert 0.005 < expected < 0.5
    found = ls.compare(y, models, ["mae"]).ranking()
    assert found[-1].p_value == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize("role", [None, "sample_weight", "cluster", "time", "per"])
def test_neither_the_baseline_nor_batches_change_the_set(role):
    y, models = field()
    models["ruined"] = y * 1e12
    labels = np.arange(300) // 5
    options = {role: 1 + labels % 4 if role == "sample_weight" else labels} if role else {}
    metrics = ["mae", "rmse", "r2", "bias", "median_absolute_error"]
    first = ls.compare(y, models, metrics, **options)
    assert "m4" not in first.best("mae") and "m0" in first.best("mae")
    other = ls.compare(y, models, metrics, baseline="ruined", **options)
    for metric in metrics:
        assert p_values(other, metric) == pytest.approx(p_values(first, metric), rel=1e-6)
    running = ls.Accumulator(metrics, baseline="m0")
    for rows in np.array_split(np.arange(300), 4):
        batch = {name: p[rows] for name, p in models.items()}
        running.update(y[rows], batch, **{key: x[rows] for key, x in options.items()})
        running.load_state_dict(running.state_dict())
    assert p_values(running.compare()) == pytest.approx(p_values(first), rel=1e-6)


def test_metrics_of_ranks_and_counts():
    random = np.random.default_rng(1)
    y = random.integers(2, size=500)
    gains = {"a": 0.5, "b": 2, "c": 2, "d": 0}
    models = {k: stats.norm.cdf((y - 0.5) * x + random.normal(size=500)) for k, x in gains.items()}
    for options in ({}, {"cluster": np.arange(500) // 5}, {"baseline": "d"}):
        found = ls.compare(y, models, ["roc_auc", "f1"], **options)
        assert set(found.best("roc_auc")) == set(found.best("f1")) == {"b", "c"}


def test_several_outputs():
    y, models = field(600, (2, 1, 1, 3))
    wide = {name: p.reshape(-1, 2) for name, p in models.items()}
    found = ls.compare(y.reshape(-1, 2), wide, ["mae", "r2"])
    assert set(found.best("mae")) == set(found.best("r2")) == {"m1", "m2"}


def test_copies_tie_and_an_infinite_loss_is_out():
    y, p = np.arange(40) % 2, np.linspace(0.2, 0.8, 40)
    found = ls.compare(y, {"sure": 1.0 - y, "b": p, "a": p}, ["log_loss"])
    assert [(x.rank, x.model) for x in found.ranking()] == [(1, "a"), (1, "b"), (3, "sure")]
    assert found.best() == ["a", "b"]


def test_without_a_test_no_model_is_out():
    y, models = field(4)
    found = ls.compare(y, models, ["mae", "max_error"])
    assert len(found.best("mae")) == len(found.best("max_error")) == 5
    assert "there is no valid test" in found.answer[0]


def test_a_metric_with_no_direction_is_refused():
    y = np.random.default_rng(0).normal(size=50)
    models = {str(x): np.tile([-x, x], (50, 1)) for x in (1, 2, 3)}
    found = ls.compare(y, models, ["coverage"])
    assert not found.rankings and str(found)
    for metric in ("coverage", None):
        with pytest.raises(ls.InputError, match="nominal level"):
            found.best(metric)


def test_two_models_follow_the_verdict_and_say_what_would_settle_it():
    from statsmodels.stats.power import TTestPower

    y, models = field(spreads=(1, 1.02))
    found = ls.compare(y, models, ["mae"])
    steps = np.abs(y - models["m0"]) - np.abs(y - models["m1"])
    needed = TTestPower().solve_power(abs(steps.mean()) / steps.std(ddof=1), alpha=0.05, power=0.8)
    assert len(found.best()) == 2
    assert found.ranking()[1].needed == pytest.approx(needed, rel=0.06)
    assert f"about {found.ranking()[1].needed:,} rows" in str(found).lower()
    assert ls.compare(*field(spreads=(2, 1)), ["mae", "r2"]).best("r2") == ["m1"]


@pytest.mark.skipif(not SHARED.exists(), reason="needs the reference data")
def test_flares_agree_with_arch():
    """The p-values are arch 9.0's: MCS(method="R", block_size=1, reps=3000, seed=0)."""
    frame = pd.read_csv(SHARED / "data/flares/flares.csv")
    found = ls.compare(frame.flare, dict(frame.iloc[:, 2:].items()), ["brier"])
    assert found.best("brier") == ["NOAA"]
    assert p_values(found)["DAFFS"] == pytest.approx(0.005, abs=0.002)
