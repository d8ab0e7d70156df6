"""How often intervals hold the truth, and how often tests reject it, in simulated trials."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, softmax

import lossmith as ls
from benchmarks.harness import Check, section

ROWS, TRIALS, POPULATION = 200, 2000, 2_000_000
BOOTSTRAP_TRIALS, BOOTSTRAP_ROUNDS = 200, 99
ERRORS = {
    "normal": lambda random, size: random.normal(size=size),
    "Laplace": lambda random, size: random.laplace(scale=0.5**0.5, size=size),
}
OPTIONS = {"adjusted_r2": "(n_features=1)"}
MACRO = ["precision", "recall", "f1", "roc_auc", "average_precision"]


@dataclass(frozen=True)
class Coverage:
    metric: str
    shares: list  # for each kind of error: ours, and the percentile bootstrap's

    HEADER = ("Metric", *(x for kind in ERRORS for x in (kind, "bootstrap")), "Target", "Result")

    def lines(self):
        met = all(0.92 <= ours <= 0.975 for ours, _ in self.shares)
        figures = (f"{share:.3f}" for pair in self.shares for share in pair)
        (line,) = Check(self.metric, "", "0.92 to 0.975", met).lines()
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
    """Each kind of data, a remark on it, and the metrics to try. Every metric is in one."""
    names = [metric.name + OPTIONS.get(metric.name, "") for metric in ls.metrics()]
    labels, shares = names.index("log_loss"), names.index("entropy")
    yield regression, "", [name for name in names[:labels] if name != "max_error"]
    yield binary, "", names[labels:shares]
    yield three_classes, ", 3 classes", MACRO
    yield distributions, "", names[shares + 1 :]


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
                yield Check(work, f"{share:.1%}", "3% to 7%", 0.03 <= share <= 0.07)
