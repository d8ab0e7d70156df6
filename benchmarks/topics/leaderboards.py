"""The confidence set's coverage and speed, and the level of tests against a saved report."""

import warnings
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import lossmith as ls
from benchmarks.harness import OURS, Check, Timing, race, section

TRIALS = 500


def losses(draw, rows, best, worse, random, **options):
    """Each model's loss is its own draw, on top of a difficulty that all of them share."""
    own = draw(random, (best + worse, rows)) + random.exponential(size=rows)
    own[best:] += 3 / np.sqrt(rows)
    return np.zeros(rows), own, "mae", options


def half_normal(random, size):
    return np.abs(random.normal(size=size))


def log_normal(random, size):
    return random.lognormal(0, 1.5, size)


def pareto(random, size):
    return random.pareto(1.8, size)


def unlike(random, size):
    """The same mean, with tails from light to heavy."""
    spreads = np.linspace(0.3, 1.5, size[0])[:, None]
    return random.lognormal(-(spreads**2) / 2, spreads, size)


def skewed(random, size):
    """The same mean and spread, with skews from 0.4 to 4."""
    shapes = np.geomspace(25, 0.25, size[0])[:, None]
    return 6 + (random.gamma(shapes, size=size) - shapes) / np.sqrt(shapes)


def families(random, size):
    """Three kinds of model, each in versions that are nearly the same."""
    kinds = half_normal(random, (3, size[1]))[np.arange(size[0]) % 3]
    return kinds + 0.1 * half_normal(random, size)


def drifting(random, size):
    return 20 + lfilter([1], [1, -0.6], random.normal(size=size))


def passes(rate, rows, best, random):
    chance = expit(np.log(rate / (1 - rate)) + random.normal(size=rows))
    return np.zeros(rows), 1.0 * (random.random((best, rows)) < chance), "mae", {}


def weighted(random):
    return losses(log_normal, 400, 6, 2, random, sample_weight=random.lognormal(0, 1, 400))


def clustered(random):
    cluster = random.choice(30, 600, p=np.arange(1, 31) / 465)
    y, own, metric, _ = losses(half_normal, 600, 8, 2, random)
    return y, own + half_normal(random, (10, 30))[:, cluster], metric, {"cluster": cluster}


def classifiers(metric, random):
    y = 1 * (random.random(250) < 0.2)
    return (
        y,
        expit(2 * y - 1.5 + random.normal(size=250) + random.normal(size=(5, 250))),
        metric,
        {},
    )


# Each setting has its number of truly best models, which come first.
SETTINGS = [
    ("20 equal models, 27 rows", 20, partial(losses, half_normal, 27, 20, 0)),
    ("10 equal models, 2,000 rows", 10, partial(losses, half_normal, 2000, 10, 0)),
    ("3 best of 8, 200 rows", 3, partial(losses, half_normal, 200, 3, 5)),
    ("12 versions of 3 models, 60 rows", 12, partial(losses, families, 60, 12, 0)),
    ("Log-normal losses, 300 rows", 8, partial(losses, log_normal, 300, 8, 0)),
    ("Pareto(1.8) losses, 300 rows", 5, partial(losses, pareto, 300, 5, 2)),
    ("Equal means with unlike tails, 500 rows", 5, partial(losses, unlike, 500, 5, 0)),
    ("Equal means with unlike skews, 150 rows", 7, partial(losses, skewed, 150, 7, 0)),
    ("Scores of 0 or 1, 400 rows", 10, partial(passes, 0.3, 400, 10)),
    ("Mistakes in 2% of 200 rows", 6, partial(passes, 0.013, 200, 6)),
    ("Log-normal weights", 6, weighted),
    ("30 uneven clusters", 8, clustered),
    ("300 autocorrelated periods", 8, partial(losses, drifting, 300, 8, 0, time=np.arange(300))),
    ("roc_auc, 250 rows", 5, partial(classifiers, "roc_auc")),
    ("f1, 250 rows", 5, partial(classifiers, "f1")),
]


def ours(y, predictions, metric, options):
    with warnings.catch_warnings(action="ignore"):
        found = ls.compare(y, dict(enumerate(predictions)), [metric], **options)
    return sorted(map(int, found.best(metric)))


def archs(y, predictions, *_):
    from arch.bootstrap import MCS

    found = MCS(np.abs(predictions - y).T, size=0.05, block_size=1, method="R", seed=0)
    found.compute()
    return found.included


def kept(choose, best, draw, trials=TRIALS):
    random = np.random.default_rng(8)
    return np.mean([set(range(best)) <= set(choose(*draw(random))) for _ in range(trials)])


@section
def confidence_sets(settings):
    """How often a 95% confidence set keeps all the truly best models, in 500 trials."""
    for name, best, draw in SETTINGS:
        share = kept(ours, best, draw)
        yield Check(name, f"{share:.1%}", "at least 93%", share >= 0.93)
    name, best, draw = SETTINGS[0]
    yield Check(f"arch: {name}", f"{kept(archs, best, draw):.1%}", "", True)


@section
def leaderboards(settings):
    """The confidence set, with the whole comparison, against arch's with its 1,000 rounds."""
    given = losses(half_normal, 100_000, 20, 0, np.random.default_rng(0))
    seconds = race({OURS: partial(ours, *given), "arch": partial(archs, *given)}, 1)
    yield Timing("20 models, 100,000 rows", seconds, faster={"arch": 20})


def scored(draw, metrics, rows, random, *, groups=0, clusters=0):
    y = 5 + random.normal(size=rows)
    errors, options = draw(random, rows), {}
    if groups:
        options["by"] = random.zipf(1.3, rows) % groups
    if clusters:
        options["cluster"] = random.integers(clusters, size=rows)
        errors = errors + draw(random, clusters)[options["cluster"]]
    return ls.evaluate(y, y + errors, metrics, **options)


def passed(rate, rows, random):
    return ls.evaluate(None, random.random(rows) < rate, ["mean_score"])


def ranked(rows, random):
    y = 1 * (random.random(rows) < 0.2)
    return ls.evaluate(y, expit(2 * y - 1.5 + random.normal(size=rows)), ["roc_auc", "f1"])


# Each has the rows of the saved report, and of the new one.
WEEKS = [
    ("mae, normal errors", partial(scored, half_normal, ["mae"]), 400, 150),
    ("mae, log-normal errors", partial(scored, log_normal, ["mae"]), 200, 1000),
    ("mse, log-normal errors", partial(scored, log_normal, ["mse"]), 500, 500),
    ("mae and r2 in 20 groups", partial(scored, half_normal, ["mae", "r2"], groups=20), 900, 700),
    ("Log-normal, in 30 groups", partial(scored, log_normal, ["mae"], groups=30), 3000, 800),
    ("Pareto, in 12 groups", partial(scored, pareto, ["mae"], groups=12), 500, 1500),
    (
        "8 clusters, 10 groups",
        partial(scored, half_normal, ["mae"], groups=10, clusters=8),
        900,
        900,
    ),
    ("mae, 15 clusters", partial(scored, half_normal, ["mae"], clusters=15), 300, 300),
    ("Passes at 90%", partial(passed, 0.9), 120, 60),
    ("roc_auc and f1", ranked, 300, 500),
]


def false_alarms(report, then, now, trials=TRIALS):
    """The shares of trials with an overall verdict, with one in a segment, and that fail a gate."""
    random, counts = np.random.default_rng(8), np.zeros(3)
    for _ in range(trials):
        found = ls.compare_reports(report(then, random), report(now, random))
        places = {x.group is None for x in found.rows if found.verdict(x) != "unclear"}
        counts[:2] += True in places, False in places
        try:
            found.require("not worse")
        except ls.RequirementError:
            counts[2] += 1
    return counts / trials


@section
def saved_reports(settings):
    """False alarms against a saved report of the same model, in 500 trials."""
    for name, *setting in WEEKS:
        shares = false_alarms(*setting)
        text = "overall {:.1%}, in segments {:.1%}, not worse {:.1%}".format(*shares)
        yield Check(name, text, "at most 7%", shares.max() <= 0.07)
