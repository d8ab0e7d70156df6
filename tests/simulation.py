"""Small problems whose true scores are known, for the tests of intervals."""

import numpy as np
from scipy.special import expit, softmax


def regression(random, rows):
    p = random.uniform(20, 26, rows)
    return p + random.normal(size=rows), p


def binary(random, rows):
    signal = random.normal(-0.4, 1, rows)
    return (signal + random.normal(size=rows) > 0).astype(int), expit(1.7 * signal)


def three_classes(random, rows):
    signal = random.normal([0.3, 0, -0.3], 1, (rows, 3))
    return (signal + random.normal(size=(rows, 3))).argmax(axis=1), softmax(1.3 * signal, axis=1)


def coverage(report, truth):
    """For each metric, the share of the groups' intervals that hold its true value."""
    ends = np.array([(row.low, row.high) for row in report.rows[len(truth) :]], float)
    low, high = ends.T.reshape(2, -1, len(truth))
    return ((low <= truth) & (truth <= high)).sum(0) / np.isfinite(low).sum(0)
