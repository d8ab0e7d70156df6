"""Likelihoods and CRPS against SciPy, scoringrules and mpmath, in the tails too."""

import numpy as np
import pytest
import scoringrules
from scipy import integrate, stats

import lossmith as ls
import references
from support import Subject, close, refuses, running_on

FAMILIES = {
    "normal_nll": stats.norm,
    "tobit_nll": stats.norm,
    "normal_crps": stats.norm,
    "lognormal_nll": lambda m, s: stats.lognorm(s, scale=np.exp(m)),
    "lognormal_crps": lambda m, s: stats.lognorm(s, scale=np.exp(m)),
    "laplace_nll": stats.laplace,
    "student_t_nll": lambda location, scale: stats.t(4, location, scale),
    "gamma_nll": lambda mean, shape: stats.gamma(shape, scale=mean / shape),
    "negative_binomial_nll": lambda mean, size: stats.nbinom(size, size / (size + mean)),
    "weibull_nll": lambda scale, shape: stats.weibull_min(shape, scale=scale),
}
P = np.random.default_rng(0).uniform(0.5, 3, (50, 2))


@pytest.mark.parametrize("name", [name for name in FAMILIES if name.endswith("nll")])
def test_likelihoods_match_scipy(name):
    family = FAMILIES[name](*P.T)
    y = family.rvs(random_state=1)
    columns = Subject(name, {}).columns(y)
    density = family.logpmf(y) if "binomial" in name else family.logpdf(y)
    censored = columns.get("censored", 0 * y)
    expected = np.select([censored > 0, censored < 0], [family.logsf(y), family.logcdf(y)], density)
    with running_on("arrays"):
        assert ls.get(name)(y, P, reduction="none", **columns) == close(-expected, abs=1e-13)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_declared_quantiles_are_those_of_the_distribution(name):
    levels = np.array([1e-6, 0.1, 0.5, 0.999])
    expected = FAMILIES[name](*P.T).ppf(levels[:, None]).T
    objective = ls.get(name)
    assert objective.quantiles(P, levels) == close(expected, rel=1e-9)
    raw = objective.with_params(raw=True).quantiles(objective.link(P), 0.1)
    assert raw == close(expected[:, 1], rel=1e-9)


def test_quantiles_of_counts_that_are_all_but_poisson():
    found = ls.negative_binomial_nll.quantiles([[20, 1e30]], [0.1, 0.9])
    assert found.tolist() == [stats.poisson.ppf([0.1, 0.9], 20).tolist()]


def test_quantiles_need_a_distribution_and_valid_input():
    with refuses("no distribution"):
        ls.mse.quantiles([1], [0.5])
    with refuses("sd", "1 row"):
        ls.normal_nll.quantiles([[0, 1], [0, -1]], [0.5])
    with refuses("levels", "between 0 and 1"):
        ls.normal_nll.quantiles(P, [5, 95])


@pytest.mark.parametrize("name", ["normal_crps", "lognormal_crps"])
def test_crps_is_its_integral_and_matches_scoringrules(name):
    y = np.random.default_rng(1).gamma(2, 2, len(P))
    peer = getattr(scoringrules, f"crps_{name.removesuffix('_crps')}")
    assert ls.get(name)(y, P) == close(peer(y, *P.T, backend="numpy").mean(), rel=1e-11)
    family = FAMILIES[name](0.3, 0.7)
    below = integrate.quad(lambda x: family.cdf(x) ** 2, family.ppf(0), 2)[0]
    above = integrate.quad(lambda x: family.sf(x) ** 2, 2, np.inf)[0]
    assert ls.get(name)([2.0], [[0.3, 0.7]]) == close(below + above, rel=1e-8)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("normal_nll", [(1e9, 0, 1), (1e-150, 0, 1e-150), (1e150, -1e150, 1e149)]),
        ("normal_crps", [(1e9, 0, 1), (-40, 0, 1), (0, 0, 1e-150), (1, 0, 1e150)]),
        ("lognormal_nll", [(1e-300, 0, 1), (1e300, 600, 30)]),
        ("lognormal_crps", [(0, 1, 2), (1e-30, 0, 1), (1e30, 0, 1), (2, 0, 45), (1.001, 0, 0.01)]),
        ("laplace_nll", [(1e200, 0, 1), (0, 0, 1e-300)]),
        ("student_t_nll", [(1e100, 0, 1), (1e-9, 0, 1e-50)]),
        ("gamma_nll", [(1e-200, 1, 0.01), (1e9, 1, 2), (1.000001, 1, 1e12), (3, 2, 1e-12)]),
        ("negative_binomial_nll", [(0, 1e-12, 5), (3, 2, 1e15), (1000, 2, 1e-9), (0, 1e9, 0.1)]),
        ("tobit_nll", [(y + 0.1 * k, 0, 1) for y in (-1e5, -30, 30, 1e5) for k in range(4)]),
        ("weibull_nll", [(1e-100, 1, 3), (2e-100, 1, 3), (1e20, 1, 5), (1e300, 1e-300, 0.01)]),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_the_tails_match_mpmath(name, rows, back_end):
    subject, (y, *outputs) = Subject(name, {}), np.array(rows, float).T
    p = np.column_stack(outputs)
    with references.mp.workdps(400):
        expected = np.array(references.row_losses(name, y, p, subject.columns(y)), float)
    assert subject(y, p, reduction="none") == close(expected, rel=1e-11)


@pytest.mark.parametrize(
    ("name", "y", "raw"),
    [
        ("negative_binomial_nll", [0, 3, 40], [1, 20]),
        ("gamma_nll", [0.999, 1.002], [0, 14]),
        ("lognormal_crps", [0, 1e-9, 1e9], [0.5, 0.1]),
        ("normal_crps", [-1e6, 35], [0, 0]),
        ("tobit_nll", np.r_[-300:300:12j], [0, 0]),
        ("student_t_nll", [1e12], [0, -5]),
        ("normal_nll", [-1e12, 1e-9], [0, -5]),
        ("lognormal_nll", [1e-300, 1e300], [3, -5]),
        ("laplace_nll", [-1e12, 1e-3], [0, -5]),
        ("weibull_nll", np.geomspace(1e-30, 1e6, 8), [0.5, 1.5]),
    ],
)
def test_derivatives_in_the_tails_match_mpmath(name, y, raw):
    subject, raw = Subject(name, {}), np.tile(raw, (len(y), 1))
    with running_on("arrays"):
        found = subject.metric.gradient_hessian(y, raw, **subject.columns(y))
    exact = references.derivatives(subject.loss_of_raw(), y, raw, 100)
    assert np.array(found) == close(np.array(exact), rel=1e-8, abs=1e-13)


def test_student_t_nears_the_normal():
    assert ls.student_t_nll([3], [[1, 2]], df=1e15) == close(-stats.norm.logpdf(3, 1, 2))


def test_a_flag_is_a_whole_number():
    with refuses("censored", r"\{0, 1\}", "1 row"):
        ls.weibull_nll([1, 2], [[1, 1]] * 2, censored=[1, 0.5])
    with refuses("censored", "1 row"):
        (2 * ls.weibull_nll)([1, 2], [[1, 1]] * 2, censored=[1, 0.5])


def test_several_outputs_make_no_curve():
    with refuses("several outputs"):
        ls.plot_loss("normal_nll")


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_best_constant_is_the_maximum_likelihood_in_any_units(unit):
    y = unit * np.random.default_rng(0).gamma(2, 3, 200)
    assert ls.normal_nll.best_constant(y) == close([y.mean(), y.std()], rel=1e-7)
    logs = np.log(y)
    assert ls.lognormal_nll.best_constant(y) == close([logs.mean(), logs.std()], rel=1e-7)
    shape = stats.gamma.fit(y / unit, floc=0)[0]
    assert ls.gamma_nll.best_constant(y) == close([y.mean(), shape], rel=1e-7)
    shape, _, scale = stats.weibull_min.fit(y / unit, floc=0)
    assert ls.weibull_nll.best_constant(y, censored=0) == close([unit * scale, shape], rel=1e-4)
    meanlog, sdlog = ls.lognormal_crps.best_constant(y / unit)
    assert ls.lognormal_crps.best_constant(y) == close([meanlog + np.log(unit), sdlog], rel=1e-6)


def test_counts_that_vary_less_than_poissons_still_have_a_finite_start():
    y = np.random.default_rng(0).binomial(10, 0.5, 200)
    mean, size = ls.negative_binomial_nll.best_constant(y)
    assert mean == close(y.mean(), rel=1e-7)
    assert 1e6 < size < np.inf


class TestEnsembles:
    @pytest.mark.parametrize("members", [2, 3, 13, 50, 64, 65, 300])
    def test_they_match_scoringrules(self, members):
        rng = np.random.default_rng(members)
        y, x = rng.normal(size=300).round(1), rng.normal(size=(300, members)).round(1)
        given = x.copy()
        with running_on("kernels" if members in (13, 65) else "arrays"):
            for fair, estimator in ((False, "qd"), (True, "pwm")):
                expected = scoringrules.crps_ensemble(y, x, estimator=estimator, backend="numpy")
                assert ls.ensemble_crps(y, x, fair=fair) == close(expected.mean())
        assert (x == given).all()

    def test_far_from_zero_no_digits_are_lost(self):
        y, x, _ = Subject("ensemble_crps", {}).sample()
        y, x = y + 1e12, x + 1e12
        assert ls.ensemble_crps(y, x) == close(references.value("ensemble_crps", y, x))

    def test_one_member(self):
        assert ls.ensemble_crps([1, 5], [2, 2]) == 2
        with refuses("two members"):
            ls.ensemble_crps([1, 5], [2, 2], fair=True)

    @pytest.mark.parametrize("members", [5, 70])
    def test_a_missing_member_is_not_sorted_away(self, members):
        x = np.ones((3, members))
        x[1, 2] = np.nan
        with refuses("y_pred", "missing", "row 1"):
            ls.ensemble_crps(np.zeros(3), x)

    def test_models_must_have_as_many_members(self):
        with refuses("same number of columns"):
            ls.evaluate([0], {"a": [[1, 2]], "b": [[1, 2, 3]]}, ["ensemble_crps"])


@pytest.mark.parametrize("value", [1.0, 3.0, 7.5, 1e-5])
def test_a_gamma_with_no_spread_fits_a_constant_target(value):
    mean, shape = ls.gamma_nll.best_constant([value] * 3)
    assert mean == close(value, 1e-9)
    assert shape > 1e15  # any spread is that of rounding
