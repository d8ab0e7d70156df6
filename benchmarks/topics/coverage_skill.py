"""Intervals and tests of skill, calibration and ranking, in simulated trials."""

from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import lossmith as ls
from benchmarks.harness import Check, section
from benchmarks.topics.coverage import clustered, fields, independent

TRIALS, POPULATION = 1000, 1_000_000
CORRELATIONS = ["gini", "pearson", "spearman"]


def of_loss(loss):
    names = ["d2", "baseline_loss", "miscalibration", "discrimination"]
    return [f"{name}(loss={loss})" for name in names]


def periods(random, rows):
    """Neighbours have a correlation of 0.5."""
    return lfilter([0.75**0.5], [1, -0.5], random.normal(size=rows)), {"time": np.arange(rows)}


# Each problem gives the truth, two equally good models, and the options that go with them.


def numbers(random, rows, noise=independent, spread=1.0, slope=1.0, tails=None):
    (signal, options), *others = (noise(random, rows) for _ in range(4))
    error, a, b = (x for x, _ in others)
    error = error if tails is None else random.standard_t(tails, rows)
    return signal + spread * error, [slope * (signal + spread * x / 2) for x in (a, b)], options


def labels(random, rows, noise=independent, shift=0.0, slope=1.0):
    """With a slope of 1, the models are calibrated."""
    (a, options), (b, _) = noise(random, rows), noise(random, rows)
    logits = shift + np.where(random.random(rows) < 0.5, a, b)
    chances = [
        (expit(shift + x) + expit(shift + np.linspace(-9, 9, 181)) @ _NORMAL) / 2 for x in (a, b)
    ]
    models = [expit(slope * np.log(p / (1 - p))) for p in chances]
    return (random.random(rows) < expit(logits)).astype(int), models, options


_NORMAL = np.exp(-(np.linspace(-9, 9, 181) ** 2) / 2)
_NORMAL /= _NORMAL.sum()


def counts(random, rows, rate=1.0):
    risk, a, b = random.normal(scale=[[0.6], [0.4], [0.4]], size=(3, rows))
    exposure = random.uniform(0.2, 1, rows)
    y = random.poisson(rate * np.exp(risk) * exposure) / exposure
    return y, [rate * np.exp(risk + x) for x in (a, b)], {"sample_weight": exposure}


def queries(random, rows, items=8, bar=0.8, best=3):
    signal, *errors = random.normal(size=(4, rows, items))
    y = np.floor(signal + errors[0] - bar + 1).clip(0, best)
    return y, [(signal + x).round(1) for x in errors[1:]], {}


NUMBERS = [*CORRELATIONS, *of_loss("mse"), *of_loss("pinball(alpha=0.8)")]
LABELS = [
    "gini",
    *of_loss("brier"),
    *of_loss("log_loss"),
    "calibration_error",
    "calibration_error(norm=l2)",
]
COUNTS = [*CORRELATIONS, "gini(normalize=False)", *of_loss("poisson_deviance")]
QUERIES = ["ndcg(k=5)", "dcg", "reciprocal_rank", "precision_at_k(k=3)", "recall_at_k(k=3)", "map"]
TAGS = ["label_ranking_average_precision", "label_ranking_loss", "coverage_error"]

# The methods were chosen on the first settings, and are judged on the second.
CHOSEN_ON = [
    ("normal errors", numbers, 200, NUMBERS),
    ("a strong model", partial(numbers, spread=0.2), 60, NUMBERS),
    ("calibrated probabilities", labels, 300, LABELS),
    ("overconfident probabilities", partial(labels, slope=3), 300, LABELS),
    ("claims", partial(counts, rate=0.3), 300, COUNTS),
    ("clusters", partial(numbers, noise=clustered), 200, NUMBERS),
    ("queries", queries, 50, QUERIES),
]
JUDGED_ON = [
    ("t(6) errors, too steep", partial(numbers, tails=6, slope=1.6), 400, NUMBERS),
    (
        "a weak model",
        partial(numbers, spread=2.5),
        100,
        [*NUMBERS, *of_loss("expectile(alpha=0.3)")],
    ),
    ("rare positives", partial(labels, shift=-2.5, slope=1.3), 600, LABELS),
    ("clustered labels", partial(labels, noise=clustered, slope=0.4), 300, LABELS),
    ("rare claims", partial(counts, rate=0.08), 1000, COUNTS),
    ("periods", partial(numbers, noise=periods, spread=0.7), 250, NUMBERS),
    ("sparse queries", partial(queries, items=30, bar=2.5), 40, QUERIES),
    ("tags", partial(queries, items=6, best=1), 80, TAGS),
]


def rates(problem, rows, metrics, trials=TRIALS):
    """For each metric: its coverage where it has an interval, and its test's false alarms."""
    random = np.random.default_rng(0)
    y, (p, _), options = problem(random, POPULATION // (10 if metrics in (QUERIES, TAGS) else 1))
    whole = ls.evaluate(y, p, metrics, sample_weight=options.get("sample_weight"), ci=None)
    truth = np.array([row.value for row in whole.rows])
    y, models, options = problem(random, rows * trials)
    found = ls.compare(
        y, dict(zip("ab", models, strict=True)), metrics, by=np.arange(len(y)) // rows, **options
    )
    low, high = fields([x for x in found.scores.rows if x.model == "a"], metrics, "low", "high")
    (p_values,) = fields(found.rows, metrics, "p_value")
    covered = ((low <= truth) & (truth <= high)).sum(axis=0) / np.isfinite(low).sum(axis=0)
    return zip(metrics, covered, np.mean(p_values < 0.05, axis=0), strict=True)


@section
def skill_coverage(settings):
    """Skill, calibration and ranking: coverage of 95% intervals, and false alarms at 5%."""
    for name, problem, rows, metrics in CHOSEN_ON + JUDGED_ON:
        for metric, covered, alarms in rates(problem, rows, metrics):
            work, met = f"`{metric}`, {name}, {rows} rows", covered >= 0.92 and alarms <= 0.07
            yield Check(work, f"{covered:.3f}; {alarms:.3f}", "at least 0.92; at most 0.07", met)
