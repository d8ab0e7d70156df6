"""Quantiles and intervals: their link, their columns' names, their notes, and published scores."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scoringrules
from sklearn.metrics import mean_pinball_loss
from statsmodels.stats.proportion import proportion_confint

import lossmith as ls
from lossmith.engine.graph import source
from lossmith.engine.program import Program
from support import close, only_row, refuses

LEVELS = [0.1, 0.5, 0.9]
LOSS = ls.quantile_loss.with_params(levels=LEVELS)
RNG = np.random.default_rng(0)
Y, RAW = RNG.normal(size=200), RNG.normal(size=(200, 3))
Q = np.sort(RAW)


def pinball(q, levels=LEVELS):
    return np.mean([mean_pinball_loss(Y, x, alpha=a) for x, a in zip(q.T, levels, strict=True)])


def test_peers():
    assert LOSS(Y, Q) == close(pinball(Q))
    assert ls.quantile_loss(Y, Q[:, 0], levels=[0.3]) == close(pinball(Q[:, :1], [0.3]))
    expected = scoringrules.interval_score(Y, Q[:, 0], Q[:, 2], 0.2, backend="numpy").mean()
    assert ls.interval_score(Y, Q[:, ::2], level=0.8) == close(expected)


class TestLink:
    def test_raw_scores_never_cross_and_can_be_kept_positive(self):
        assert (LOSS.link.inverse(RAW) == Q).all()
        assert LOSS.with_params(positive=True).link.inverse(RAW) == close(np.exp(Q))
        assert LOSS(Y, RAW, raw=True) == close(pinball(Q))

    def test_its_graph_sorts_ties_too(self):
        raw, out = RAW.round(), np.empty(RAW.shape)
        Program(stores=[LOSS.link.trace_inverse(source("z", 3))])({"z": raw}, len(raw), [out])
        assert (out == np.sort(raw)).all()

    def test_tied_scores_are_pulled_apart(self):
        g, h = LOSS.gradient_hessian([1.0, -1.0], np.zeros((2, 3)))
        assert 3 * g == close(np.array([[-0.1, -0.5, -0.9], [0.9, 0.5, 0.1]]))
        assert not h.any()

    def test_one_level(self):
        g, _ = ls.quantile_loss.gradient_hessian([1.0, -1.0], [0.0, 0.0], levels=[0.25])
        assert g.tolist() == [-0.25, 0.75]

    def test_the_best_constants(self):
        y = Y[:101]
        assert LOSS.best_constant(y) == close(np.quantile(y, LEVELS, method="inverted_cdf"))
        low, _, high = LOSS.best_constant([0, 0, 0, 4, 8], positive=True)
        assert 0 < low < 0.01
        assert high == close(8)


class TestCrossing:
    CROSSED = np.count_nonzero((np.diff(RAW) < 0).any(axis=1))

    @pytest.mark.parametrize("options", [{}, {"per": np.arange(200) % 4}, {"reduction": "none"}])
    def test_a_direct_call_warns_and_scores_them_as_given(self, options):
        with pytest.warns(ls.SuspectRowsWarning, match=f"cross in {self.CROSSED} rows"):
            assert np.mean(LOSS(Y, RAW, **options)) == close(pinball(RAW))

    @pytest.mark.parametrize("role", ["by", "per", "cluster"])
    def test_a_report_has_one_note_for_each_model(self, role):
        models, metrics = {"tidy": Q, "same": Q, "wild": RAW}, [LOSS, f"wis(levels={LEVELS})"]
        report = ls.compare(Y, models, metrics, **{role: np.arange(200) % 10})
        (note,) = [note for note in report.notes if "cross" in note]
        assert note.startswith(f"wild: The quantiles cross in {self.CROSSED} rows")

    def test_batches_add_up_and_rows_of_no_weight_do_not_count(self):
        running = ls.Accumulator([LOSS])
        for weight in (2.5, 0, 1):
            running.update(Y, RAW, sample_weight=np.full(200, weight))
            running = pickle.loads(pickle.dumps(running))
        assert f"in {2 * self.CROSSED} rows" in running.result().notes[0]


class TestColumns:
    @pytest.mark.parametrize(
        "names",
        [
            ["q0.1", "q0.5", "q0.9"],
            [0.1, 0.5, 0.9],
            ["P10", "P50", "P90"],
            ["10%", "50%", "90%"],
            ["new_q_0.10", "median", "new_q_0.90"],
            ["q100", "q500", "q900"],
        ],
        ids=str,
    )
    def test_names_that_give_the_levels_put_them_in_order(self, names):
        frame = pd.DataFrame(Q, columns=names)
        assert LOSS(Y, frame[names[::-1]]) == close(pinball(Q))
        assert ls.quantile_loss(Y, frame, levels=[0.9]) == close(pinball(Q[:, 2:], [0.9]))

    @pytest.mark.parametrize("names", ["low mid high", "q1 q2 q3", "q0 q1 q2", "a_7 a_8 a_6"])
    def test_other_names_go_by_position(self, names):
        assert LOSS(Y, pd.DataFrame(Q, columns=names.split())) == close(pinball(Q))

    @pytest.mark.parametrize("names", ["q0.05 q0.5 q0.95", "p5 p50 p95", "q0.9 mid q0.1"])
    def test_names_that_contradict_the_levels(self, names):
        with refuses("does not match the levels"):
            LOSS(Y, pd.DataFrame(Q, columns=names.split()))

    @pytest.mark.parametrize("levels", [[], [0.5, 0.1, 0.9], [10, 50, 90], [0.1, 0.1, 0.9], 0.5])
    def test_bad_levels(self, levels):
        with refuses("levels", "rising"):
            ls.quantile_loss(Y, Q, levels=levels)

    def test_levels_that_are_missing_or_do_not_fit(self):
        with refuses(r"levels=\[0.2, 0.5, 0.7\]"):
            ls.quantile_loss(Y, pd.DataFrame(Q, columns=["q0.2", "q0.5", "q0.7"]))
        with refuses("levels", "but has 2"):
            LOSS(Y, Q[:, :2])
        with refuses("pair up"):
            ls.weighted_interval_score(Y, Q, levels=[0.1, 0.5, 0.8])


class TestIntervals:
    MODELS = {"narrow": np.tile([-0.5, 0.5], (200, 1)), "vast": np.tile([-9, 9], (200, 1))}  # noqa: RUF012

    @pytest.mark.parametrize("name", ["coverage", "interval_score(level=0.9)"])
    def test_reversed_bounds(self, name):
        with refuses("reversed", "1 row", "row 1"):
            ls.get(name)([0, 0], [[1, 1], [2, 1]])

    def test_bounds_may_be_infinite(self):
        assert ls.coverage([5, 5], [[-np.inf, np.inf], [-np.inf, 4]]) == 0.5

    @pytest.mark.parametrize("model", MODELS)
    def test_coverage_is_a_proportion(self, model):
        row = only_row(ls.evaluate(Y, self.MODELS[model], ["coverage"]))
        wilson = proportion_confint(round(200 * row.value), 200, method="wilson")
        assert (row.low, row.high) == close(wilson, abs=0.005)
        error = only_row(ls.evaluate(Y, self.MODELS[model], ["coverage_gap(level=0.9)"]))
        assert (error.low + 0.9, error.high + 0.9) == close(wilson, abs=0.005)

    def test_more_coverage_is_not_better(self):
        comparison = ls.compare(Y, self.MODELS, ["coverage", "coverage_gap(level=0.4)"])
        assert list(map(comparison.verdict, comparison.rows)) == ["unclear", "worse"]
        assert "vast is above narrow" in comparison.conclusions[0]
        comparison.require("coverage>0.9")
        with pytest.raises(ls.RequirementError, match="coverage_gap"):
            comparison.require("not worse")
        with refuses("nominal", "coverage_gap"):
            comparison.require("coverage not worse")
        with refuses("nominal"):
            ls.to_scorer("coverage")
