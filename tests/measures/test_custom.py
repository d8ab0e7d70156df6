"""Users' own objectives and metrics, and sums of objectives."""

import json
import math
import pickle

import numpy as np
import pytest
from scipy import special
from sklearn import metrics as sk

import lossmith as ls
from support import close, only_row, refuses, run_python

RNG = np.random.default_rng(0)
Y, P, W = RNG.uniform(0.1, 3, (3, 40))

CELL = """
import numpy as np
import lossmith as ls

SCALE = 2.0

def squared(error):
    return SCALE * np.square(error)

@ls.objective
def loss(y, p, *, under=3.0):
    return np.where(y > p, under, 1.0) * squared(y - p)

@ls.metric(greater_is_better=True)
def hits(y, p):
    return np.mean(np.abs(y - p) < SCALE)
"""


@ls.objective
def shortage(y, p, *, under=3.0):
    """Running short costs more."""
    error = y - p
    return np.where(error > 0, under, 1.0) * error**2


def factor(under=3.0):
    return np.where(Y > P, under, 1.0)


def run_cell(code):
    """Run code as a notebook does: in `__main__`, with no source file."""
    names = {"__name__": "__main__"}
    exec(code, names)
    return names


def in_fresh_process(thing, expression):
    load = f"import pickle, lossmith as ls; thing = pickle.loads({pickle.dumps(thing)!r})"
    return json.loads(run_python(f"{load}; print({expression})"))


class TestAsABuiltIn:
    def test_attributes(self):
        assert isinstance(shortage, ls.Objective)
        assert (shortage.name, shortage.link, shortage.params["under"]) == (
            "shortage",
            "identity",
            3,
        )
        assert "Running short" in shortage.__doc__
        assert not shortage.greater_is_better
        assert shortage not in ls.metrics()

    def test_weights_parameters_and_derivatives(self, back_end):
        for under in (3.0, 7.5):
            losses = factor(under) * (Y - P) ** 2
            assert shortage(Y, P, sample_weight=W, under=under) == close(losses @ W / W.sum())
            g, h = shortage.with_params(under=under).gradient_hessian(Y, P, sample_weight=W)
            assert g == close(2 * W * factor(under) * (P - Y))
            assert h == close(2 * W * factor(under))

    def test_reductions_and_outputs(self):
        losses = factor() * (Y - P) ** 2
        assert shortage(Y, P, reduction="none") == close(losses)
        assert shortage(Y, P, reduction="sum") == close(losses.sum())
        by_output = shortage(Y.reshape(-1, 2), P.reshape(-1, 2), multioutput="raw_values")
        assert by_output == close(losses.reshape(-1, 2).mean(axis=0))

    def test_evaluate_and_accumulator(self):
        expected = close(np.mean(factor() * (Y - P) ** 2))
        assert ls.evaluate(Y, P, ["mae", shortage], ci=None)["shortage"] == expected
        first, second = ls.Accumulator([shortage]), ls.Accumulator([shortage])
        first.update(Y[:7], P[:7])
        second.update(Y[7:], P[7:])
        assert first.merge(pickle.loads(pickle.dumps(second))).result()["shortage"] == expected

    def test_input_is_checked(self):
        with refuses("y_true", "missing"):
            shortage([1, math.nan], [1, 2])
        with refuses("undr", "under"):
            shortage(Y, P, undr=2)
        with pytest.warns(ls.OmittedRowsWarning):
            assert shortage([1, math.nan], [3, 2], nan_policy="omit") == 4


class TestOptions:
    def test_a_name(self):
        named = ls.objective(lambda y, p: abs(y - p), name="miss")
        assert ls.evaluate([1], [4], [named], ci=None)["miss"] == 3

    def test_the_log_link(self):
        poisson = ls.objective(link="log")(lambda y, p: p - y * np.log(p))
        assert poisson(Y, P) == close(np.mean(P - Y * np.log(P)))
        g, h = poisson.gradient_hessian(Y, np.log(P))
        assert g == close(P - Y)
        assert h == close(P)
        with refuses("y_pred"):
            poisson([1], [-1])

    def test_the_logit_link_reads_labels(self):
        brier = ls.objective(lambda y, p: (y - p) ** 2, link="logit")
        assert brier(["ham", "spam"], [0.25, 0.5], pos_label="spam") == 0.15625
        with refuses("y_pred", "raw=True"):
            brier([0, 1], [-2, 3])

    def test_a_margin_reads_labels_as_signs(self):
        exponential = ls.objective(lambda y, p: np.exp(-y * p), task="margin")
        assert exponential([0, 1], [1, 1]) == close(math.cosh(1))

    def test_class_columns(self):
        @ls.objective(link="logit", multiclass=True)
        def surprise(y, p):
            return -np.sum(y * np.log(p), axis=-1)

        y, raw = np.arange(12) % 3, Y[:36].reshape(12, 3)
        p = special.softmax(raw, axis=1)
        assert surprise(y, p) == close(sk.log_loss(y, p))
        g, h = surprise.gradient_hessian(y, raw)
        assert g == close(p - np.eye(3)[y])
        assert h == close(p * (1 - p))

    @pytest.mark.parametrize(
        ("domain", "inside", "outside", "argument"),
        [
            ("(0, inf)", (1, 2), (1, 0), "y_pred"),
            ((0, 1), (0, 1), (1, 1.5), "y_pred"),
            ({"y": "[0, inf)"}, (0, -1), (-1, 0), "y_true"),
            ({"p": (0, 1)}, (2, 1), (1, 2), "y_pred"),
        ],
        ids=str,
    )
    def test_a_domain(self, domain, inside, outside, argument):
        bounded = ls.objective(lambda y, p: (y - p) ** 2, domain=domain)
        assert bounded(inside[:1], inside[1:]) == 1
        with refuses(argument, "1 row"):
            bounded(outside[:1], outside[1:])

    @pytest.mark.parametrize("option", [{"link": "probit"}, {"task": "ranking"}], ids=str)
    def test_bad_options(self, option):
        with refuses(*option):
            ls.objective(lambda y, p: (y - p) ** 2, **option)

    def test_a_parameter_may_choose_a_branch(self):
        @ls.objective
        def either(y, p, *, kind="squared"):
            if kind == "squared":
                return (y - p) ** 2
            return abs(y - p)

        assert (either([1], [4]), either([1], [4], kind="absolute")) == (9, 3)


class TestWhereItIsWritten:
    def test_closures_of_one_lambda_stay_apart(self, back_end):
        def times(k):
            return ls.objective(lambda y, p: k * (y - p) ** 2)

        scaled = [ls.objective(lambda y, p, k=k: k * (y - p) ** 2) for k in (1, 2)]
        scaled += [times(3), times(4)]
        expected = close(np.mean((Y - P) ** 2) * np.arange(1, 5))
        assert [loss(Y, P) for loss in scaled] == expected
        assert scaled[2] != scaled[3]

    def test_an_edited_cell_gives_a_new_loss(self, back_end):
        old, new = (run_cell(code)["loss"] for code in (CELL, CELL.replace("np.square", "np.abs")))
        assert old(Y, P) == close(np.mean(2 * factor() * (Y - P) ** 2))
        assert new(Y, P) == close(np.mean(2 * factor() * abs(Y - P)))
        first, second = ls.Accumulator([old]), ls.Accumulator([new])
        first.update(Y, P)
        second.update(Y, P)
        with pytest.raises(ls.InputError):
            first.merge(second)

    def test_later_changes_to_a_global_change_nothing(self):
        names = run_cell(CELL)
        names["SCALE"] = 100.0
        assert names["loss"]([3], [1]) == 24
        assert names["loss"]([3], [1], under=5) == 40

    def test_pickles_reach_a_fresh_process(self):
        names = run_cell(CELL)
        cubic = ls.objective(lambda y, p: abs(y - p) ** 3)
        things = [names["loss"].with_params(under=5), names["hits"], cubic, cubic + 2 * ls.mae]
        found = in_fresh_process(
            [*things, shortage],
            "[t([3], [1]) for t in thing] + [thing[0]([3], [1], under=7),"
            " float(thing[2].gradient_hessian([3], [1])[0][0])]",
        )
        assert found == [40, 0, 8, 12, 12, 56, -12]
        assert pickle.loads(pickle.dumps(things)) == things

    def test_an_accumulator_comes_back_from_another_process(self):
        running = ls.Accumulator([run_cell(CELL)["loss"]])
        returned = in_fresh_process(
            running, "(thing.update([3], [1]), list(pickle.dumps(thing)))[1]"
        )
        assert running.merge(pickle.loads(bytes(returned))).result()["loss"] == 24


class TestMistakes:
    @pytest.mark.parametrize(
        ("formula", "advice"),
        [
            (lambda y, p: y - p if y > p else 0, r"np\.where"),
            (lambda y, p: max(y - p, 0), r"np\.maximum"),
            (lambda y, p: (y > 0 and p > 0) * p, "&"),
            (lambda y, p: np.sum(abs(y - p)), "row"),
            (lambda y, p: (y - p) ** 2 / len(y), "row"),
            (lambda y, p: np.sort(y) - p, r"ls\.metric"),
            (lambda y, p: np.arccos(y - p), "arccos(?=.*tanh)"),
            (lambda y, p: special.j0(p) - y, "j0"),
            (lambda y, p: math.log(p) - y, r"np\."),
            (lambda y, p: (y - p)[y > p], r"np\.where"),
            (lambda y, p: None, "return"),
        ],
    )
    def test_the_error_shows_what_to_write(self, formula, advice):
        with refuses(advice, error=ls.FormulaError):
            ls.objective(formula)

    def test_a_formula_error_is_an_input_error(self):
        assert issubclass(ls.FormulaError, ls.InputError)

    def test_a_row_that_yields_nan_is_named(self, back_end):
        root = ls.objective(lambda y, p: np.sqrt(p - y))
        y, p = np.zeros(48), np.ones(48)
        p[[17, 30]] = -1
        for call in (root, root.gradient_hessian, lambda y, p: ls.evaluate(y, p, [root])):
            with refuses("NaN", r"\b17\b"):
                call(y, p)
        with refuses("NaN", r"\b17\b"):
            root(y, p, reduction="none", nan_policy="omit")

    def test_a_nan_loss_is_refused_though_its_slope_is_finite(self):
        with refuses("NaN", r"\b1\b"):
            ls.objective(lambda y, p: np.log(p - y)).gradient_hessian([0, 5], [1, 1])

    def test_a_bare_function_is_told_what_it_needs(self):
        with refuses("ls.objective"):
            ls.evaluate(Y, P, [lambda y, p: y - p])


class TestMetrics:
    def test_any_python_over_whole_arrays(self):
        @ls.metric(greater_is_better=True)
        def top_share(y, p, *, k=5):
            return sum(sorted(zip(p, y, strict=True))[-j][1] for j in range(1, k + 1)) / y.sum()

        def expected(k):
            return close(Y[np.argsort(P)[-k:]].sum() / Y.sum())

        assert top_share.greater_is_better
        assert type(top_share(Y, P)) is float
        assert top_share(list(Y), list(P), k=3) == expected(3)
        assert ls.evaluate(Y, P, ["mae", top_share], ci=None)["top_share"] == expected(5)
        with pytest.raises(ls.NotAnObjectiveError):
            top_share.gradient_hessian(Y, P)

    def test_weights_are_passed_on_or_refused(self):
        weighted = ls.metric(sk.mean_absolute_error)
        assert weighted(Y, P, sample_weight=W) == close(np.average(abs(Y - P), weights=W))
        with refuses("sample_weight"):
            ls.metric(lambda y, p: np.mean(y - p))(Y, P, sample_weight=W)

    def test_labels_arrive_as_they_are(self):
        assert ls.metric(lambda y, p: np.mean(y == p))(list("abca"), list("abcc")) == 0.75

    def test_input_is_checked(self):
        spread = ls.metric(lambda y, p: np.ptp(y - p))
        with refuses("y_pred", "missing"):
            spread([1, 2], [1, math.nan])
        with refuses("2", "3"):
            spread([1, 2], [1, 2, 3])

    def test_batches_are_kept_even_if_the_caller_reuses_its_arrays(self):
        running = ls.Accumulator([ls.metric(lambda y, p: np.median(y - p), name="middle")])
        y, p = np.empty((2, 10))
        for y[:], p[:] in zip(Y.reshape(4, 10), P.reshape(4, 10), strict=True):
            running.update(y, p)
        row = only_row(running.result())
        assert (row.metric, row.value, row.n) == ("middle", np.median(Y - P), 40)


class TestSums:
    def test_value_and_derivatives(self, back_end):
        blend = 0.8 * ls.mae + 0.2 * ls.mse
        assert isinstance(blend, ls.Objective)
        assert blend(Y, P) == close(np.mean(0.8 * abs(Y - P) + 0.2 * (Y - P) ** 2))
        g, h = blend.gradient_hessian(Y, P)
        assert g == close(0.8 * np.sign(P - Y) + 0.4 * (P - Y))
        assert h == close(np.full(40, 0.4))

    def test_terms_keep_their_own_parameters(self):
        blend = ls.pinball.with_params(alpha=0.25) * 2 + ls.pinball.with_params(alpha=0.75)
        nested = np.float64(2) * (blend + shortage.with_params(under=5))
        assert (blend([4], [0]), nested([4], [0])) == (5, 170)
        assert only_row(ls.evaluate([4], [0], [nested], ci=None)).value == 170

    def test_the_best_constant(self):
        # On (1, 10) the slope of the total is 1 + 0.25 * 2 * (3c - 11), which is 0 at 3.
        assert (ls.mae + 0.25 * ls.mse).best_constant([0, 1, 10]) == close(3, rel=1e-8)

    @pytest.mark.parametrize("shape", [(12,), (12, 3)], ids=str)
    def test_classification_terms(self, shape):
        blend, y = ls.log_loss + 2 * ls.brier, np.arange(12) % (len(shape) + 1)
        raw = np.resize(Y, shape)
        p = special.softmax(raw, axis=1) if raw.ndim == 2 else special.expit(raw)
        assert blend.link == "logit"
        assert blend(y, raw, raw=True) == close(sk.log_loss(y, p) + 2 * sk.brier_score_loss(y, p))

    def test_the_strictest_domain_holds(self):
        with refuses("y_true"):
            (ls.poisson_deviance + ls.gamma_deviance)([0, 1], [1, 1])

    @pytest.mark.parametrize(
        ("build", "cause"),
        [
            (lambda: ls.mse + ls.poisson_deviance, "link"),
            (lambda: ls.msle + ls.msle.with_params(offset=0), "link"),
            (lambda: ls.mse + ls.hinge, "hinge"),
            (lambda: ls.mae + ls.rmse, "rmse"),
            (lambda: -1 * ls.mse, "positive|above 0"),
            (lambda: math.nan * ls.mse, "positive|above 0"),
        ],
    )
    def test_what_cannot_be_added(self, build, cause):
        with refuses(cause):
            build()
