"""Derivatives, links and best constants. Registering an objective enrols it here."""

import math

import numpy as np
import pytest
from scipy import optimize, special

import lossmith as ls
import references
from support import (
    TYPICAL,
    as_arrays,
    close,
    is_flat,
    is_objective,
    refuses,
    subjects,
    takes_classes,
    takes_whole_rows,
)

TAIL_DIGITS = 800  # 1 - expit(1000) loses 435, and the error left must be below any float.


def takes_a_plain_truth(metric):
    return is_objective(metric) and not takes_whole_rows(metric)


_worked_out = {}  # once for both back ends


def reference(subject, y, raw, digits=50):
    key = str(subject), y.tobytes(), raw.tobytes(), digits
    if key not in _worked_out:
        _worked_out[key] = references.derivatives(subject.loss_of_raw(), y, raw, digits)
    return _worked_out[key]


def skip_two_class_parameters(subject):
    if "alpha" in subject.params:
        pytest.skip("alpha is for two classes")


@subjects(is_objective, all_params=True)
def test_weighted_derivatives_match_mpmath(subject, back_end):
    y, raw, w = subject.raw_sample()
    options = {"sample_weight": w, **subject.params, **subject.columns(y)}
    found = ls.get(subject.name).gradient_hessian(y, raw, **options)
    for ours, exact in zip(found, reference(subject, y, raw), strict=True):
        assert ours.dtype == np.float64
        assert ours == close((w * exact.T).T, 1e-10 if subject.metric.outputs else 1e-12, 1e-14)


@subjects(lambda metric: is_objective(metric) and is_flat(metric), all_params=True)
def test_derivatives_are_exact_in_the_tails(subject, back_end):
    # Under a log link, a score of 1000 stands for more than a float can hold.
    scores = [-40.0, 40.0] if subject.metric.link == "log" else [-1000.0, -40.0, 40.0, 1000.0]
    truths = subject.sample()[0]
    y, raw = np.repeat([truths.min(), truths.max()], len(scores)), np.tile(scores, 2)
    exact = reference(subject, y, raw, TAIL_DIGITS)
    g, h = subject.metric.gradient_hessian(
        y, raw, sample_weight=np.ones(len(y)), **subject.columns(y)
    )
    assert g == close(exact[0], rel=1e-11)
    assert h == close(exact[1], rel=1e-11)


@subjects(takes_classes, all_params=True)
def test_multiclass_derivatives_match_mpmath(subject, back_end):
    skip_two_class_parameters(subject)
    y, raw, w = subject.class_sample()
    found = subject.metric.gradient_hessian(y.argmax(axis=1), raw, sample_weight=w)
    for ours, exact in zip(found, reference(subject, y, raw), strict=True):
        assert ours == close(w[:, None] * exact, abs=1e-14)


@subjects(takes_classes, all_params=True)
@pytest.mark.parametrize("far", [-1000, -40, 40, 1000])
def test_multiclass_derivatives_are_exact_in_the_tails(subject, far, back_end):
    skip_two_class_parameters(subject)
    y, raw = np.eye(4)[:2], np.array([[far, 0.5, -0.25, 0.125]] * 2)
    exact = reference(subject, y, raw, TAIL_DIGITS if abs(far) > 40 else 100)
    g, h = subject.metric.gradient_hessian(np.arange(2), raw, sample_weight=np.ones(2))
    assert g == close(exact[0], rel=1e-11)
    assert h == close(exact[1], rel=1e-11)


def test_softmax_derivatives_of_soft_targets_match_torch():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    y, raw = rng.dirichlet(np.ones(3), 5), rng.normal(0, 2, (5, 3))

    def cost(scores):
        options = {"reduction": "sum", "label_smoothing": 0.2}
        return torch.nn.functional.cross_entropy(scores, torch.tensor(y), **options)

    g, h = ls.log_loss.gradient_hessian(y, raw, label_smoothing=0.2)
    assert g == close(torch.autograd.functional.jacobian(cost, torch.tensor(raw)).numpy())
    full = torch.autograd.functional.hessian(cost, torch.tensor(raw)).numpy()
    assert h == close(np.einsum("ijij->ij", full))


@pytest.mark.parametrize(
    ("name", "y", "raw", "slope", "curvature"),
    [
        ("mae", 2, 2, 0, 0),
        ("mape", 2, 2, 0, 0),
        ("pinball(alpha=0.75)", 2, 2, -0.25, 0),
        ("epsilon_insensitive(epsilon=0.5)", 2, 2.5, 0.5, 0),
        ("epsilon_insensitive(epsilon=0.5)", 2, 1.5, -0.5, 0),
        ("hinge", 1, 1, -0.5, 0),
        ("hinge", -1, -1, 0.5, 0),
        ("squared_hinge", 1, 1, 0, 0),
        ("squared_hinge", -1, -1, 0, 2),
        # These are smooth where the error is 0, however their formulas are spelt.
        ("huber", 2, 2, 0, 1),
        ("pseudo_huber", 2, 2, 0, 1),
        ("log_cosh", 2, 2, 0, 1),
        ("expectile", 2, 2, 0, 1),
        ("log_loss", 1, 0, -0.5, 0.25),
        ("poisson_deviance", 0, 0, 2, 2),
        ("poisson_deviance", 1, 0, 0, 2),
        ("gamma_deviance", 1, 0, 0, 2),
        ("tweedie_deviance", 0, 0, 2, 1),
        ("tweedie_deviance", 1, 0, 0, 2),
    ],
)
def test_a_kink_has_the_middle_slope_and_the_curvature_on_its_right(
    name, y, raw, slope, curvature, back_end
):
    y, raw, w = as_arrays([float(y)], [float(raw)], [1.0])
    g, h = ls.get(name).gradient_hessian(y, raw, sample_weight=w)
    assert g == close([slope], abs=1e-15)
    assert h == close([curvature], abs=1e-15)


def test_tied_rivals_share_the_slope_of_the_multiclass_hinge(back_end):
    y, raw, w = as_arrays([0], [[0.0, 1.0, 1.0, -3.0]], [1.0])
    g, h = ls.hinge.gradient_hessian(y, raw, sample_weight=w)
    assert g.tolist() == [[-1, 0.5, 0.5, 0]]
    assert not h.any()


class TestArguments:
    @pytest.mark.parametrize("dtype", [np.float64, np.float32])
    @pytest.mark.parametrize("shape", [(37,), (37, 3)], ids=str)
    def test_buffers_are_filled_and_returned(self, dtype, shape, back_end):
        rng = np.random.default_rng(0)
        y, raw = rng.integers(0, 2, 37), rng.normal(size=shape)
        p = special.softmax(raw, axis=1) if raw.ndim == 2 else special.expit(raw)
        out = np.full(shape, np.nan, dtype), np.full(shape, np.nan, dtype)
        g, h = ls.log_loss.gradient_hessian(y, raw, out=out)
        assert g is out[0]
        assert h is out[1]
        rel = 100 * float(np.finfo(dtype).eps)
        assert g == close(p - (np.eye(3)[y] if raw.ndim == 2 else y), rel=rel)
        assert h == close(p * (1 - p), rel=rel)

    def test_strided_buffers(self, back_end):
        y, raw = np.arange(40.0), np.ones(40)
        both = np.full((40, 2), np.nan)
        ls.mse.gradient_hessian(y, raw, out=(both[:, 0], both[:, 1]))
        assert both.tolist() == [[2 * (1 - truth), 2] for truth in y]

    @pytest.mark.parametrize(
        "bad",
        [np.zeros(31), np.zeros(33), np.zeros(32, int), np.broadcast_to(0.0, 32), [0.0] * 32],
        ids=["short", "long", "integers", "read-only", "list"],
    )
    def test_unfit_buffers_are_refused(self, bad, back_end):
        with refuses("out"):
            ls.mse.gradient_hessian(np.ones(32), np.ones(32), out=(np.zeros(32), bad))

    @pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 2)], ids=str)
    def test_results_are_shaped_like_the_scores(self, shape):
        g, h = ls.mse.gradient_hessian(np.ones(shape), np.full(shape, 4))
        assert g.shape == h.shape == shape
        assert (g == 6).all()
        assert (h == 2).all()

    def test_labels_are_read_as_in_scoring(self):
        g, _ = ls.log_loss.gradient_hessian(["ham", "spam"], [0, 0], pos_label="spam")
        assert g.tolist() == [0.5, -0.5]
        assert ls.hinge.gradient_hessian([0, 1], [0, 0])[0].tolist() == [1, -1]

    def test_a_row_of_no_weight_has_no_slope_even_if_its_loss_is_infinite(self, back_end):
        y, raw, w = as_arrays([0.0, 2.0], [1.0, 3.0], [0.0, 1.0])
        g, h = ls.mape.gradient_hessian(y, raw, sample_weight=w)
        assert g == close(w / 2)
        assert not h.any()

    @pytest.mark.parametrize(
        ("position", "value"), [(0, math.nan), (0, -1), (1, math.nan), (2, -1)]
    )
    def test_bad_rows_are_refused(self, position, value, back_end):
        arrays = np.ones((3, 32))
        arrays[position, 17] = value
        with refuses("1 row", r"\b17\b"):
            ls.poisson_deviance.gradient_hessian(*arrays[:2], sample_weight=arrays[2])


class TestLinks:
    @pytest.mark.parametrize(
        ("link", "names"),
        [
            ("identity", "mae mse rmse huber pinball expectile mape hinge squared_hinge"),
            ("log", "poisson_deviance gamma_deviance tweedie_deviance"),
            ("logit", "log_loss focal brier"),
        ],
    )
    def test_declared_links(self, link, names):
        assert all(ls.get(name).link == link for name in names.split())

    def test_links_and_their_inverses(self):
        p = np.array([0.1, 0.5, 0.8])
        for objective, raw in [
            (ls.mse, p),
            (ls.poisson_deviance, np.log(p)),
            (ls.log_loss, special.logit(p)),
            (ls.msle, np.log1p(p)),
            (ls.msle.with_params(offset=2), np.log(2 + p)),
        ]:
            assert objective.link(p) == close(raw, abs=1e-15)
            assert objective.link.inverse(raw) == close(p)

    @subjects(takes_a_plain_truth, all_params=True, compiled=TYPICAL)
    def test_raw_scores_score_as_their_predictions_do(self, subject, back_end):
        y, raw, w = subject.raw_sample()
        expected = subject.reference(y, subject.metric.link.inverse(raw), w)
        assert subject(y, raw, sample_weight=w, raw=True) == close(expected)


class TestBestConstant:
    @subjects(takes_a_plain_truth, all_params=True, compiled=TYPICAL)
    def test_no_other_constant_does_better(self, subject, back_end):
        y, p, w = subject.sample(21)
        y = np.abs(y) if subject.metric.link == "log" else y
        beside = {"sample_weight": w, **subject.columns(y)}

        def cost(constant):
            return subject.reference(y, np.broadcast_to(constant, p.shape), w)

        best = ls.get(subject.name).best_constant(y, **beside, **subject.params)
        assert type(best) is (float if p.ndim == 1 else np.ndarray)
        steps = 1e-5 * np.eye(np.size(best)).squeeze(axis=() if p.ndim > 1 else 0)
        rival = min(map(cost, [*(best - steps), *(best + steps), *p[:5]]))
        assert cost(best) <= rival + 1e-14 * abs(rival)
        raw = subject.metric.best_constant(y, **beside, raw=True)
        assert raw == close(subject.metric.link(best), rel=1e-9)

    def test_means_medians_and_quantiles(self):
        y = np.random.default_rng(0).gamma(2, 3, 101)
        for objective in (ls.mse, ls.rmse, ls.poisson_deviance, ls.gamma_deviance):
            assert objective.best_constant(y) == close(y.mean())
        assert ls.mae.best_constant(y) == np.median(y)
        quantile = np.quantile(y, 0.9, method="inverted_cdf")
        assert ls.pinball.best_constant(y, alpha=0.9) == quantile
        assert ls.msle.best_constant(y, offset=0) == close(np.exp(np.log(y).mean()))
        assert ls.log_loss.best_constant([0, 1, 1, 1], raw=True) == close(math.log(3))

    def test_several_outputs_and_classes(self):
        assert ls.mae.best_constant([[1, 10], [2, 30], [9, 20]]) == close([2, 20])
        y, shares = np.eye(3)[[0, 1, 1, 2]], [0.25, 0.5, 0.25]
        assert ls.log_loss.best_constant(y) == close(shares)
        assert ls.brier.best_constant(y) == close(shares, rel=1e-6)
        assert ls.log_loss.best_constant(list("abbc"), labels=list("cba")) == close(shares)
        assert special.softmax(ls.log_loss.best_constant(y, raw=True)) == close(shares)

    @pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
    def test_found_numerically_for_a_custom_loss_in_any_units(self, scale):
        y = np.random.default_rng(0).gamma(2, 3, 101)
        quartic = ls.objective(lambda y, p: (y - p) ** 4)
        root = optimize.brentq(lambda c: np.sum((y - c) ** 3), y.min(), y.max())
        assert quartic.best_constant(scale * y) == close(scale * root, rel=1e-8)
        absolute = ls.objective(lambda y, p: abs(y - p))
        assert absolute.best_constant(scale * y) == close(scale * np.median(y), rel=1e-8)
        poisson = ls.objective(lambda y, p: p - y * np.log(p), link="log")
        assert poisson.best_constant(scale * y) == close(scale * y.mean(), rel=1e-8)

    def test_it_may_lie_outside_the_targets(self):
        overshoot = ls.objective(lambda y, p: (p - y - 100) ** 2)
        assert overshoot.best_constant([1, 2, 3]) == close(102, rel=1e-8)

    def test_bad_input_is_refused(self):
        with refuses("missing"):
            ls.mae.best_constant([1, math.nan])
        with refuses("empty|no rows"):
            ls.mse.best_constant([])


class TestMetricsDoNotTrain:
    @subjects(lambda metric: not is_objective(metric) and metric.name != "dice")
    def test_the_error_names_an_objective(self, subject):
        y, p, _ = subject.sample()
        objectives = "|".join(m.name for m in ls.metrics() if is_objective(m))
        with refuses(subject.name, rf"\b({objectives})\b", error=ls.NotAnObjectiveError):
            subject.metric.gradient_hessian(y, p)

    @pytest.mark.parametrize(("name", "instead"), [("r2", "mse"), ("roc_auc", "log_loss")])
    def test_what_to_use_instead(self, name, instead):
        from lossmith.catalog import get_objective

        with refuses(instead, error=ls.NotAnObjectiveError):
            get_objective(name)
        with refuses(instead, error=ls.NotAnObjectiveError):
            0.5 * ls.get(name)
