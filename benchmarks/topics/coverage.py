"""How often intervals hold the truth, and how often tests reject it, in simulated trials."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, gamma, softmax

import lossmith as ls
from benchmarks.harness import Check, section

ROWS, TRIALS, POPULATION = 200, 2000, 2_000_000
BOOTSTRAP_TRIALS, BOOTSTRAP_ROUNDS = 200, 99
ERRORS = {
    "normal": lambda random, size: random.normal(size=size),
    "Laplace": lambda random, size: random.laplace(scale=0.5**0.5, size=size),
}
OPTIONS = {
    "adjusted_r2": "(n_features=1)",
    "recall_at_precision": "(precision=0.7)",
    "top_k_accuracy": "(k=1)",
}
MACRO = ["precision", "recall", "f1", "roc_auc", "average_precision"]


@dataclass(frozen=True)
class Coverage:
    metric: str
    shares: list  # for each kind of error: ours, and the percentile bootstrap's

    HEADER = ("Metric", *(x for kind in ERRORS for x in (kind, "bootstrap")), "Target", "Result")

    def lines(self):
        met = all(0.92 <= ours <= 0.98 for ours, _ in self.shares)
        figures = (f"{share:.3f}" for pair in self.shares for share in pair)
        (line,) = Check(self.metric, "", "0.92 to 0.98", met).lines()
        yield line[0], *figures, *line[2:]


def regression(random, error, rows):
    p = random.uniform(20, 26, rows)
    return p + error(random, rows), p


def binary(random, error, rows):
    signal = random.normal(-0.4, 1, rows)
    return (signal + error(random, rows) > 0).astype(int), expit(1.7 * signal)


def three_classes(random, error, rows):
    signal = random.normal([0.3, 0, -0.3], 1, (rows, 3))
    return (signal + error(random, (rows, 3))).argmax(axis=1), softmax(1.3 * signal, axis=1)


def distributions(random, error, rows):
    signal = random.normal(size=(rows, 3))
    return softmax(signal + error(random, (rows, 3)) / 2, axis=1), softmax(signal, axis=1)


def problems():
    """Each kind of data, a remark on it, and the metrics to try."""

    def names(*tasks):
        found = [m for m in ls.metrics() if m.task.name in tasks and not m.definition.columns]
        found = [m for m in found if m.definition.job != "calibration"]  # see skill_coverage
        tried = [m.name for m in found if m.name not in ("max_error", "entropy")]
        return [name + OPTIONS.get(name, "") for name in tried]

    yield regression, "", names("regression")
    yield binary, "", names("classification", "margin", "decision", "ranking")
    yield three_classes, ", 3 classes", MACRO
    yield distributions, "", names("distribution")


def fields(rows, metrics, *names):
    """Arrays of trials by metrics, from the rows of a report by trial. None becomes NaN."""
    table = [[getattr(row, name) for name in names] for row in rows if row.group is not None]
    return np.array(table, float).T.reshape(len(names), -1, len(metrics))


def by_trial(y, p, metrics, **options):
    return ls.evaluate(y, p, metrics, by=np.arange(len(y)) // ROWS, **options).rows


def covered(draw, metrics, truth, trials):
    low, high = fields(by_trial(*draw(ROWS * trials), metrics), metrics, "low", "high")
    return np.mean((low <= truth) & (truth <= high), axis=0)


def covered_by_bootstrap(draw, random, metrics, truth):
    hits = []
    for _ in range(BOOTSTRAP_TRIALS):
        (y, p), rows = draw(ROWS), random.integers(ROWS, size=ROWS * BOOTSTRAP_ROUNDS)
        (values,) = fields(by_trial(y[rows], p[rows], metrics, ci=None), metrics, "value")
        low, high = np.quantile(values, [0.025, 0.975], axis=0, method="weibull")
        hits.append((low <= truth) & (truth <= high))
    return np.mean(hits, axis=0)


def true_values(draw, metrics, rows=POPULATION):
    return np.array([row.value for row in ls.evaluate(*draw(rows), metrics, ci=None).rows])


@section
def coverage(settings):
    """Coverage of 95% intervals at 200 rows: 2,000 trials, and 200 of the percentile bootstrap."""
    for problem, remark, metrics in problems():
        shares = []
        for error in ERRORS.values():
            random = np.random.default_rng(0)
            draw = partial(problem, random, error)
            truth = true_values(draw, metrics)
            ours = covered(draw, metrics, truth, TRIALS)
            shares.append(
                zip(ours, covered_by_bootstrap(draw, random, metrics, truth), strict=True)
            )
        for metric, *pairs in zip(metrics, *shares, strict=True):
            yield Coverage(f"`{metric}`{remark}", pairs)


def independent(random, rows):
    return random.normal(size=rows), {}


def clustered(random, rows):
    """Clusters of 5 rows, which share half of their variance."""
    cluster = np.arange(rows) // 5
    noise = (random.normal(size=rows) + random.normal(size=rows // 5)[cluster]) / 2**0.5
    return noise, {"cluster": cluster}


def time_ordered(random, rows):
    """Neighbours have a correlation of 0.5."""
    return lfilter([0.75**0.5], [1, -0.5], random.normal(size=rows)), {"time_ordered": True}


TESTED = {
    "numbers": ["mae", "mse", "r2", "median_absolute_error"],
    "labels": ["log_loss", "accuracy", *MACRO],
}


def rejected(noise, kind, trials):
    """For each metric, the share of trials that tell two equally good models apart."""
    random, rows, metrics = np.random.default_rng(0), ROWS * trials, TESTED[kind]
    (signal, options), (shared, _), (a, _), (b, _) = (noise(random, rows) for _ in range(4))
    y, models = signal + shared, {"a": signal + a, "b": signal + b}
    if kind == "labels":
        y, models = (y > 0).astype(int), {name: expit(p) for name, p in models.items()}
    comparison = ls.compare(y, models, metrics, by=np.arange(rows) // ROWS, **options)
    (p_values,) = fields(comparison.rows, metrics, "p_value")
    return dict(zip(metrics, np.mean(p_values < 0.05, axis=0), strict=True))


@section
def false_alarms(settings):
    """Tests at the 5% level between equally good models, at 200 rows: 2,000 trials."""
    for noise in (independent, clustered, time_ordered):
        for kind in TESTED:
            for metric, share in rejected(noise, kind, TRIALS).items():
                work = f"`{metric}`, {noise.__name__.replace('_', '-')}"
                yield Check(work, f"{share:.1%}", "2% to 7%", 0.02 <= share <= 0.07)


# The intervals' constants were not chosen on these settings.


def log_normal(random, rows):
    signal = random.normal(0, 0.8, rows)
    return np.exp(signal + random.normal(0, 0.8, rows)), np.exp(signal + 0.32)


def student(random, rows):
    p = random.normal(10, 2, rows)
    return p + random.standard_t(4, rows), p


def claims(random, rows):
    rate = random.uniform(0.01, 0.03, rows)
    return (random.random(rows) < rate) * random.gamma(0.7, 3, rows), 2.1 * rate


def pareto(random, rows):
    p = random.gamma(4, 1, rows)
    return p * 4 * random.pareto(5, rows), p


def normal(random, rows):
    p = random.gamma(9, 1, rows)
    return p + random.normal(0, 2, rows), p


def flat_log_normal(random, rows):
    """A constant prediction hides the tail best, since the many small values all miss alike."""
    return random.lognormal(0, 1.1, rows), np.full(rows, 1.7)


def weibull(random, rows):
    p = random.lognormal(0, 0.6, rows)
    return p * random.weibull(0.8, rows), 1.1 * p


def logistic(random, rows):
    p = random.normal(0, 4, rows)
    return p + random.logistic(size=rows), p


SMOOTH = ["mae", "mse", "r2", "wape", "bias"]


def covering(work, report, truth, most=1.0):
    low, high = fields(report.rows, SMOOTH, "low", "high")
    given = np.isfinite(low)
    shares = ((low <= truth) & (truth <= high)).sum(0) / given.sum(0)
    figures = ", ".join(f"{share:.3f}" for share in shares) + f"; given in {given.mean():.0%}"
    return Check(work, figures, f"0.90 to {most:.2f}", 0.9 <= min(shares) <= max(shares) <= most)


def in_clusters(random, clusters, spread, shared):
    """Each row's cluster, and two sets of normal errors with that share of variance in common."""
    sizes = np.ceil(random.lognormal(2.3, spread, clusters)).astype(int)
    cluster = np.repeat(np.arange(clusters), sizes)
    own, common = random.normal(size=(2, len(cluster))), random.normal(size=(2, clusters))
    return cluster, *((1 - shared) ** 0.5 * own + shared**0.5 * common[:, cluster])


@section
def heavy_tails(settings):
    """Coverage of 95% intervals for mae, mse, r2, wape and bias: 1,000 trials."""
    random = np.random.default_rng(11)
    for problem in (normal, student, log_normal, pareto, claims):
        truth = true_values(partial(problem, random), SMOOTH, 5 * POPULATION)
        for rows in (300, 5000):
            trial = np.arange(1000 * rows) // rows
            report = ls.evaluate(*problem(random, len(trial)), SMOOTH, by=trial)
            work = f"{problem.__name__.replace('_', '-')}, {rows:,} rows"
            yield covering(work, report, truth, 0.98 if problem is normal else 1)
    truth = true_values(partial(normal, random), SMOOTH, 5 * POPULATION)
    for spread, shared in ((1.3, 0), (1.3, 0.3), (1.3, 0.7), (0.5, 0.3)):
        cluster, errors, _ = in_clusters(random, 20 * 1000, spread, shared)
        p = random.gamma(9, 1, len(cluster))
        report = ls.evaluate(p + 2 * errors, p, SMOOTH, by=cluster // 20, cluster=cluster)
        work = f"20 clusters, log sizes of spread {spread}, {shared:.0%} of variance shared"
        yield covering(work, report, truth, 0.98)


@section
def few_rows(settings):
    """Coverage of 95% intervals for mae, mse, r2, wape and bias on few rows: 2,000 trials."""
    random = np.random.default_rng(13)
    for problem in (normal, logistic, student, log_normal, flat_log_normal, weibull, pareto):
        truth = true_values(partial(problem, random), SMOOTH, 5 * POPULATION)
        for rows in (12, 20, 40, 80):
            trial = np.arange(2000 * rows) // rows
            report = ls.evaluate(*problem(random, len(trial)), SMOOTH, by=trial)
            work = f"{problem.__name__.replace('_', '-')}, {rows} rows"
            yield covering(work, report, truth, 0.98 if problem is normal else 1)
    truth = true_values(partial(log_normal, random), SMOOTH, 5 * POPULATION)
    for rows in (30, 300):
        place = np.arange(1000 * rows)
        for name, options in {
            "weights": {"sample_weight": random.exponential(size=len(place))},
            "clusters of 3": {"cluster": place // 3},
            "periods": {"time": place % rows},
        }.items():
            y, p = log_normal(random, len(place))
            report = ls.evaluate(y, p, SMOOTH, by=place // rows, **options)
            yield covering(f"log-normal, {rows} rows, {name}", report, truth)


def alarms(work, shares):
    return Check(work, ", ".join(f"{x:.1%}" for x in shares), "at most 7%", max(shares) <= 0.07)


def told_apart(work, a, b, metrics=("mae", "mse"), by=None, **options):
    """From each model's errors, by trial along the first axis unless `by` says otherwise."""
    by = np.arange(len(a)).repeat(a[0].size) if by is None else by
    found = ls.compare(
        np.zeros(a.size), {"a": a.ravel(), "b": b.ravel()}, metrics, by=by, **options
    )
    (p_values,) = fields(found.rows, metrics, "p_value")
    return alarms(f"{work}: {', '.join(metrics)}", np.mean(p_values < 0.05, axis=0))


@section
def false_verdicts(settings):
    """Verdicts between equally good models, in hard settings: 1,000 trials."""
    random, size = np.random.default_rng(12), (1000, 500)
    yield told_apart("Log-normal errors", *random.lognormal(0, 1.2, (2, *size)))
    for rows in (12, 30):
        yield told_apart(f"The same, {rows} rows", *random.lognormal(0, 1.2, (2, 1000, rows)))
    heavy, light = random.standard_t(6, size) / 1.5**0.5, random.normal(size=size)
    yield told_apart("Student against normal errors", heavy, light, ["mse"])
    yield told_apart(
        "Mistakes in 0.5% of rows", *(random.random((2, *size)) < 0.005) * 1.0, ["mae"]
    )
    yield told_apart("Biases of 0.05 and -0.05", light + 0.05, light - 0.05, ["bias"])
    for shared in (0, 0.3, 0.7):
        cluster, a, b = in_clusters(random, 20 * 1000, 1.3, shared)
        work = f"20 uneven clusters, {shared:.0%} shared"
        yield told_apart(work, a, b, by=cluster // 20, cluster=cluster)
    days = lfilter([0.75**0.5], [1, -0.5], random.normal(size=(2, 1000, 60)))
    panel = days[..., None] + random.normal(size=(2, 1000, 60, 50))
    work = "50 series of 60 days"
    yield told_apart(f"{work}, `time=`", *panel, time=np.arange(panel[0].size) // 50 % 60)
    yield told_apart(f"{work}, `time_ordered` by day", *panel, time_ordered=True)
    yield told_apart(f"{work}, `time_ordered` by series", *panel.swapaxes(2, 3), time_ordered=True)
    for rows in (15, 50):
        y = random.weibull(0.7, (1000, rows)) - gamma(1 + 1 / 0.7)
        work = f"Constants either side of a Weibull mean, {rows} rows"
        yield told_apart(work, y - 0.4, y + 0.4, ["mse", "bias"])
    y = 1 + random.pareto(2.2, 1000 * 100)
    models = dict(zip("ab", y * random.gamma(30, 1 / 30, (2, len(y))), strict=True))
    ratios = ["r2", "wape", "explained_variance", "pearson", "d2(loss=huber)"]
    found = ls.compare(y, models, ratios, by=np.arange(len(y)) // 100)
    shares = np.mean(fields(found.rows, ratios, "p_value")[0] < 0.05, axis=0)
    yield alarms(f"100 Pareto prices: {', '.join(ratios)}", shares)
    verdicts = []
    for y, *errors in random.normal(size=(1000, 5, 200)):
        found = ls.compare(y, {str(k): y + error for k, error in enumerate(errors)})
        verdicts.append(any(found.verdict(row) != "unclear" for row in found.rows))
    yield alarms("Any verdict among four models and the regression preset", [np.mean(verdicts)])
