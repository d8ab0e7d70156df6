"""`require`: limits, models that are plainly worse, equally good ones, and margins."""

import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import lossmith as ls
from support import refuses

ROWS = 600


def failure(result, *rules):
    try:
        result.require(*rules)
    except ls.RequirementError as error:
        return str(error)
    return ""


def numbers(rows=ROWS):
    """The two models make the same errors, on different rows."""
    y, errors = np.random.default_rng(0).normal(size=(2, rows))
    return 5 * y + 50, 5 * y + 50 + errors, 5 * y + 50 + np.roll(errors, 30)


def classes():
    random = np.random.default_rng(0)
    y = np.arange(ROWS) % 2
    return y, *expit(3 * (2 * y - 1) + 2 * random.normal(size=(2, ROWS)))


def compared(y, old, new, metric, **options):
    return ls.compare(y, {"old": old, "new": new}, metric, **options)


def with_small_group(size):
    return np.where(np.arange(ROWS) < size, "small", np.arange(ROWS) % 3)


def test_limits():
    report = ls.evaluate([1, 2], [2, 5], ["mae", "huber(delta=2)"])
    assert report.require("mean_absolute_error<=2", "huber<3", "huber(delta=2)>2") is None
    with pytest.raises(AssertionError, match=r"^Requirement failed: mae<2: mae of y_pred is 2.0.$"):
        report.require("mae<2", "mae<3")
    for rules, said in [
        (["mse<1"], "no metric 'mse'"),
        (["huber(delta=3)<9"], "no metric"),
        (["not worse"], "baseline"),
        ([], "Give a requirement"),
        ([["mae<1"]], "is text"),
    ]:
        with refuses(said):
            report.require(*rules)


@pytest.mark.filterwarnings("ignore::lossmith.OmittedRowsWarning")
def test_omitted_rows_meet_no_requirement():
    with refuses("1 row"):
        ls.evaluate([1, 2], [1, np.nan], "mae", nan_policy="omit").require("mae<1")


@ls.metric
def own(y, p):
    return np.mean(np.abs(y - p))


@ls.objective
def negative(y, p):
    return abs(y - p) - 3


OPTIONS = [
    {},
    {"sample_weight": 1 + np.arange(ROWS) % 4},
    {"cluster": np.arange(ROWS) // 10},
    {"time_ordered": True},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "".join(options))
@pytest.mark.parametrize("metric", ["mae", "mse", "r2", "wape", "bias", negative], ids=str)
def test_one_ruinous_row_fails_overall_and_as_a_group(metric, options):
    y, old, new = numbers()
    by, first = with_small_group(1), np.arange(ROWS) == 0
    assert not failure(compared(y, old, new, metric, by=by, **options), "not worse")
    assert "far worse" in failure(
        compared(y, old, new + 1e5 * first, metric, **options), "not worse"
    )
    better = (y + new) / 2 + 100 * first
    assert "group small" in failure(compared(y, old, better, metric, by=by, **options), "not worse")


def test_a_model_that_never_says_yes_in_a_large_group_fails_on_precision():
    y, old, new = classes()
    for size, fails in [(200, True), (4, False)]:
        silent = np.where(np.arange(ROWS) < size, 0, new)
        found = compared(y, old, silent, "precision", by=with_small_group(size))
        assert ("group small" in failure(found, "not worse")) == fails


@pytest.mark.parametrize("metric", ["explained_variance", "median_absolute_error", own], ids=str)
def test_metrics_that_are_no_mean(metric):
    y, old, new = numbers()
    new[:3] += [200, -300, 400]
    found = pickle.loads(pickle.dumps(compared(y, old, new, metric, by=with_small_group(3))))
    assert "group small" in failure(found, "not worse")


@pytest.mark.parametrize(
    ("metric", "size"), [("log_loss", 1), ("brier", 3), ("accuracy", 4), ("f1", 4), ("roc_auc", 6)]
)
def test_a_small_group_of_classes_turned_round(metric, size):
    y, old, new = classes()
    old[:size], new[:size] = 0.1 + 0.8 * y[:size], abs(1 - y[:size] - 1e-9)
    found = compared(y, old, new, metric, by=with_small_group(size))
    assert "group small" in failure(found, "not worse")


@pytest.mark.filterwarnings("ignore::lossmith.InfiniteLossWarning")
@pytest.mark.parametrize("rule", ["not worse", "log_loss not worse by 50%"])
def test_an_infinite_loss_is_worse_than_any_other(rule):
    y, old, new = classes()
    new[0] = 1
    assert "far worse" in failure(compared(y, old, new, "log_loss"), rule)
    assert not failure(compared(y, new, old, "log_loss"), rule)
    assert "cannot be compared" in failure(compared(y, new, new, "log_loss"), rule)


@pytest.mark.filterwarnings("ignore::lossmith.InfiniteLossWarning")
@pytest.mark.parametrize("blow_up", [1e6, 1e200])
def test_a_blow_up_of_the_baseline_does_not_excuse_another_group(blow_up):
    y, old, new = numbers()
    old[-1] += blow_up
    assert not failure(compared(y, old, new, "mse", by=with_small_group(4)), "not worse")
    new[:4] += 30
    assert "group small" in failure(
        compared(y, old, new, "mse", by=with_small_group(4)), "not worse"
    )


def test_a_trifle_is_not_far_worse_than_equal_losses():
    y = np.arange(ROWS)
    found = compared(y, y + 1, y + 1 + 1e-9 * (y == 0), "mae", by=with_small_group(1))
    assert not failure(found, "not worse")


@pytest.mark.parametrize("size", [1, 8])
def test_equally_good_models_pass_with_heavy_tails_and_many_groups(size):
    random, failed = np.random.default_rng(0), 0
    for _ in range(100):
        y, a, b = random.standard_t(2.5, (3, 160))
        found = compared(y, y + a, y + b, ["mae", "mse"], by=np.arange(160) // size)
        failed += bool(failure(found, "not worse"))
    assert failed <= 7


@pytest.mark.parametrize("metric", ["mae", "mse"])
def test_outliers_that_the_baseline_escaped_by_luck_pass(metric):
    random = np.random.default_rng(3)
    errors = random.normal(0, 1 + 29 * (random.random((100, 2, 60)) < 0.02))
    found = (compared(np.zeros(60), old, new, metric) for old, new in errors)
    assert sum(bool(failure(x, "not worse")) for x in found) <= 7


@pytest.mark.parametrize("metric", ["mae", "mse", "r2", "wape", "median_absolute_error"])
def test_a_few_cheap_items_priced_far_too_high_fail_as_a_group(metric):
    random = np.random.default_rng(1)
    y = random.lognormal(8, 1.2, ROWS)
    y[:4] = 900, 1500, 2000, 4000  # so that the baseline has larger errors elsewhere
    old, new = y * random.lognormal(0, 0.2, (2, ROWS))
    assert not failure(compared(y, old, new, metric, by=with_small_group(4)), "not worse")
    new[:4] = 8 * y[:4]
    assert "group small" in failure(
        compared(y, old, new, metric, by=with_small_group(4)), "not worse"
    )


def test_models_that_are_often_exact_pass_in_small_groups():
    random = np.random.default_rng(0)
    errors = random.normal(size=(30, 2, 200)) * (random.random((30, 2, 200)) < 0.3)
    found = (compared(np.zeros(200), *x, "mae", by=np.arange(200) // 5) for x in errors)
    assert sum(bool(failure(x, "not worse")) for x in found) <= 3


def test_metrics_that_are_one_test_count_once():
    y, old, new = numbers()
    shifts = np.arange(0.3, 0.6, 0.02)
    alone, together = (
        [bool(failure(compared(y, old, new + x, m), "not worse")) for x in shifts]
        for m in (["mse"], ["mse", "rmse", "r2"])
    )
    assert alone == together
    assert 0 < sum(alone) < len(shifts)


def test_a_margin_is_met_where_the_one_sided_interval_ends():
    y, old, new = numbers(5000)
    new = y + 1.1 * (new - y)
    test = stats.ttest_rel(abs(new - y), abs(old - y), alternative="less")
    most, found = test.confidence_interval().high, compared(y, old, new, "mae")
    assert failure(found, "mae not worse")
    for margin, unit in [(most, ""), (100 * most / abs(old - y).mean(), "%")]:
        assert not failure(found, f"mae not worse by {1.01 * margin}{unit}")
        assert "may be" in failure(found, f"mae not worse by {0.99 * margin}{unit}")


@pytest.mark.parametrize(
    ("metric", "shifts", "margin", "holds"),
    [
        ("r2", (0, 1), 0.02, False),  # from 25 / 26 to 24 / 26
        ("r2", (0, 1), 0.06, True),
        ("r2", (1, 0), 0, True),
        ("bias", (-1, -2), 0.5, False),
        ("bias", (-2, -1), 0, True),
        ("bias", (1, -2), 0.5, False),
        ("bias", (1, -1), 0.5, True),
        ("max_error", (1, 0), 99, False),  # which has no interval
    ],
)
def test_a_margin_follows_the_direction_of_its_metric(metric, shifts, margin, holds):
    y, old, new = numbers()
    found = compared(y, old + shifts[0], new + shifts[1], metric)
    assert (not failure(found, f"{metric} not worse by {margin}")) == holds


def test_a_segment_fails_only_if_it_is_shown_to_be_beyond_the_margin():
    y, old, new = numbers()
    new = (y + new) / 2
    new[:100] = y[:100] + 2 * (old - y)[:100]  # worse by about 0.8
    found = compared(y, old, new, "mae", by=with_small_group(100))
    assert "group small" in failure(found, "not worse by 0.3")
    assert not failure(found, "not worse by 1")
