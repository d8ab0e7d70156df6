"""The right number, or a message that names the cause: the input rules of docs/scoring.md."""

import math
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lossmith as ls
import references
from support import TYPICAL, as_arrays, close, is_flat, is_regression, only_row, refuses, subjects

pytestmark = pytest.mark.usefixtures("back_end")

ARGUMENTS = ["y_true", "y_pred", "sample_weight"]


def takes_predictions(metric):
    return metric.task.name != "distribution"


def spoiled(subject, argument, value):
    """A sample in which three rows of one argument, the first being row 17, hold `value`."""
    arrays = dict(zip(ARGUMENTS, subject.sample(), strict=True))
    arrays[argument][[17, 29, 59]] = value
    return arrays.values()


class TestNoHiddenEpsilon:
    def test_certain_and_wrong_is_infinite_and_the_rows_are_counted(self):
        with pytest.warns(ls.InfiniteLossWarning, match=r"in 2 rows"):
            assert ls.log_loss(*as_arrays([0, 1, 1, 0, 1], [1, 0, 0.5, 0.5, 1])) == math.inf
        with pytest.warns(ls.InfiniteLossWarning, match=r"in 1 row\b"):
            assert ls.log_loss(*as_arrays([0, 2], [[0.5, 0.5, 0], [0.5, 0.5, 0]])) == math.inf
        with pytest.warns(ls.InfiniteLossWarning):
            assert ls.log_loss(*as_arrays([1, 1], [-math.inf, 0]), raw=True) == math.inf

    @pytest.mark.parametrize("metric", [ls.cross_entropy, ls.kl_divergence], ids=str)
    def test_an_event_held_impossible_is_infinitely_surprising(self, metric):
        with pytest.warns(ls.InfiniteLossWarning):
            assert metric(*as_arrays([[0.5, 0.5]], [[1, 0]])) == math.inf

    @pytest.mark.parametrize("metric", [ls.log_loss, ls.focal, ls.brier], ids=str)
    @pytest.mark.parametrize(
        ("y", "p", "raw"),
        [
            ([0, 1], [0, 1], False),
            ([0, 1], [-math.inf, math.inf], True),
            ([0, 2], [[1, 0, 0], [0, 0, 1]], False),
            ([[1, 0, 0], [0, 0, 1]], [[1, 0, 0], [0, 0, 1]], False),
            ([0, 1], [[0, -math.inf], [0, math.inf]], True),
            ([[1, 0], [0, 1]], [[0, -math.inf], [0, math.inf]], True),
        ],
        ids=str,
    )
    def test_certain_and_right_costs_nothing(self, metric, y, p, raw):
        arrays = as_arrays(y, p) if metric is ls.log_loss else (y, p)
        assert metric(*arrays, raw=raw) == 0

    def test_an_event_that_never_happens_costs_nothing(self):
        assert ls.cross_entropy(*as_arrays([[1, 0]], [[1, 0]])) == 0

    def test_a_percentage_of_zero(self):
        with pytest.warns(ls.InfiniteLossWarning, match=r"in 1 row\b"):
            assert ls.mape(*as_arrays([0, 4], [1, 5])) == math.inf
        assert ls.mape(*as_arrays([0, 4], [0, 5])) == 0.125
        assert ls.smape([0, 0], [0, 5]) == 1

    def test_eps_clips_on_request(self):
        assert ls.log_loss(*as_arrays([1], [0]), eps=1e-7) == close(-math.log(1e-7))
        assert ls.log_loss(*as_arrays([0], [1]), eps=2**-20) == close(20 * math.log(2))
        assert ls.log_loss(*as_arrays([2], [[0.5, 0.5, 0]]), eps=1e-7) == close(-math.log(1e-7))

    def test_float32_is_summed_in_float64(self):
        y = np.full(200_000, 0.1, dtype=np.float32)
        assert ls.mse(y, np.zeros_like(y)) == close(float(y[0]) ** 2)


class TestBadInput:
    def test_input_error_is_a_value_error(self):
        assert issubclass(ls.InputError, ValueError)

    @subjects(each_build=True)
    def test_empty(self, subject):
        y, p, _ = subject.sample()
        with refuses("empty|no rows"):
            subject(y[:0], p[:0])

    @subjects(lambda metric: metric.definition.arity > 1, each_build=True)
    def test_unequal_lengths(self, subject):
        y, p, w = subject.sample()
        with refuses("60", "59"):
            subject(y, p[1:])
        with refuses("sample_weight", "60", "59"):
            subject(y, p, sample_weight=w[1:])

    # Whether a bad value shows in the sum, or needs a test of its own, depends on the formula.
    @subjects(takes_predictions, compiled=TYPICAL)
    def test_missing_and_infinite_values_are_counted_and_located(self, subject):
        for argument, value in product(ARGUMENTS, [math.nan, math.inf, -math.inf]):
            domain = subject.metric.domain
            allowed = [domain.prediction, *domain.named.values()]
            if argument == "y_pred" and any(value in x for x in allowed):
                continue
            y, p, w = spoiled(subject, argument, value)
            with refuses(argument, "3 rows", r"\b17\b"):
                subject(y, p, sample_weight=w)

    @subjects(lambda metric: metric.definition.columns, compiled=())
    def test_a_bad_value_in_a_column_is_named(self, subject):
        y, p, _ = subject.sample()
        for name, value in product(subject.metric.definition.columns, [math.nan, -math.inf]):
            columns = subject.columns(y)
            columns[name][[17, 29, 59]] = value
            with refuses(name, "3 rows", r"\b17\b"):
                subject.metric(y, p, **columns)

    @subjects(lambda metric: metric.task.name == "distribution")
    @pytest.mark.parametrize("value", [math.nan, math.inf, -0.1, 0])
    def test_bad_distributions(self, subject, value):
        y, p, w = spoiled(subject, "y_true", value)
        with refuses("3 rows", r"\b17\b"):
            subject(y, p, sample_weight=w)

    @subjects(
        lambda metric: takes_predictions(metric) and metric.domain.prediction.low > -math.inf,
        all_params=True,
        compiled=TYPICAL,
    )
    def test_predictions_below_the_domain(self, subject):
        below = np.nextafter(subject.metric.domain.prediction.low, -math.inf)
        y, p, w = spoiled(subject, "y_pred", below)
        with refuses("y_pred", "3 rows", r"\b17\b"):
            subject(y, p, sample_weight=w)

    @pytest.mark.parametrize(
        ("name", "y"),
        [
            ("poisson_deviance", -1e-9),
            ("gamma_deviance", 0),
            ("tweedie_deviance", -1e-9),
            ("tweedie_deviance(power=3)", 0),
            ("rmsle", -1),
        ],
    )
    def test_truths_below_the_domain(self, name, y):
        y, p, w = as_arrays([1.0, y], [1.0, 1.0], [1.0, 1.0])
        with refuses("y_true", "has 1 row "):
            ls.get(name)(y, p, sample_weight=w)

    def test_the_open_end_of_a_domain(self):
        with refuses("y_true"):
            ls.msle(*as_arrays([-1.0, 2], [1.0, 2]))
        with refuses("y_pred"):
            ls.msle(*as_arrays([1.0, 2], [0.0, 2]), offset=0)

    @subjects(each_build=True)
    def test_negative_and_all_zero_weights(self, subject):
        y, p, w = spoiled(subject, "sample_weight", -1e-9)
        with refuses("sample_weight", "3 rows", r"\b17\b"):
            subject(y, p, sample_weight=w)
        with refuses("weight", "zero|0"):
            subject(y, p, sample_weight=np.zeros(len(y)))

    def test_bad_rows_far_into_a_large_input(self):
        y, p = np.ones((2, 1_000_003))
        p[[700_001, 1_000_002]] = math.nan
        with refuses("y_pred", "2 rows", "700,?001"):
            ls.mse(y, p)

    @subjects(lambda metric: metric.task.name == "distribution")
    def test_distributions_must_sum_to_one(self, subject):
        y, p, _ = spoiled(subject, "y_true", 0.5)
        with refuses("sum", "3 rows", r"\b17\b"):
            subject(y, p)

    def test_probabilities_must_sum_to_one(self):
        with refuses("y_pred", "sum", "1 row"):
            ls.log_loss([0, 1], [[0.5, 0.3, 0.2], [0.5, 0.3, 0.1]])
        with refuses("y_true", "sum", "1 row"):
            ls.log_loss([[1, 0, 0], [1, 1, 0]], [[0.5, 0.3, 0.2], [0.5, 0.3, 0.2]])

    @pytest.mark.parametrize(
        "rounded", [np.float32, lambda p: p.round(3)], ids=["float32", "three decimals"]
    )
    def test_rounded_probabilities_are_accepted(self, rounded):
        rng = np.random.default_rng(0)
        y, p = rng.integers(0, 5, 500), rng.dirichlet(np.full(5, 20), 500)
        assert ls.log_loss(y, rounded(p)) == close(-np.log(p[range(500), y]).mean(), rel=1e-3)

    @pytest.mark.parametrize(
        ("metric", "option", "value"),
        [
            (ls.mse, "nan_policy", "drop"),
            (ls.mse, "reduction", "average"),
            (ls.mse, "multioutput", "raw"),
            (ls.msle, "offset", math.nan),
            (ls.adjusted_r2, "n_features", -1),
            (ls.adjusted_r2, "n_features", 1.5),
            (ls.log_loss, "eps", -0.1),
            (ls.log_loss, "eps", 0.9),
            (ls.kl_divergence, "base", 1),
            (ls.kl_divergence, "base", -2),
            (ls.huber, "delta", 0),
            (ls.pseudo_huber, "delta", -1),
            (ls.pinball, "alpha", 1.5),
            (ls.expectile, "alpha", -0.1),
            (ls.epsilon_insensitive, "epsilon", -1),
            (ls.tweedie_deviance, "power", 0.5),
            (ls.focal, "gamma", -1),
            (ls.focal, "alpha", 2),
            (ls.log_loss, "label_smoothing", 1.5),
            (ls.accuracy, "threshold", math.nan),
            (ls.f1, "average", "mean"),
            (ls.roc_auc, "average", "mean"),
        ],
        ids=str,
    )
    def test_bad_options(self, metric, option, value):
        with refuses(option):
            metric([0, 1, 1, 0], [0.2, 0.6, 0.9, 0.1], **{option: value})

    def test_adjusted_r2_needs_the_number_of_features(self):
        with refuses("n_features"):
            ls.adjusted_r2([1, 2, 3, 4], [1, 2, 3, 5])


class TestOmit:
    @subjects(takes_predictions, compiled=TYPICAL, each_build=True)
    @pytest.mark.parametrize("argument", ARGUMENTS)
    def test_rows_are_dropped_and_counted(self, subject, argument):
        y, p, w = spoiled(subject, argument, math.nan)
        kept = ~np.isnan(np.column_stack([y, p, w])).any(axis=1)
        with pytest.warns(ls.OmittedRowsWarning, match=r"\b3 (rows|of)"):
            result = subject(y, p, sample_weight=w, nan_policy="omit")
        assert result == close(subject.reference(y[kept], p[kept], w[kept]))

    def test_one_missing_cell_drops_its_whole_row(self):
        y, p = [[1, 1], [math.nan, 100], [3, 3]], np.zeros((3, 2))
        with pytest.warns(ls.OmittedRowsWarning):
            result = ls.mae(y, p, nan_policy="omit", multioutput="raw_values")
        assert result.tolist() == [2, 2]

    def test_other_faults_are_still_refused_at_their_own_row(self):
        with refuses("y_pred", "1 row", r"\b3\b"):
            ls.mse([math.nan, math.nan, 1, 1], [1, 1, 1, math.inf], nan_policy="omit")

    def test_nothing_left(self):
        with refuses("missing"):
            ls.mse([math.nan, 1], [1, math.nan], nan_policy="omit")

    def test_models_are_scored_on_the_same_rows(self):
        models = {"old": [1, math.nan, 3, 4], "new": [2, 100, math.nan, 8]}
        report = ls.evaluate([0, 0, 0, 0], models, ["mae"], nan_policy="omit", ci=None)
        rows = [(row.model, row.value, row.n) for row in report.rows]
        assert rows == [("old", 2.5, 2), ("new", 5, 2)]
        assert any("2 rows" in note for note in report.notes)


class TestUndefined:
    @pytest.mark.parametrize("constant", [0, 0.1, 1e9 + 0.1])
    @pytest.mark.parametrize("error", [0, 1], ids=["perfect", "imperfect"])
    def test_r2_of_a_constant_target(self, constant, error):
        y = np.full(10_007, constant)
        for w in (None, np.linspace(0.1, 3, len(y))):
            with pytest.warns(ls.UndefinedMetricWarning, match="constant"):
                assert math.isnan(ls.r2(y, y + error, sample_weight=w))

    def test_other_ratios_of_nothing(self):
        with pytest.warns(ls.UndefinedMetricWarning, match="constant"):
            assert math.isnan(ls.explained_variance([0.1, 0.1, 0.1], [1, 2, 3]))
        with pytest.warns(ls.UndefinedMetricWarning):
            assert math.isnan(ls.wape([0, 0], [0, 0]))

    def test_a_target_that_is_constant_where_it_counts(self):
        y, p, w = as_arrays([7, 0.1, 0.1, 0.1], [1.0, 2, 3, 4], [0.0, 1, 3, 7])
        with pytest.warns(ls.UndefinedMetricWarning, match="constant"):
            assert math.isnan(ls.r2(y, p, sample_weight=w))

    def test_one_constant_output(self):
        y, p = [[1, 5], [3, 5]], [[1, 4], [3, 6]]
        with pytest.warns(ls.UndefinedMetricWarning):
            assert ls.r2(y, p, multioutput="raw_values") == close([1, math.nan])
        with pytest.warns(ls.UndefinedMetricWarning):
            assert math.isnan(ls.r2(y, p))

    @pytest.mark.parametrize("n_features", [3, 4, 50])
    def test_adjusted_r2_without_degrees_of_freedom(self, n_features):
        with pytest.warns(ls.UndefinedMetricWarning):
            assert math.isnan(ls.adjusted_r2([1, 4, 6, 9], [2, 4, 5, 9], n_features=n_features))

    def test_a_report_has_a_note_in_place_of_a_warning(self):
        report = ls.evaluate([6, 6, 6], [5, 6, 8], ["r2", "mae"], ci=None)
        assert math.isnan(report["r2"])
        assert report["mae"] == 1
        assert any("constant" in note for note in report.notes)

    def test_a_warning_points_at_the_caller(self):
        with pytest.warns(ls.UndefinedMetricWarning) as caught:
            ls.r2([6, 6], [5, 6])
        assert [warning.filename for warning in caught] == [__file__]


class TestShapes:
    @subjects(is_flat, compiled=TYPICAL, each_build=True)
    def test_a_column_is_read_as_flat(self, subject):
        y, p, _ = subject.sample()
        assert subject(y[:, None], p) == subject(y, p[:, None]) == subject(y, p)

    @subjects(is_regression, compiled=(), each_build=True)
    @pytest.mark.parametrize(
        "shapes",
        [((4,), ()), ((4,), (1,)), ((4,), (1, 4)), ((4,), (4, 4)), ((4, 2), (4, 3))],
        ids=str,
    )
    def test_no_broadcasting(self, subject, shapes):
        with refuses("y_pred"):
            subject(*map(np.ones, shapes))

    def test_a_reordered_pandas_index_is_refused(self):
        y = pd.Series([10, 20, 60], index=["a", "b", "c"])
        with refuses("index"):
            ls.mae(y, y[::-1])
        with refuses("index"):
            ls.mae(y.to_frame(), y[::-1])
        with refuses("index", "sample_weight"):
            ls.mae(y, y, sample_weight=y[::-1])
        with refuses("index"):
            ls.evaluate(y, {"old": y, "new": y[::-1]}, ["mae"])

    def test_other_pandas_indexes_pair_by_position(self):
        assert ls.mae(pd.Series([1, 2, 3], index=[7, 0, 4]), pd.Series([2, 3, 4])) == 1


class TestLabels:
    P = ((0.7, 0.2, 0.1), (0.1, 0.6, 0.3), (0.25, 0.25, 0.5))
    DIAGONAL = -math.log(0.7 * 0.6 * 0.5) / 3

    def test_logits_are_never_guessed(self):
        with refuses("y_pred", "raw=True"):
            ls.log_loss([0, 1], [-2.0, 3.0])
        with refuses("y_pred", "raw=True"):
            ls.log_loss([0, 1], [[-2.0, 3.0], [1.0, 4.0]])
        assert ls.log_loss([1], [0.5], raw=True) == close(math.log1p(math.exp(-0.5)))

    @pytest.mark.parametrize(("no", "yes"), [(0, 1), (-1, 1), (False, True), (-1.0, 1.0)])
    @pytest.mark.parametrize("positive", [[1, 0, 1], [1, 1, 1], [0, 0, 0]], ids=str)
    def test_known_binary_labels(self, no, yes, positive):
        y, p = [yes if row else no for row in positive], [0.9, 0.2, 0.6]
        assert ls.log_loss(y, p) == close(references.value("log_loss", positive, p))
        assert ls.hinge(y, p) == close(references.value("hinge", 2 * np.array(positive) - 1, p))

    @pytest.mark.parametrize("metric", [ls.log_loss, ls.hinge], ids=str)
    @pytest.mark.parametrize("y", [["ham", "spam", "spam"], [1, 2, 2], [1, 0, 0]], ids=str)
    def test_pos_label_names_the_positive_class(self, metric, y):
        p = [0.2, 0.9, 0.6]
        assert metric(y, p, pos_label=y[1]) == close(metric([0, 1, 1], p))

    @pytest.mark.parametrize("metric", [ls.log_loss, ls.hinge], ids=str)
    def test_other_binary_labels_are_refused(self, metric):
        p = [0.2, 0.9, 0.6]
        for y in (["ham", "spam", "spam"], [1, 2, 2], ["spam"] * 3):
            with refuses("pos_label"):
                metric(y, p)
        with refuses("y_true"):
            metric([-1, 0, 1], p)
        with refuses("y_true"):
            metric(["ham", "spam", "eggs"], p, pos_label="spam")
        with refuses("pos_label", "spam"):
            metric(["ham", "spam", "spam"], p, pos_label="Spam")

    def test_labels_are_taken_in_the_order_given(self):
        for y in (["low", "mid", "high"], [2, 0, 1], [30, 10, 20]):
            assert ls.log_loss(y, self.P, labels=y) == close(self.DIAGONAL)

    @pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
    def test_column_names_identify_classes(self, frame):
        y = ["low", "mid", "high"]
        columns = dict(zip(y, np.transpose(self.P), strict=True))
        assert ls.log_loss(y, frame(columns)) == close(self.DIAGONAL)

    def test_integer_column_names_come_before_positions(self):
        p = pd.DataFrame(self.P, columns=[2, 0, 1])
        assert ls.log_loss([2, 0, 1], p) == close(self.DIAGONAL)

    def test_integer_labels_are_positions_even_when_some_are_absent(self):
        assert ls.log_loss([2, 2, 2], self.P) == close(-math.log(0.1 * 0.3 * 0.5) / 3)

    @pytest.mark.parametrize("y", [["a", "b", "c"], [1, 2, 3], [-1, 0, 1], [0, 0.5, 1]], ids=str)
    def test_unidentified_classes_are_refused_with_the_fix(self, y):
        with refuses("labels="):
            ls.log_loss(y, self.P)

    @pytest.mark.parametrize("labels", [["a", "b"], ["a", "b", "b"], ["a", "b", "d"]], ids=str)
    def test_labels_must_fit_the_columns_and_the_truth(self, labels):
        with refuses("labels"):
            ls.log_loss(["a", "b", "c"], self.P, labels=labels)


class TestZeroWeights:
    @subjects(compiled=TYPICAL)
    def test_such_rows_do_not_count(self, subject):
        y, p, w = subject.sample()
        w[::2] = 0
        beside = {"sample_weight": w, "columns": subject.columns(y)}
        row = only_row(ls.evaluate(y, p, [subject.metric], **beside, ci=None))
        assert row.value == close(subject.reference(y[1::2], p[1::2], w[1::2]))
        assert row.n == 30

    def test_not_even_an_infinite_loss(self):
        for metric, y, p, expected in [
            (ls.log_loss, [1.0, 1], [0, 0.5], math.log(2)),
            (ls.mse, [1e200, 1], [-1e200, 3], 4),
            (ls.mape, [0.0, 1], [5.0, 3], 2),
            (ls.max_error, [100.0, 1], [0.0, 3], 2),
        ]:
            y, p, w = as_arrays(y, p, [0.0, 2])
            assert metric(y, p, sample_weight=w) == close(expected)

    def test_such_rows_are_still_checked(self):
        y, p, w = as_arrays([math.nan, 1], [0.0, 3], [0.0, 2])
        with refuses("y_true", "missing"):
            ls.mse(y, p, sample_weight=w)
