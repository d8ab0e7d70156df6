"""The optimum is reached whatever the units, offsets, ties, outliers and correlations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from models.linear.tasks import CASES, PENALTIES, TYPICAL, check, each, make

UNITS = np.array([1e-6, 1e6, 1, 1e3])


@each("name", CASES)
def test_features_in_any_units_and_far_from_zero(name):
    task = make(name)
    check(
        name, replace(task, X=(task.X + np.array([1e6, 0, -1e7, 1e4])) * UNITS), best=task.optimum()
    )


@each("form", [np.asarray, sparse.csr_array])
@each("penalty", ["l1", "l2"])
@each("name", TYPICAL)
def test_penalties_apply_in_the_units_of_the_features(name, penalty, form):
    task = make(name, **PENALTIES[penalty])
    check(name, replace(task, X=(task.X + np.array([0, 1e3, 1e6, 0])) * UNITS), form)


@each("unit", [1e-6, 1e6])
@each("penalty", ["plain", "both"])
@pytest.mark.parametrize(
    ("name", "degree"),
    [
        *[(name, 2) for name in ("mse", "expectile(alpha=0.9)")],
        *[(name, 1) for name in ("mae", "pinball(alpha=0.9)", "with_abs", "with_where")],
        ("mape", 0),
    ],
)
def test_target_in_any_units(name, degree, penalty, unit):
    """The coefficients grow with the unit, and the loss with a power of it."""
    task = make(name, **PENALTIES[penalty])
    l1, l2 = task.l1 * unit ** (degree - 1), task.l2 * unit ** (degree - 2)
    check(name, replace(task, y=task.y * unit, l1=l1, l2=l2), best=task.optimum() * unit**degree)


@each("unit", [1e-6, 1e6])
@pytest.mark.parametrize(
    ("name", "degree"),
    [
        ("poisson_deviance", 1),
        ("tweedie_deviance", 0.5),
        ("gamma_deviance", 0),
        ("kinked_log_link", 0),
    ],
)
def test_target_in_any_units_with_a_log_link(name, degree, unit):
    """Only the intercept moves."""
    task = make(name, l1=0.03)
    scaled = replace(task, y=task.y * unit, l1=task.l1 * unit**degree)
    check(name, scaled, best=task.optimum() * unit**degree)


@pytest.mark.parametrize(
    ("name", "unit", "limit"),
    [
        *[
            (name, 1e6, "mae")
            for name in ("huber", "pseudo_huber", "log_cosh", "epsilon_insensitive")
        ],
        *[(name, 1e-6, "mse") for name in ("huber", "pseudo_huber")],
        ("weighted_sum", 1e6, "mse"),
        ("weighted_sum", 1e-6, "mae"),
    ],
)
def test_target_in_units_that_turn_one_loss_into_another(name, unit, limit):
    task = make(name)
    coef, intercept = make(limit).solution()
    scaled = replace(task, y=task.y * unit)
    check(name, scaled, best=scaled.value(coef * unit, intercept * unit))


@each("name", [name for name, case in CASES.items() if case.target == "real"])
def test_target_far_from_zero(name):
    task = make(name, l1=0.03)
    check(name, replace(task, y=task.y + 1e8), best=task.optimum())


@each("name", ["mae", "pinball(alpha=0.9)", "hinge-2", "hinge-3"])
def test_ties_put_many_rows_on_a_kink(name):
    task = make(name, rows=200)
    check(name, replace(task, X=np.sign(task.X), y=np.round(task.y)))


@each("name", ["mse", "mae", "huber", "pinball(alpha=0.9)"])
def test_outliers_of_any_size(name):
    task = make(name)
    task.y[:3] = 1e4, -1e3, 1e2
    check(name, task)


@each("name", TYPICAL)
def test_nearly_collinear_features(name):
    """Mixing the columns changes nothing that an unpenalised model can reach."""
    task = make(name)
    mixing = np.outer([1, 0, 0, 0], np.ones(4)) + np.diag([0, 1e-6, 1e-4, 1e-2])
    check(name, replace(task, X=task.X @ mixing), best=task.optimum())
