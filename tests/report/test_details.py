"""The sketches behind the page's plots, and the second pass that gathers them."""

import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import auc, confusion_matrix, mean_poisson_deviance, roc_auc_score

import lossmith as ls
from lossmith.inputs.decisions import Rest
from lossmith.report.sketches import MOST_CELLS
from support import SHARED


def sketches(*args, **options):
    return ls.evaluate(*args, ci=None, details=True, **options).details.models[0]


def area(ordered):
    totals = ordered.running()
    counts = np.array([totals.weight - totals.truth, totals.truth])
    counts = (counts[:, -1:] - counts)[:, ::-1].round(6)
    return auc(*(counts / counts[:, -1:]))


def test_batches_merge_to_the_same_bounded_sketch():
    y, p = np.random.default_rng(0).normal(size=(2, 30_000))
    p[20_001] = 1e9
    first, second = (ls.Accumulator(["mae"], ci=None, details=True) for _ in range(2))
    first.update(y[:9], p[:9])
    first.update(y[9:25_000], p[9:25_000])
    second.update(y[25_000:], p[25_000:])
    merged = first.merge(pickle.loads(pickle.dumps(second))).result().details.models[0]
    whole = sketches(y, p, ["mae"])
    for name in ("scatter", "residuals"):
        assert MOST_CELLS / 4 < len(merged[name].cells) <= MOST_CELLS
        assert merged[name].weights.sum() == 30_000
        np.testing.assert_array_equal(merged[name].centres, whole[name].centres)
        np.testing.assert_array_equal(merged[name].weights, whole[name].weights)
    assert merged["scatter"].width <= 0.25, "the outlier must not blur the rest"
    assert merged["worst"].rows[0].place == "row 20001"


def test_omitted_and_weightless_rows_are_left_out_for_every_model():
    models = {"a": [90, 80, 5, 3], "b": [np.nan, 0, 0, 0]}
    found = sketches([1, 2, 3, 4], models, ["mae"], sample_weight=[1, 0, 2, 3], nan_policy="omit")
    assert [row.place for row in found["worst"].rows] == ["row 2", "row 3"]
    assert found["residuals"].centres.tolist() == [-2, 1]
    assert found["residuals"].weights.tolist() == [[2, 3]]


def test_raw_regression_scores_are_drawn_as_predictions():
    (row,) = sketches([5], [np.log(2)], ["poisson_deviance"], raw=True)["worst"].rows
    assert row.cells["Predicted"] == pytest.approx(2)


@pytest.mark.parametrize("raw", [False, True])
def test_binary_sketches_match_scikit_learn(raw):
    rng = np.random.default_rng(1)
    z, w = 2 * rng.normal(size=9000), rng.integers(0, 4, 9000)
    p = 1 / (1 + np.exp(-z))
    y = rng.random(9000) < p
    options = {"pos_label": "a", "raw": raw, "sample_weight": w}
    found = sketches(np.where(y, "a", "b"), z if raw else p, ["brier"], **options)
    assert area(found["roc a"]) == pytest.approx(roc_auc_score(y, p, sample_weight=w), abs=1e-4)
    fitted = IsotonicRegression().fit(p[w > 0], y[w > 0], w[w > 0]).predict(p[w > 0])
    own, best, constant = (
        np.average((y[w > 0] - x) ** 2, weights=w[w > 0])
        for x in (p[w > 0], fitted, np.average(y, weights=w))
    )
    expected = own, own - best, constant - best, constant
    assert found["reliability"].decomposition() == pytest.approx(expected, abs=2e-4)
    classes = Rest.NEGATIVE, "a"
    matrix = [[found["confusion"].pairs()[a, b] for b in classes] for a in classes]
    np.testing.assert_array_equal(matrix, confusion_matrix(y, p > 0.5, sample_weight=w))
    assert found["worst"].rows[0].place == f"row {np.argmax((y - p) ** 2 * w)}"


def test_the_decomposition_of_real_forecasts_is_the_published_one():
    path = SHARED / "data" / "flares" / "flares.csv"
    if not path.exists():
        pytest.skip("needs the reference data")
    parts = sketches("flare", "NOAA", ["log_loss"], data=path)["reliability"].decomposition()
    assert parts == pytest.approx([0.144097, 0.006113, 0.073322, 0.211306], abs=1e-6)


def test_deciles_follow_the_weights_over_many_orders_of_magnitude():
    rng = np.random.default_rng(3)
    p, w = rng.lognormal(0, 3, 20_000), rng.integers(1, 4, 20_000)
    w[0] += -w.sum() % 10
    y = rng.poisson(p)
    running = ls.Accumulator(["poisson_deviance"], ci=None, details=True)
    for some in np.array_split(np.arange(len(y)), 3):
        running.update(y[some], p[some], sample_weight=w[some])
    found = running.result().details.models[0]
    order = np.argsort(p).repeat(w[np.argsort(p)])
    expected = [x[order].reshape(10, -1).mean(axis=1) for x in (y, p)]
    np.testing.assert_allclose(found["amounts"].deciles(), expected, rtol=0.03, atol=1e-3)
    assert len(found["amounts"].sums.weight) <= MOST_CELLS
    assert "scatter" not in found


def test_the_worst_rows_go_by_their_share_of_the_weighted_loss():
    y, p, w = np.array([[100, 3, 0, 1], [0.5, 0.1, 2, 1], [0.001, 1, 1, 5]])
    worst = sketches(y, p, ["r2", "poisson_deviance", "mae"], sample_weight=w)["worst"]
    costs = np.array([mean_poisson_deviance([a], [b]) for a, b in zip(y, p, strict=True)]) * w
    assert [row.place for row in worst.rows] == ["row 1", "row 2", "row 0"]
    shares = [row.cost / worst.total for row in worst.rows]
    assert shares == pytest.approx(costs[[1, 2, 0]] / costs.sum())


def test_the_worst_rows_of_a_root_go_by_the_squares_under_it():
    worst = sketches([3, 2], [0, 0], ["rmse"], sample_weight=[1, 2])["worst"]
    assert ([row.cost for row in worst.rows], worst.total) == ([9, 8], 17)


def test_the_worst_rows_of_a_scaled_error_allow_for_the_scale():
    found = sketches([100, 1], [90, 2], ["mase"], columns={"scale": [50, 1]})
    assert [(row.place, row.cost) for row in found["worst"].rows] == [("row 1", 1), ("row 0", 0.2)]


@pytest.mark.parametrize("kind", ["quantiles", "normal", "raw", "ensemble", "pinball"])
def test_honest_forecasts_cover_their_levels_and_shifted_ones_do_not(kind):
    rng, n = np.random.default_rng(4), 6000
    y, w = 2 * rng.normal(size=n), rng.random(n)
    metric, p = {
        "quantiles": ("quantile_loss(levels=[0.1, 0.7])", [2 * stats.norm.ppf([0.1, 0.7])] * n),
        "normal": ("normal_nll", [[0, 2]] * n),
        "raw": ("normal_nll(raw=True)", [[0, np.log(2)]] * n),
        "ensemble": ("ensemble_crps", 2 * rng.normal(size=(n, 4))),
        "pinball": ("pinball(alpha=0.9)", [2 * stats.norm.ppf(0.9)] * n),
    }[kind]
    honest, shifted = (sketches(y + x, p, [metric], sample_weight=w)["quantiles"] for x in (0, 2))
    assert honest.covered[1] / honest.weight == pytest.approx(honest.levels, abs=0.025)
    assert (shifted.covered[1] / shifted.weight < shifted.levels - 0.03).all()


def test_padding_is_left_out():
    logits = np.random.default_rng(5).normal(size=(2, 3, 4))
    y = np.array([[0, 1, -100], [3, -100, -100]])
    logits[y < 0] *= 100
    found = sketches(y, logits, ["log_loss"], raw=True, ignore_index=-100)
    assert sum(found["confusion"].pairs().values()) == len(found["worst"].rows) == 3
    losses = -log_softmax(logits, axis=2)[y >= 0, y[y >= 0]]
    assert found["worst"].total == pytest.approx(losses.sum())


def test_columns_follow_labels():
    rng = np.random.default_rng(2)
    labels, p = np.array(["z", "a", "m"]), rng.dirichlet([1, 1, 1], 200)
    y = rng.choice(labels, 200)
    found = sketches(y, p, ["log_loss"], labels=list(labels))
    matrix = [[found["confusion"].pairs()[a, b] for b in labels] for a in labels]
    np.testing.assert_array_equal(matrix, confusion_matrix(y, labels[p.argmax(1)], labels=labels))
    assert area(found["roc z"]) == pytest.approx(roc_auc_score(y == "z", p[:, 0]))


def test_the_confusion_matrix_follows_the_threshold():
    found = sketches([1, 1], [0.6, 0.9], ["accuracy(threshold=0.7)"])
    assert found["confusion"].pairs() == {(1, Rest.NEGATIVE): 1, (1, 1): 1}


def test_a_second_pass_gives_the_same_page_unless_the_input_has_changed():
    y, p = np.arange(9.0), np.arange(9.0) ** 2
    report = ls.evaluate(y, p, ["mae"])
    assert report.to_html() == ls.evaluate(y, p, ["mae"], details=True).to_html()
    p[3] = 0
    with pytest.raises(ls.InputError, match="has changed since"):
        report.to_html()


def test_a_score_that_cancels_to_rounding_is_no_sign_of_changed_input():
    y, p = np.random.default_rng(6).normal(size=(2, 999))
    p += np.mean(y - p)
    report = ls.evaluate(y, p, ["bias"])
    y[:], p[:] = y[::-1].copy(), p[::-1].copy()
    assert "Residuals" in report.to_html()


def test_a_file_is_read_again_and_a_failure_keeps_the_old_page(tmp_path):
    data, page = tmp_path / "rows.csv", tmp_path / "page.html"
    data.write_text("y,a,b\n1,1,2\n2,9,2\n")
    comparison = ls.compare("y", {"a": "a", "b": "b"}, ["mae"], data=data)
    comparison.to_html(page)
    data.unlink()
    with pytest.raises(ls.InputError, match="cannot be read again"):
        comparison.to_html(page)
    assert ">line 3<" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("details", [False, True])
def test_a_pickled_report_carries_no_rows(details):
    report = ls.evaluate(np.arange(50_000.0), np.zeros(50_000), ["mae"], details=details)
    packed = pickle.dumps(report)
    assert len(packed) < 200_000
    assert pickle.loads(packed) == report
    page = pickle.loads(packed).to_html()
    assert ("Worst rows" in page, "details=True" in page) == (details, not details)


def test_rows_merged_in_without_details_leave_no_partial_plots():
    first, second = ls.Accumulator(["mae"], details=True), ls.Accumulator(["mae"])
    first.update([1], [2])
    second.update([1], [9])
    assert "does not hold its rows" in first.merge(second).result().to_html()
