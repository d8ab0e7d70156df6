"""`solver="auto"` comes within 1e-6 of the best value that other solvers find.

Warnings are errors, so none of these fits may complain that it did not converge.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, sparse, special
from sklearn import linear_model, svm
from threadpoolctl import threadpool_limits

import lossmith as ls
import optima
from optima import Loss, Task, linear, over_classes, positive, shortfalls, size
from support import close, is_objective


@ls.objective
def with_abs(y, p):
    return abs(y - p) + 0.3 * (y - p)


@ls.objective
def with_maximum(y, p):
    return np.maximum(np.maximum(3 * (y - p), p - y), 4 * (p - y) - 2)


@ls.objective
def with_where(y, p):
    return np.where(y > p, 4 * (y - p), p - y)


@ls.objective
def line_or_square(y, p):
    return np.where(y > p, 2 * (y - p), (y - p) ** 2)


@ls.objective
def linex(y, p):
    return np.exp((p - y) / 2) - (p - y) / 2 - 1


@ls.objective(link="log")
def log_link(y, p):
    return y / p + np.log(p) + 1


@ls.objective(link="log")
def kinked_log_link(y, p):
    return abs(np.log(y) - np.log(p))


@ls.objective(task="margin")
def exponential(y, score):
    return np.exp(-y * score)


@ls.objective(task="margin")
def own_hinge(y, score):
    return np.where(y * score < 1, 1 - y * score, 0)


@dataclass(frozen=True)
class Case:
    objective: object
    target: str | int  # a kind of number, or a count of classes
    loss: Loss


MSE = Loss(lambda y, z: (y - z) ** 2)
MSLE = Loss(lambda y, z: (np.log1p(y) - z) ** 2)
REGRESSION = {
    "mse": ("real", MSE),
    "rmse": ("real", MSE),
    "mae": ("real", linear(lambda y, z: [y - z, z - y])),
    "huber": ("real", Loss(lambda y, z: optima.huber(y - z, 1))),
    "huber(delta=0.05)": ("real", Loss(lambda y, z: optima.huber(y - z, 0.05))),
    "pseudo_huber": ("real", Loss(lambda y, z: (y - z) ** 2 / (np.sqrt(1 + (y - z) ** 2) + 1))),
    "log_cosh": (
        "real",
        Loss(lambda y, z: size(y - z) + np.log(0.5 + np.exp(-2 * size(y - z)) / 2)),
    ),
    "pinball(alpha=0.9)": ("real", linear(lambda y, z: [0.9 * (y - z), 0.1 * (z - y)])),
    "expectile(alpha=0.9)": (
        "real",
        Loss(lambda y, z: 0.9 * positive(y - z) ** 2 + 0.1 * positive(z - y) ** 2),
    ),
    "epsilon_insensitive": ("real", linear(lambda y, z: [y - z - 0.1, z - y - 0.1, 0 * z])),
    "msle": ("count", MSLE),
    "rmsle": ("count", MSLE),
    "mape": ("amount", linear(lambda y, z: [1 - z / y, z / y - 1])),
    "poisson_deviance": (
        "count",
        Loss(lambda y, z: 2 * (special.xlogy(y, y) - y * z - y + np.exp(z))),
    ),
    "gamma_deviance": ("amount", Loss(lambda y, z: 2 * (z - np.log(y) + y * np.exp(-z) - 1))),
    "tweedie_deviance": ("count", Loss(lambda y, z: optima.tweedie(y, z, 1.5))),
}
CLASSIFICATION = {
    "log_loss": over_classes(lambda truth, log_p: -truth * log_p),
    "focal": over_classes(lambda truth, log_p: -truth * (1 - np.exp(log_p)) ** 2 * log_p),
    "brier": over_classes(optima.squared_errors),
    "hinge": linear(shortfalls),
    "squared_hinge": Loss(pieces=lambda y, z: positive(shortfalls(y, z)) ** 2),
}
CUSTOM = [
    (with_abs, "real", linear(lambda y, z: [1.3 * (y - z), 0.7 * (z - y)])),
    (with_maximum, "real", linear(lambda y, z: [3 * (y - z), z - y, 4 * (z - y) - 2])),
    (with_where, "real", linear(lambda y, z: [4 * (y - z), z - y])),
    (line_or_square, "real", Loss(pieces=lambda y, z: [2 * (y - z), positive(z - y) ** 2])),
    (linex, "real", Loss(lambda y, z: np.exp((z - y) / 2) - (z - y) / 2 - 1)),
    (log_link, "amount", Loss(lambda y, z: y * np.exp(-z) + z + 1)),
    (kinked_log_link, "amount", linear(lambda y, z: [np.log(y) - z, z - np.log(y)])),
    (exponential, 2, Loss(lambda y, z: np.exp((1 - 2 * y) * z))),
    (own_hinge, 2, linear(shortfalls)),
]
CASES = {
    **{name: Case(name, *rest) for name, rest in REGRESSION.items()},
    **{f"{name}-{k}": Case(name, k, loss) for name, loss in CLASSIFICATION.items() for k in (2, 3)},
    **{objective.name: Case(objective, *rest) for objective, *rest in CUSTOM},
    "weighted_sum": Case(
        0.2 * ls.mse + 2 * ls.mae,
        "real",
        Loss(lambda y, z: 0.2 * (y - z) ** 2, lambda y, z: [2 * (y - z), 2 * (z - y)]),
    ),
}

# One of each build, for rules that do not depend on the formula.
TYPICAL = [
    "mse",
    "mae",
    "huber",
    "poisson_deviance",
    "log_loss-2",
    "log_loss-3",
    "hinge-2",
    "hinge-3",
]
PENALTIES = {"plain": {}, "l1": {"l1": 0.03}, "l2": {"l2": 0.1}, "both": {"l1": 0.03, "l2": 0.1}}
UNITS = np.array([1e-6, 1e6, 1, 1e3])


def each(argument, values):
    return pytest.mark.parametrize(argument, list(values))


@pytest.fixture(autouse=True, scope="module")
def _one_blas_thread():
    """Threads slow the reference solvers down many times over on matrices this small."""
    with threadpool_limits(1):
        yield


def make(name, rows=60, features=4, *, weighted=False, density=1.0, **options):
    """Correlated features of which two matter, and a target with noise that no model removes."""
    case, rng = CASES[name], np.random.default_rng(0)
    X = rng.normal(0.3, 1, (rows, features)) + rng.normal(0, 0.5, (rows, 1))
    X *= rng.random(X.shape) < density
    signal = 0.7 * X[:, 0] - 0.5 * X[:, 1]
    match case.target:
        case "real":
            y = 1 + 2 * signal + rng.standard_t(4, rows)
        case "count":
            y = rng.poisson(np.exp(0.5 + signal))
        case "amount":
            y = rng.gamma(4, np.exp(signal) / 2)
        case classes:
            y = np.argmax(np.outer(signal, range(classes)) + rng.gumbel(size=(rows, classes)), 1)
    weights = rng.uniform(1, 9, rows) * (np.arange(rows) % 10 > 0) if weighted else None
    return Task(case.loss, X, y, weights, scores=3 if case.target == 3 else 1, **options)


def fit(name, task, form=np.asarray):
    case = CASES[name]
    estimator = ls.LinearRegressor if isinstance(case.target, str) else ls.LinearClassifier
    model = estimator(case.objective, l1=task.l1, l2=task.l2, fit_intercept=task.fit_intercept)
    return model.fit(form(task.X), task.y, sample_weight=task.weights)


def check(name, task, form=np.asarray, *, best=None):
    model = fit(name, task, form)
    best = task.optimum() if best is None else best
    excess = task.value(model.coef_, model.intercept_) / best - 1
    assert excess < 1e-6
    assert excess > -1e-4, "the reference is too far from the optimum to prove anything"
    assert task.fit_intercept or not np.any(model.intercept_)


def test_every_objective_of_the_catalogue_is_here():
    covered = {name.partition("(")[0] for name in REGRESSION | CLASSIFICATION}
    assert covered == {metric.name for metric in ls.metrics() if is_objective(metric)}


@each("penalty", PENALTIES)
@each("name", CASES)
def test_optimum(name, penalty):
    check(name, make(name, **PENALTIES[penalty]))


@each("name", CASES)
def test_weights(name):
    check(name, make(name, weighted=True))


@each("penalty", ["plain", "both"])
@each("name", TYPICAL)
def test_no_intercept(name, penalty):
    check(name, make(name, weighted=True, fit_intercept=False, **PENALTIES[penalty]))


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (sparse.csr_array, {}),
        (sparse.csc_matrix, {"l1": 0.01, "weighted": True}),
        (sparse.coo_array, {"l2": 0.1, "fit_intercept": False}),
    ],
    ids=["csr", "csc", "coo"],
)
@each("name", TYPICAL)
def test_sparse_features(name, form, options):
    check(name, make(name, density=0.5, **options), form)


@pytest.mark.parametrize(
    ("penalty", "form"), [("l1", np.asarray), ("l2", np.asarray), ("both", sparse.csr_array)]
)
@each("name", TYPICAL)
def test_more_features_than_rows(name, penalty, form):
    check(name, make(name, rows=15, features=24, **PENALTIES[penalty]), form)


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


@each("name", [*TYPICAL, "with_where", "weighted_sum"])
def test_l1_gives_exact_zeros(name):
    task = make(name, features=12, l1=0.05)
    unused = np.abs(task.solution()[0]) < 1e-7
    assert 0 < unused.sum() < unused.size
    np.testing.assert_array_equal(fit(name, task).coef_.reshape(unused.shape) == 0, unused)


@each("name", TYPICAL)
def test_a_strong_l1_leaves_only_the_intercept(name):
    task = make(name, l1=100)
    assert not fit(name, task).coef_.any()
    check(name, task)


@each("name", TYPICAL)
def test_nearly_collinear_features(name):
    """Mixing the columns changes nothing that an unpenalised model can reach."""
    task = make(name)
    mixing = np.outer([1, 0, 0, 0], np.ones(4)) + np.diag([0, 1e-6, 1e-4, 1e-2])
    check(name, replace(task, X=task.X @ mixing), best=task.optimum())


def with_many_rows(name):
    """Rows sorted by target, and a feature so rare that a sample of them would miss it."""
    task = make(name, rows=12_000)
    rare = np.arange(len(task.y)) % 1500 == 701
    order = np.argsort(task.y)
    return replace(task, X=np.c_[task.X[order], rare], y=task.y[order])


@each("name", [name for name in TYPICAL if not CASES[name].loss.pieces])
def test_many_rows(name):
    check(name, with_many_rows(name))


def test_many_rows_of_median_regression():
    """The dual of the linear program has the same optimum, and a constraint for each column."""
    task = with_many_rows("mae")
    columns = sm.add_constant(task.X).T
    dual = optimize.linprog(
        -task.y, A_eq=columns, b_eq=np.zeros(len(columns)), bounds=(-1, 1), method="highs-ipm"
    )
    check("mae", task, best=-dual.fun / len(task.y))


@pytest.mark.parametrize(
    ("name", "options", "peer"),
    [
        ("mse", {"l2": 0.1}, linear_model.Ridge(5)),
        ("mse", {"l1": 0.1}, linear_model.Lasso(0.05, tol=1e-10, max_iter=10**5)),
        ("log_loss-2", {"l2": 0.01}, linear_model.LogisticRegression(tol=1e-8)),
        ("hinge-2", {"l2": 0.01}, svm.SVC(kernel="linear", tol=1e-9)),
    ],
    ids=["ridge", "lasso", "logistic", "svm"],
)
def test_thousands_of_sparse_features(name, options, peer):
    task = make(name, rows=100, features=2000, density=0.02, **options)
    peer.fit(task.X, task.y)
    check(name, task, sparse.csr_array, best=task.value(peer.coef_, peer.intercept_))


ROWS = 400
PEERS = {
    "ridge": ("mse", {"l2": 0.1}, linear_model.Ridge(0.05 * ROWS)),
    "lasso": ("mse", {"l1": 0.1}, linear_model.Lasso(0.05, tol=1e-12)),
    "elastic net": ("mse", {"l1": 0.1, "l2": 0.1}, linear_model.ElasticNet(0.1, tol=1e-12)),
    "quantile": (
        "pinball(alpha=0.9)",
        {"l1": 0.01},
        linear_model.QuantileRegressor(quantile=0.9, alpha=0.01),
    ),
    "poisson": (
        "poisson_deviance",
        {"l2": 0.1},
        linear_model.PoissonRegressor(alpha=0.05, tol=1e-8),
    ),
    "logistic": ("log_loss-2", {"l2": 1 / ROWS}, linear_model.LogisticRegression(tol=1e-8)),
    "multinomial": ("log_loss-3", {"l2": 1 / ROWS}, linear_model.LogisticRegression(tol=1e-8)),
    "svm": ("hinge-2", {"l2": 1 / ROWS}, svm.SVC(kernel="linear", tol=1e-8)),
    "crammer and singer": (
        "hinge-3",
        {"l2": 10 / ROWS, "fit_intercept": False},
        svm.LinearSVC(
            C=0.1,
            multi_class="crammer_singer",
            fit_intercept=False,
            tol=1e-7,
            max_iter=10**6,
            random_state=0,
        ),
    ),
}


@each("peer", PEERS)
def test_against_scikit_learn(peer):
    name, options, model = PEERS[peer]
    task = make(name, ROWS, 10, **options)
    model.fit(task.X, task.y)
    check(name, task, best=task.value(model.coef_, model.intercept_))


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("mse", sm.families.Gaussian()),
        ("poisson_deviance", sm.families.Poisson()),
        ("gamma_deviance", sm.families.Gamma(sm.families.links.Log())),
        ("tweedie_deviance", sm.families.Tweedie(var_power=1.5)),
        ("log_loss-2", sm.families.Binomial()),
    ],
)
def test_against_statsmodels(name, family):
    task = make(name, ROWS, 10)
    intercept, *coef = sm.GLM(task.y, sm.add_constant(task.X), family).fit(tol=1e-12).params
    check(name, task, best=task.value(coef, intercept))
    assert np.ravel(fit(name, task).coef_) == close(coef, abs=1e-5)
