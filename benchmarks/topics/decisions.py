"""Decisions and thresholds, against scikit-learn."""

from functools import partial

import numpy as np
from scipy.special import softmax
from sklearn import metrics as sk

import lossmith as ls
from benchmarks.harness import OURS, Timing, race, section

SKLEARN = "scikit-learn"
SIZES = (1_000_000, 5), (100, 1)  # and the speed-up to reach


def classes(rows, count):
    """The truth, and a probability for each class."""
    random = np.random.default_rng(6)
    y = random.integers(0, count, rows)
    return y, softmax(random.normal(size=(rows, count)) + 1.5 * np.eye(count)[y], axis=1)


def timings(cases, settings):
    for rows, target in SIZES:
        for work, ours, theirs, data in cases(rows):
            calls = {OURS: partial(ours, *data), SKLEARN: partial(theirs, *data)}
            seconds = race(calls, settings.rounds)
            yield Timing(f"`{work}`, {rows:,} rows", seconds, faster={SKLEARN: target})


def of_classes(rows):
    y, p = classes(rows, 5)
    picked, tags = (y, p.argmax(axis=1)), (np.eye(5, dtype=int)[y] | (p > 0.5), 1 * (p > 0.2))
    yield "confusion_matrix", ls.confusion_matrix, sk.confusion_matrix, picked
    for name, theirs, data in (
        ("mcc", sk.matthews_corrcoef, picked),
        ("cohen_kappa(weights=linear)", partial(sk.cohen_kappa_score, weights="linear"), picked),
        ("balanced_accuracy", sk.balanced_accuracy_score, picked),
        ("jaccard", partial(sk.jaccard_score, average="macro"), picked),
        ("top_k_accuracy", sk.top_k_accuracy_score, (y, p)),
        ("roc_auc_ovo", partial(sk.roc_auc_score, multi_class="ovo"), (y, p)),
        ("f1(multilabel=True)", partial(sk.f1_score, average="macro"), tags),
        ("f1_samples", partial(sk.f1_score, average="samples"), tags),
        ("hamming_loss(multilabel=True)", sk.hamming_loss, tags),
    ):
        yield name, ls.get(name), theirs, data


def _best_f1(y, p):
    precision, recall, scores = sk.precision_recall_curve(y, p)
    best = np.nanargmax(2 * precision * recall / (precision + recall + 1e-300))
    return np.count_nonzero(p >= scores[best])


def _flagged(y, p):
    return np.count_nonzero(p > ls.best_threshold(y, p))


def _recall(y, p):
    return ls.curve(y, p, ["precision", "recall"])["recall"]


def of_scores(rows):
    y, p = classes(rows, 2)
    data = y, p[:, 1].copy()
    yield "curve", _recall, lambda y, p: sk.precision_recall_curve(y, p)[1], data
    yield "best_threshold", _flagged, _best_f1, data
    name = "roc_auc(max_fpr=0.1)"
    yield name, ls.get(name), partial(sk.roc_auc_score, max_fpr=0.1), data


@section
def many_classes(settings):
    """Five classes or tags. The sweep has the same functions for two classes."""
    yield from timings(of_classes, settings)


@section
def thresholds(settings):
    """Work at every threshold, where no two scores tie."""
    yield from timings(of_scores, settings)
