"""Intervals and tests of classifiers where few rows carry the information: rare classes, few
positives, and models that seldom differ. Each trial is a segment, so all are scored at once."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, softmax

import lossmith as ls
from benchmarks.harness import Check, section

TRIALS, POPULATION, MOST_SCORES = 2000, 400_000, 2_000_000
RARE = (0.6, 0.25, 0.1, 0.03, 0.02)
COUNTED = ["f1", "recall", "precision"]
RANKED = ["roc_auc", "average_precision"]
WEIGHTED = ["f1(average=weighted)", "precision(average=weighted)"]
AGREED = ["mcc", "cohen_kappa", "cohen_kappa(weights=quadratic)", "balanced_accuracy"]
OF_CLASSES = [
    *AGREED,
    *["balanced_accuracy(adjusted=True)", "jaccard", "specificity", "lift(average=macro)"],
    *["top_k_accuracy", "roc_auc_ovo", "roc_auc_ovo_weighted", "roc_auc(average=micro)", "ks"],
]
OF_TWO = [
    *["mcc", "cohen_kappa", "balanced_accuracy", "fbeta(beta=2)", "specificity", "lift"],
    *["positive_likelihood_ratio", "negative_likelihood_ratio", "expected_cost(fn_cost=8)"],
    *[
        "net_benefit(threshold=0.2)",
        "ks",
        "roc_auc(max_fpr=0.2)",
        "recall_at_precision(precision=0.7)",
    ],
]
OF_TAGS = [
    *(f"{name}(average={x})" for name in ("f1", "roc_auc") for x in ("micro", "macro", "weighted")),
    *["precision(average=micro)", "average_precision(average=micro)", "hamming_loss"],
    "f1(average=samples, zero_division=0)",
]


class Setting(NamedTuple):
    """A model scores each class with noise, and adds `skill` to the score of the true one."""

    shares: tuple
    rows: int
    metrics: list
    skill: float = 1.8
    blind: float = 0.0  # the share of rows on which a model has no skill
    agree: float = 0.0  # the share of rows on which two models have the same noise
    uneven: float = 0.0  # the standard deviation of the weights' logarithms
    cluster: int = 1  # rows of one class that share half of their noise's variance
    are_tags: bool = False  # which occur together, and whose noise is half the row's
    is_ordinary: bool = False  # so that intervals must not be needlessly wide either

    def __str__(self):
        shares = "/".join(f"{x:.2g}" for x in self.shares[:5]) + "/…" * (len(self.shares) > 5)
        options = [
            f"{name} {getattr(self, name)}"
            for name, default in self._field_defaults.items()
            if getattr(self, name) != default and name != "is_ordinary"
        ]
        classes = f"{len(self.shares)} classes ({shares})"
        return ", ".join([classes, f"{self.rows:,} rows", *options])

    def draw(self, random, rows):
        """The truth; a model, one as good and one that is better; and the options to score by."""
        classes, units = len(self.shares), np.arange(rows) // self.cluster
        y = random.choice(classes, units[-1] + 1, p=np.divide(self.shares, sum(self.shares)))[units]

        def noise():
            own = random.normal(size=(rows, classes))
            if self.are_tags:
                own = (own + random.normal(size=(rows, 1))) / 2**0.5
            if self.cluster == 1:
                return own
            return (own + random.normal(size=(units[-1] + 1, classes))[units]) / 2**0.5

        if self.are_tags:
            y = ndtr(noise()) < self.shares
        signal = (
            (y if self.are_tags else np.eye(classes)[y])
            * (random.random((rows, 1)) >= self.blind)
            * self.skill
        )
        first, differs = noise(), random.random((rows, 1)) >= self.agree
        second = np.where(differs, noise(), first)
        scores = signal + first, signal + second, signal * (1 + 0.3 * differs) + second
        models = [softmax(x + np.log(self.shares) / 3, axis=1) for x in scores]
        options = {"cluster": units} if self.cluster > 1 else {}
        if self.are_tags:
            models, options["multilabel"] = [expit(x - 0.7 * self.skill) for x in scores], True
        if self.uneven:
            options["sample_weight"] = random.lognormal(0, self.uneven, rows)
        return y, [p[:, 1] if classes == 2 else p for p in models], options


def zipf(classes):
    return tuple(np.round(1 / np.arange(1, classes + 1) / np.log(2 * classes), 4))


# The methods' constants were chosen on these.
TUNED_ON = [
    Setting(RARE, 50, COUNTED + WEIGHTED),
    Setting(RARE, 200, COUNTED + RANKED + WEIGHTED),
    Setting(RARE, 200, COUNTED + RANKED, skill=3.5),
    Setting(RARE, 200, COUNTED + RANKED, agree=0.9),
    Setting(RARE, 300, COUNTED + RANKED, cluster=5),
    Setting((1,) * 30, 150, COUNTED + WEIGHTED, skill=2.5),
    Setting((0.96, 0.04), 200, COUNTED + RANKED),
    Setting((0.96, 0.04), 200, RANKED, skill=0.7),
    Setting((0.96, 0.04), 300, RANKED, skill=3, blind=0.15),
    Setting((0.9, 0.1), 300, RANKED, skill=3),
    Setting((0.6, 0.4), 200, COUNTED + RANKED, agree=0.96),
    Setting((0.7, 0.2, 0.06, 0.04), 400, COUNTED + RANKED, skill=2.2, cluster=8),
    Setting((0.92, 0.08), 300, COUNTED + RANKED, uneven=0.8),
    Setting((0.5, 0.3, 0.2), 200, COUNTED + RANKED, is_ordinary=True),
    Setting((0.7, 0.3), 100, COUNTED + RANKED, skill=1.2, is_ordinary=True),
    Setting((0.94, 0.06), 200, OF_TWO),
    Setting((0.8, 0.2), 100, OF_TWO, skill=2.8),
    Setting((0.6, 0.4), 400, OF_TWO, skill=1.2, is_ordinary=True),
    Setting((0.8, 0.15, 0.05), 100, OF_CLASSES),
    Setting((0.4, 0.35, 0.25), 60, OF_CLASSES, skill=3),
    Setting((0.3, 0.1, 0.04), 150, OF_TAGS, are_tags=True),
]
# These played no part in that.
HELD_OUT = [
    Setting((0.7, 0.2, 0.06, 0.04), 80, COUNTED + RANKED + WEIGHTED, skill=1.2),
    Setting((0.85, 0.13, 0.02), 120, COUNTED + RANKED, skill=2.6, blind=0.1),
    Setting(RARE, 100, COUNTED, skill=2.4, agree=0.6),
    Setting(RARE, 1000, COUNTED + RANKED),
    Setting(RARE, 400, COUNTED + RANKED + WEIGHTED, uneven=1.0),
    Setting((0.5, 0.35, 0.1, 0.05), 300, COUNTED + RANKED, skill=2.0, cluster=6),
    Setting(zipf(12), 250, [*COUNTED, *RANKED, "roc_auc(average=weighted)"], skill=2.2),
    Setting((0.99, 0.01), 700, COUNTED + RANKED, skill=2.2),
    Setting((0.97, 0.03), 600, RANKED, skill=2.5, blind=0.25),
    Setting((0.85, 0.15), 60, COUNTED + RANKED, skill=1.4),
    Setting((0.9, 0.1), 400, COUNTED + RANKED, skill=1.5, uneven=1.0),
    Setting((0.85, 0.15), 300, COUNTED + RANKED, cluster=4),
    Setting((0.8, 0.2), 400, COUNTED + RANKED, skill=1.0, agree=0.97),
    Setting((0.4, 0.3, 0.2, 0.1), 500, COUNTED + RANKED + WEIGHTED, skill=1.3, is_ordinary=True),
    Setting((0.55, 0.45), 300, COUNTED + RANKED, skill=1.5, is_ordinary=True),
    Setting((0.975, 0.025), 500, OF_TWO, skill=2.2),
    Setting((0.85, 0.15), 300, OF_TWO, cluster=4),
    Setting((0.88, 0.12), 400, OF_TWO, skill=1.6, uneven=0.9),
    Setting((0.75, 0.25), 300, OF_TWO, skill=1.5, agree=0.95),
    Setting((0.7, 0.3), 800, OF_TWO, skill=1.5, is_ordinary=True),
    Setting(RARE, 250, OF_CLASSES, skill=2.2),
    Setting((0.6, 0.3, 0.1), 300, OF_CLASSES, skill=1.5, cluster=3, uneven=0.5),
    Setting((0.4, 0.3, 0.2, 0.1), 500, OF_CLASSES, skill=1.3, is_ordinary=True),
    Setting((0.5, 0.2, 0.1, 0.03), 200, OF_TAGS, skill=2.4, uneven=0.5, are_tags=True),
    Setting((0.4, 0.3, 0.2), 400, OF_TAGS, skill=1.5, are_tags=True, is_ordinary=True),
]


def by_trial(rows, metrics, *names):
    """Arrays of trials by metrics. None becomes NaN."""
    table = [[getattr(row, name) for name in names] for row in rows if row.group is not None]
    return np.array(table, float).T.reshape(len(names), -1, len(metrics))


def coverage_of(low, high, truth):
    """Among the intervals that are given. Models that agree on every row have no spread to show."""
    given = low < high
    return (given & (low <= truth) & (truth <= high)).sum(axis=0) / given.sum(axis=0).clip(1)


def measure(setting, trials, population=POPULATION, seed=0):
    """For each metric: the coverage of its interval and of a difference's, the share of values
    whose interval is withheld, and how often equally good models are told apart."""
    random, metrics = np.random.default_rng(seed), setting.metrics
    y, (old, _, better), _ = setting.draw(random, population)
    reading = {"multilabel": setting.are_tags}
    report = ls.evaluate(y, {"old": old, "better": better}, metrics, ci=None, **reading)
    truth, higher = np.reshape([row.value for row in report.rows], (2, -1))

    rows = setting.rows * min(trials, MOST_SCORES // setting.rows // len(setting.shares))
    y, (old, same, better), options = setting.draw(random, rows)
    models = {"old": old, "same": same, "better": better}
    found = ls.compare(y, models, metrics, by=np.arange(rows) // setting.rows, **options)
    scores = [row for row in found.scores.rows if row.model == "old"]
    equal, unequal = ([row for row in found.rows if row.model == m] for m in ("same", "better"))
    value, *ends = by_trial(scores, metrics, "value", "low", "high")
    return zip(
        metrics,
        coverage_of(*ends, truth),
        coverage_of(*by_trial(unequal, metrics, "low", "high"), higher - truth),
        1 - np.isfinite(ends[0]).sum(axis=0) / np.isfinite(value).sum(axis=0),
        (by_trial(equal, metrics, "p_value")[0] < 0.05).mean(axis=0),
        strict=True,
    )


@section
def rare_classes(settings):
    """Coverage of 95% intervals, and false verdicts at the 5% level, in up to 2,000 trials."""
    for setting in TUNED_ON + HELD_OUT:
        most = 0.98 if setting.is_ordinary else 1
        for metric, own, paired, withheld, false in measure(setting, TRIALS):
            yield Check(
                f"`{metric}`, {setting}",
                f"{own:.3f}, of a difference {paired:.3f}; {withheld:.0%} withheld; {false:.1%}",
                f"0.9 to {most}; 7%",
                min(own, paired) >= 0.9 and max(own, paired) <= most and false <= 0.07,
            )
