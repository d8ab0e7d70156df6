"""How often ``not worse`` passes an equally good model, and fails a plainly worse one.

The settings with 1.5% outliers, whole numbers or Pareto prices played no part in shaping the rule.
"""

import warnings
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import lossmith as ls
from benchmarks.harness import Check, section

EQUAL_TRIALS, WORSE_TRIALS = 400, 40
NUMBERS, CLASSES = ["mae", "mse", "r2"], ["log_loss", "accuracy"]
ERRORS = {
    "Laplace": lambda random, size: random.laplace(size=size),
    "t(2)": lambda random, size: random.standard_t(2, size),
    "t(5)": lambda random, size: random.standard_t(5, size),
    "Pareto(1.5)": lambda random, size: random.pareto(1.5, size),
    "2% outliers": lambda random, size: random.normal(0, 1 + 29 * (random.random(size) < 0.02)),
    "1.5% outliers": lambda random, size: random.laplace(0, 1 + 24 * (random.random(size) < 0.015)),
    "whole numbers": lambda random, size: random.poisson(0.6, size) * random.choice([-1, 1], size),
    "autocorrelated": lambda random, size: lfilter([1], [1, -0.7], random.normal(size=size)),
}


def numbers(errors, rows, groups, random):
    y = random.normal(100, 20, rows)
    old, new = y + ERRORS[errors](random, (2, rows))
    by = random.zipf(1.3, rows) % groups if groups else None  # a few large groups, many tiny
    return y, old, new, {"by": by, "time_ordered": errors == "autocorrelated"}


def prices(rows, groups, random):
    """Each group has its own level of price, and errors are in proportion to the price."""
    by = random.integers(groups, size=rows)
    y = random.lognormal(10, 1, groups)[by] * random.lognormal(0, 0.5, rows)
    return y, *(y * random.lognormal(0, 0.2, (2, rows))), {"by": by}


def dear(rows, groups, random):
    """A power law of prices, whose errors grow more slowly than they do."""
    y = 1 + random.pareto(1.7, rows)
    by = random.integers(groups, size=rows)
    return y, *(y + y**0.8 * random.laplace(0, 0.12, (2, rows))), {"by": by}


def weighted(random):
    *arrays, options = numbers("t(5)", 500, 40, random)
    return *arrays, options | {"sample_weight": random.lognormal(0, 1, 500)}


def clustered(random):
    """Groups cut across clusters, within which half of a model's error is shared."""
    y, old, new, options = numbers("t(5)", 800, 60, random)
    cluster = np.arange(800) // 25
    shared = random.normal(size=(2, 32))[:, cluster]
    return y, old + shared[0], new + shared[1], options | {"cluster": cluster}


def classes(rows, groups, random):
    by = random.zipf(1.3, rows) % groups
    signal = random.normal(size=rows) * random.uniform(4, 12, groups)[by]
    y = (random.random(rows) < expit(signal)).astype(int)
    return y, *expit((signal + random.normal(size=(2, rows))).clip(-12, 12)), {"by": by}


def spoilt(draw, count, spoil, random, *, as_group=False):
    """A few rows go wrong. They are a group of their own, or else there are no groups."""
    y, old, new, options = draw(random)
    rows = random.choice(len(y), count, replace=False)
    y[rows], old[rows], new[rows] = spoil(y[rows], old[rows], random)
    by = np.where(np.isin(np.arange(len(y)), rows), -1, options["by"]) if as_group else None
    return y, old, new, options | {"by": by}


def off_by(size):
    return lambda y, old, random: (y, old, y + size * random.choice([-2, -1, 1, 2], len(y)))


def times(factor):
    return lambda y, old, random: (y, old, y * factor)


def turned_round(doubt):
    def spoil(y, old, random):
        y = np.arange(len(y)) % 2
        return y, abs(y - 0.05), abs(1 - y - doubt)

    return spoil


EQUAL = [
    *(
        (f"{errors}, {rows} rows, {groups} groups", partial(numbers, errors, rows, groups), NUMBERS)
        for errors in ERRORS
        for rows, groups in [(60, 0), (600, 150)]
    ),
    ("prices, 400 rows, 100 groups", partial(prices, 400, 100), NUMBERS),
    ("Pareto prices, 300 rows, 60 groups", partial(dear, 300, 60), NUMBERS),
    ("weights, 500 rows, 40 groups", weighted, NUMBERS),
    ("32 clusters across 60 groups", clustered, NUMBERS),
    ("classes, 600 rows, 150 groups", partial(classes, 600, 150), CLASSES),
    ("classes, 150 rows, 6 groups", partial(classes, 150, 6), ["roc_auc", "f1"]),
]
_LAPLACE, _CLASSES = partial(numbers, "Laplace", 2000, 20), partial(classes, 2000, 8)
_DEAR = partial(dear, 600, 12)
# What goes wrong: in which data, in how many rows, how, whether they are a group, and the metrics.
WORSE = [
    ("1 row of 2,000 off by 2,000", _LAPLACE, 1, off_by(2000), False, NUMBERS),
    ("5 rows of 2,000 off by 300", _LAPLACE, 5, off_by(300), False, NUMBERS),
    ("1 row of 15 off by 10,000", partial(numbers, "t(5)", 15, 0), 1, off_by(1e4), False, NUMBERS),
    (
        "2 rows of t(2) off by 100,000",
        partial(numbers, "t(2)", 600, 0),
        2,
        off_by(1e5),
        False,
        NUMBERS,
    ),
    ("3 prices 1,000 times too high", partial(prices, 1000, 20), 3, times(1000), False, NUMBERS),
    ("2 weighted rows off by 10,000", weighted, 2, off_by(1e4), False, NUMBERS),
    ("2 clustered rows off by 10,000", clustered, 2, off_by(1e4), False, NUMBERS),
    ("a group of 1 off by 60", _LAPLACE, 1, off_by(60), True, NUMBERS),
    ("a group of 3 off by 25", _LAPLACE, 3, off_by(25), True, NUMBERS),
    (
        "a group of 4 prices 10 times too high",
        partial(prices, 1000, 20),
        4,
        times(10),
        True,
        NUMBERS,
    ),
    ("a group of 6 prices 8 times too high", partial(prices, 400, 8), 6, times(8), True, NUMBERS),
    ("a group of 4 Pareto prices 9 times too high", _DEAR, 4, times(9), True, NUMBERS),
    ("a group of 10 Pareto prices 4 times too high", _DEAR, 10, times(4), True, NUMBERS),
    ("a clustered group of 2 off by 200", clustered, 2, off_by(200), True, NUMBERS),
    ("1 row certain and wrong", _CLASSES, 1, turned_round(0), False, ["log_loss"]),
    ("a group of 2 sure and wrong", _CLASSES, 2, turned_round(1e-12), True, ["log_loss"]),
    ("a group of 4 turned round", _CLASSES, 4, turned_round(0.05), True, ["accuracy", "f1"]),
    ("a group of 6 turned round", _CLASSES, 6, turned_round(0.05), True, ["roc_auc"]),
]


def passed(draw, metrics, trials):
    """The share of trials that pass, for each metric's own rule and for the rule of them all."""
    random, counts = np.random.default_rng(2), dict.fromkeys([*metrics, ""], trials)
    for _ in range(trials):
        y, old, new, options = draw(random)
        with warnings.catch_warnings(action="ignore"):
            comparison = ls.compare(y, {"old": old, "new": new}, metrics, **options)
        for metric in counts:
            try:
                comparison.require(f"{metric} not worse")
            except ls.RequirementError:
                counts[metric] -= 1
    return {metric or "all": count / trials for metric, count in counts.items()}


def listed(shares):
    return ", ".join(f"{metric} {share:.1%}" for metric, share in shares.items())


@section
def gates(settings):
    """How often `not worse` passes: 400 trials of equally good models, and 40 of worse ones."""
    for name, draw, metrics in EQUAL:
        shares = passed(draw, metrics, EQUAL_TRIALS)
        yield Check(f"Equal: {name}", listed(shares), "at least 93%", min(shares.values()) >= 0.93)
    for name, draw, count, spoil, as_group, metrics in WORSE:
        worse = partial(spoilt, draw, count, spoil, as_group=as_group)
        shares = passed(worse, metrics, WORSE_TRIALS)
        yield Check(f"Worse: {name}", listed(shares), "at most 5%", max(shares.values()) <= 0.05)
