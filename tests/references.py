"""Independent definitions of every metric, in 50-digit arithmetic.

A new metric needs one entry here: in ROW_LOSSES if it is the mean of a row loss, and otherwise
in COSTS. An objective that takes a column for each class has one in CLASS_LOSSES too. The shared
tests then cover it, on inputs drawn from what it declares. Its outputs come here as a list, and its
columns by name. Nothing here imports lossmith.
"""

from itertools import permutations, product

import numpy as np
from mpmath import mp, mpf

mp.dps = 50


def xlogy(x, y):
    return x * mp.log(y) if x else mpf(0)


def mean(values, w):
    return mp.fdot(list(values), w) / mp.fsum(w)


def cross_entropy(p, q, base=None):
    p_sum, q_sum = mp.fsum(p), mp.fsum(q)
    nats = -mp.fsum(xlogy(a / p_sum, b / q_sum) for a, b in zip(p, q, strict=True))
    return nats / mp.log(base) if base else nats


def mse(y, p, w):
    return mean([(a - b) ** 2 for a, b in zip(y, p, strict=True)], w)


def r2(y, p, w):
    if len(set(y)) == 1:
        return mp.nan
    return 1 - mse(y, p, w) / mse(y, [mean(y, w)] * len(y), w)


def adjusted_r2(y, p, w, n_features):
    n, k = len(y), n_features
    return 1 - (1 - r2(y, p, w)) * (n - 1) / (n - k - 1) if n > k + 1 else mp.nan


def explained_variance(y, p, w):
    shift = mean([a - b for a, b in zip(y, p, strict=True)], w)
    return r2(y, [b + shift for b in p], w)


def ratio(top, bottom):
    return top / bottom if bottom else mp.nan


def wape(y, p, w):
    return ratio(mean([abs(a - b) for a, b in zip(y, p, strict=True)], w), mean(map(abs, y), w))


def median_absolute_error(y, p, w):
    errors = [(abs(a - b), weight) for a, b, weight in zip(y, p, w, strict=True)]
    half = mp.fsum(w) / 2
    low = min(x for x, _ in errors if mp.fsum(v for e, v in errors if e <= x) >= half)
    high = max(x for x, _ in errors if mp.fsum(v for e, v in errors if e >= x) >= half)
    return (low + high) / 2


def huber(y, p, delta=1):
    return (y - p) ** 2 / 2 if abs(y - p) <= delta else delta * (abs(y - p) - mpf(delta) / 2)


def tweedie(y, p, power=1.5):
    k = mpf(power)
    if k == 1:
        return 2 * (xlogy(y, y / p) - y + p)
    if k == 2:
        return 2 * (mp.log(p / y) + y / p - 1)
    if k == 0:
        return (y - p) ** 2
    first = max(y, 0) ** (2 - k) / ((1 - k) * (2 - k))
    return 2 * (first - y * p ** (1 - k) / (1 - k) + p ** (2 - k) / (2 - k))


def class_log_loss(y, p, label_smoothing=0):
    s = mpf(label_smoothing)
    return -mp.fsum(xlogy(a * (1 - s) + s / len(y), b) for a, b in zip(y, p, strict=True))


def log_loss(y, p, label_smoothing=0):
    return class_log_loss([y, 1 - y], [p, 1 - p], label_smoothing)


def class_focal(y, p, gamma=2):
    return -mp.fsum((1 - b) ** gamma * xlogy(a, b) for a, b in zip(y, p, strict=True))


def focal(y, p, gamma=2, alpha=None):
    shares = [y, 1 - y] if alpha is None else [alpha * y, (1 - mpf(alpha)) * (1 - y)]
    return class_focal(shares, [p, 1 - p], gamma)


def crammer_singer(y, scores):
    rival = max(score for a, score in zip(y, scores, strict=True) if not a)
    return max(0, 1 + rival - scores[y.index(1)])


def js_divergence(p, q, base=None):
    p, q = [a / mp.fsum(p) for a in p], [b / mp.fsum(q) for b in q]
    middle = [(a + b) / 2 for a, b in zip(p, q, strict=True)]
    own = cross_entropy(p, p, base) + cross_entropy(q, q, base)
    return cross_entropy(middle, middle, base) - own / 2


def dice(y, p, smooth=0, threshold=None):
    p = p if threshold is None else [int(b > threshold) for b in p]
    size = mp.fsum([*y, *p, smooth])
    return (2 * mp.fdot(y, p) + smooth) / size if size else 1


def at_temperature(loss):
    """Dividing logits by a temperature takes that root of each probability."""

    def tempered(p, q, temperature=1, **params):
        return loss(*([x ** (1 / mpf(temperature)) for x in side] for side in (p, q)), **params)

    return tempered


def kl_divergence(p, q, base=None):
    return cross_entropy(p, q, base) - cross_entropy(p, p, base)


def of_counts(score):
    """A cost from the weights of true and false positives, and of false and true negatives."""

    def cost(y, p, w, threshold=0.5):
        rows = [((a == 1, b > threshold), weight) for a, b, weight in zip(y, p, w, strict=True)]
        cells = [(True, True), (False, True), (True, False), (False, False)]
        return score(*(mp.fsum(v for found, v in rows if found == cell) for cell in cells))

    return cost


def quotient(top, bottom):
    return top / bottom if bottom else mp.inf if top else mp.nan


def fbeta(y, p, w, beta=1):
    k = mpf(beta) ** 2
    return of_counts(lambda tp, fp, fn, tn: ratio((1 + k) * tp, (1 + k) * tp + k * fn + fp))(
        y, p, w
    )


def rate(label, picked):
    """The share of one true class's rows that are given a certain class."""
    return lambda y, p, w, threshold=0.5: ratio(
        mp.fsum(v for b, v in scores_of(label, y, p, w) if (b > threshold) == picked),
        mp.fsum(v for _, v in scores_of(label, y, p, w)),
    )


def balanced_accuracy(y, p, w, adjusted=False):
    recalls = [rate(label, label)(y, p, w) for label in set(y)]
    value, chance = mp.fsum(recalls) / len(recalls), mpf(1) / len(recalls)
    return ratio(value - chance, 1 - chance) if adjusted else value


def mcc(y, p, w):
    p = [int(b > 0.5) for b in p]
    a, b, both = mean(y, w), mean(p, w), mean(map(min, y, p), w)
    is_constant = len(set(y)) == 1 or len(set(p)) == 1
    return mp.nan if is_constant else (both - a * b) / mp.sqrt(a * (1 - a) * b * (1 - b))


def cohen_kappa(y, p, w, weights=None):
    p = [int(b > 0.5) for b in p]
    a, b, wrong = mean(y, w), mean(p, w), mean([abs(i - j) for i, j in zip(y, p, strict=True)], w)
    return 1 - wrong / (a * (1 - b) + b * (1 - a)) if len({*y, *p}) > 1 else mp.nan


def expected_cost(y, p, w, fp_cost=1, fn_cost=1):
    costs = [(fn_cost if a else fp_cost) * (a != (b > 0.5)) for a, b in zip(y, p, strict=True)]
    return mean(costs, w)


def net_benefit(y, p, w, threshold=0.5):
    t = mpf(threshold)
    return mean([(b > t) * (a - t) / (1 - t) for a, b in zip(y, p, strict=True)], w)


def roc_points(y, p, w):
    cuts = [*sorted(set(p), reverse=True), -mp.inf]
    return [(rate(0, 1)(y, p, w, t), rate(1, 1)(y, p, w, t)) for t in cuts]


def ks(y, p, w):
    return max(abs(a - b) for a, b in roc_points(y, p, w)) if len(set(y)) > 1 else mp.nan


def recall_at_precision(y, p, w, precision):
    cuts = [t for t in [*set(p), -mp.inf] if float(COSTS["precision"](y, p, w, t)) >= precision]
    return max((rate(1, 1)(y, p, w, t) for t in cuts), default=0) if 1 in y else mp.nan


def scores_of(label, y, p, w):
    return [(b, weight) for a, b, weight in zip(y, p, w, strict=True) if a == label]


def roc_auc(y, p, w):
    """The chance that a positive outranks a negative, a tie counting as half."""
    pairs = list(product(scores_of(1, y, p, w), scores_of(0, y, p, w)))
    wins = mp.fsum(u * v * (1 + mp.sign(a - b)) / 2 for (a, u), (b, v) in pairs)
    return ratio(wins, mp.fsum(u * v for (_, u), (_, v) in pairs))


def average_precision(y, p, w):
    """The mean over the positives of the precision among rows that score at least as high."""
    positives = scores_of(1, y, p, w)
    total = mp.fsum(
        u * mean(y, [v * (b >= a) for b, v in zip(p, w, strict=True)]) for a, u in positives
    )
    return ratio(total, mp.fsum(u for _, u in positives))


def log_npdf(y, mean, sd):
    return -(((y - mean) / sd) ** 2) / 2 - mp.log(sd * mp.sqrt(2 * mp.pi))


def student_t_nll(y, p, df=4):
    df, z = mpf(df), (y - p[0]) / p[1]
    return -mp.log((1 + z**2 / df) ** (-(df + 1) / 2) / (p[1] * mp.sqrt(df) * mp.beta(df / 2, 0.5)))


def gamma_nll(y, p):
    k, rate = p[1], p[1] / p[0]
    return mp.loggamma(k) - k * mp.log(rate) - (k - 1) * mp.log(y) + rate * y


def negative_binomial_nll(y, p):
    n, success = p[1], p[1] / (p[0] + p[1])
    ways = mp.loggamma(y + n) - mp.loggamma(n) - mp.loggamma(y + 1)
    return -ways - n * mp.log(success) - xlogy(y, 1 - success)


def tobit_nll(y, p, censored):
    if not censored:
        return -log_npdf(y, *p)
    z = (p[0] - y if censored > 0 else y - p[0]) / p[1]
    return -mp.log(mp.ncdf(z)) if z < 0 else -mp.log1p(-mp.ncdf(-z))


def weibull_nll(y, p, censored):
    scale, k = p
    return (y / scale) ** k - (0 if censored else mp.log(k / scale * (y / scale) ** (k - 1)))


def normal_crps(y, p):
    z = (y - p[0]) / p[1]
    return p[1] * (z * (2 * mp.ncdf(z) - 1) + 2 * mp.npdf(z) - 1 / mp.sqrt(mp.pi))


def lognormal_crps(y, p):
    """E|X - y| - E|X - X'| / 2, from the price of a call on X."""
    m, s = p
    average = mp.exp(m + s**2 / 2)
    d = (m - mp.log(y)) / s if y else None
    call = average * mp.ncdf(d + s) - y * mp.ncdf(d) if y else average
    return 2 * call - (average - y) - average * mp.erf(s / 2)


def quantile_loss(y, q, levels, positive=False):
    losses = [((y < x) - mpf(level)) * (x - y) for x, level in zip(q, levels, strict=True)]
    return mp.fsum(losses) / len(levels)


def interval_score(y, p, level):
    lower, upper = p
    miss = (lower - y) * (y < lower) + (y - upper) * (y > upper)
    return upper - lower + 2 * miss / (1 - mpf(level))


def weighted_interval_score(y, q, levels):
    """As Bracher, Ray, Gneiting and Reich (2021) define it."""
    k = len(levels) // 2
    parts = [a * interval_score(y, (q[j], q[~j]), 1 - 2 * mpf(a)) for j, a in enumerate(levels[:k])]
    return (abs(y - q[k]) / 2 + mp.fsum(parts)) / (k + 0.5)


def ensemble_crps(y, x, fair=False):
    pairs = len(x) * (len(x) - fair)
    spread = mp.fsum(abs(a - b) for a, b in product(x, x)) / pairs
    return mp.fsum(abs(a - y) for a in x) / len(x) - spread / 2


def scaled_mean(loss, y, p, w, scale):
    return mean([loss(a, b) / c for a, b, c in zip(y, p, scale, strict=True)], w)


def concordance(y, p, w, censored, risk=False):
    rows = list(zip(y, p, w, censored, strict=True))
    pairs = [
        (u * v, (1 + mp.sign(a - b if risk else b - a)) / 2)
        for (s, a, u, hidden), (t, b, v, open_ended) in product(rows, rows)
        if not hidden and (s < t or (s == t and open_ended))
    ]
    return ratio(mp.fdot(pairs), mp.fsum(weight for weight, _ in pairs))


def covariance(a, b, w):
    a_mean, b_mean = mean(a, w), mean(b, w)
    return mean([(u - a_mean) * (v - b_mean) for u, v in zip(a, b, strict=True)], w)


def pearson(y, p, w):
    if 1 in (len(set(y)), len(set(p))):
        return mp.nan
    return covariance(y, p, w) / mp.sqrt(covariance(y, y, w) * covariance(p, p, w))


def middle_ranks(x, w):
    return [mp.fdot([(b < a) + (b == a) / 2 for b in x], w) for a in x]


def gini(y, p, w, normalize=True):
    """By the trapezia under the Lorenz curve."""
    if normalize:
        return gini(y, p, w, False) / gini(y, y, w, False) if len(set(y)) > 1 else mp.nan
    area = height = 0
    for level in sorted(set(p)):
        own = [v * (b == level) for b, v in zip(p, w, strict=True)]
        area, height = (
            area + mp.fsum(own) * (height + mp.fdot(y, own) / 2),
            height + mp.fdot(y, own),
        )
    return ratio(height - 2 * area / mp.fsum(w), height)


def ordered_gini(y, p, w, normalize=True):
    """A shift changes no normalised index, and keeps the total of the truth above 0."""
    return gini([a + 100 * normalize for a in y], p, w, normalize)


def recalibrated_mse(y, p, w):
    """Isotonic regression: the lower hull of the running sums, one segment at a time."""
    levels, fit = sorted(set(p)), {}
    while levels:
        rows = [(a, b, v) for a, b, v in zip(y, p, w, strict=True) if b >= levels[0]]
        means = [mean([r[0] for r in rows], [v * (b <= x) for _, b, v in rows]) for x in levels]
        count = means.index(min(means)) + 1
        fit, levels = fit | dict.fromkeys(levels[:count], min(means)), levels[count:]
    return mse(y, [fit[b] for b in p], w)


def calibration_error(y, p, w, n_bins=15):
    """For bins whose edges no prediction lies near, or which are exact in binary."""
    bins = [mp.floor(b * n_bins) for b in p]
    errors = [v * (a - b) for a, b, v in zip(y, p, w, strict=True)]
    return mp.fsum(abs(mp.fdot(errors, [x == k for x in bins])) for k in set(bins)) / mp.fsum(w)


def over_orders(score):
    """A cost from a query's relevances in ranked order, averaged over every order of its ties."""

    def of_query(y, p, k, **params):
        orders = [
            x for x in permutations(zip(p, y, strict=True)) if [b for b, _ in x] == sorted(p)[::-1]
        ]
        found = [score([a for b, a in x if b > -mp.inf][:k], y, k, **params) for x in orders]
        return mp.fsum(found) / len(found)

    def cost(y, p, w, k=None, **params):
        return mean([of_query(a, b, k, **params) for a, b in zip(y, p, strict=True)], w)

    return cost


def dcg(top, y, k, gain="linear", log_base=2):
    gains = top if gain == "linear" else [2**a - 1 for a in top]
    return mp.fsum(a / mp.log(place + 2, log_base) for place, a in enumerate(gains))


def ndcg(top, y, k, gain="linear"):
    return dcg(top, y, k, gain) / (dcg(sorted(y)[::-1][:k], y, k, gain) or 1)


def hits(relevances):
    return [mpf(place + 1) for place, a in enumerate(relevances) if a > 0]


def average_precision_at_k(top, y, k):
    return mp.fsum((j + 1) / place for j, place in enumerate(hits(top))) / (len(hits(y)) or 1)


def of_labels(score):
    """A cost from the scores of each row's true labels, and of its false ones."""

    def cost(y, p, w):
        rows = (list(zip(a, b, strict=True)) for a, b in zip(y, p, strict=True))
        return mean([score(*([b for a, b in x if a == k] for k in (1, 0))) for x in rows], w)

    return cost


def as_high(score, others):
    return mpf(sum(other >= score for other in others))


def label_precision(true, false):
    shares = [as_high(x, true) / as_high(x, true + false) for x in true] or [1]
    return mp.fsum(shares) / len(shares)


# One row's loss, from its truth and its prediction.
ROW_LOSSES = {
    "mae": lambda y, p: abs(y - p),
    "mse": lambda y, p: (y - p) ** 2,
    "msle": lambda y, p, offset=1: (mp.log(offset + y) - mp.log(offset + p)) ** 2,
    "hinge": lambda y, p: max(0, 1 - y * p),
    "huber": huber,
    "pseudo_huber": lambda y, p, delta=1: delta * (mp.hypot(delta, y - p) - delta),
    "log_cosh": lambda y, p: mp.log(mp.cosh(y - p)),
    "pinball": lambda y, p, alpha=0.5: max(alpha * (y - p), (1 - mpf(alpha)) * (p - y)),
    "expectile": lambda y, p, alpha=0.5: abs(mpf(alpha) - (y <= p)) * (y - p) ** 2,
    "epsilon_insensitive": lambda y, p, epsilon=0.1: max(0, abs(y - p) - epsilon),
    "mape": lambda y, p: abs(1 - p / y) if y else mp.inf if p else 0,
    "smape": lambda y, p: 2 * abs(y - p) / (abs(y) + abs(p)) if y != p else 0,
    "bias": lambda y, p: p - y,
    "poisson_deviance": lambda y, p: tweedie(y, p, 1),
    "gamma_deviance": lambda y, p: tweedie(y, p, 2),
    "tweedie_deviance": tweedie,
    "squared_hinge": lambda y, p: max(0, 1 - y * p) ** 2,
    "log_loss": log_loss,
    "focal": focal,
    "brier": lambda y, p: (y - p) ** 2,
    "normal_nll": lambda y, p: -log_npdf(y, *p),
    "lognormal_nll": lambda y, p: mp.log(y) - log_npdf(mp.log(y), *p),
    "laplace_nll": lambda y, p: -mp.log(mp.exp(-abs(y - p[0]) / p[1]) / (2 * p[1])),
    "student_t_nll": student_t_nll,
    "gamma_nll": gamma_nll,
    "negative_binomial_nll": negative_binomial_nll,
    "tobit_nll": tobit_nll,
    "weibull_nll": weibull_nll,
    "normal_crps": normal_crps,
    "lognormal_crps": lognormal_crps,
    "quantile_loss": quantile_loss,
    "weighted_interval_score": weighted_interval_score,
    "interval_score": interval_score,
    "coverage": lambda y, p: int(p[0] <= y <= p[1]),
    "ensemble_crps": ensemble_crps,
    "js_divergence": at_temperature(js_divergence),
    "entropy": at_temperature(lambda p, _, base=None: cross_entropy(p, p, base)),
    "cross_entropy": at_temperature(cross_entropy),
    "kl_divergence": at_temperature(kl_divergence),
    "dice": dice,
    "dice_loss": lambda y, p, smooth=0: 1 - dice(y, p, smooth),
}

# The same, where the truth and the prediction have a column for each of three or more classes.
CLASS_LOSSES = {
    "log_loss": class_log_loss,
    "focal": class_focal,
    "brier": lambda y, p: mp.fsum((a - b) ** 2 for a, b in zip(y, p, strict=True)),
    "hinge": crammer_singer,
}

# The whole data set's value, from the truths, predictions and weights of the rows that count.
COSTS = {
    "rmse": lambda y, p, w: mp.sqrt(mse(y, p, w)),
    "max_error": lambda y, p, w: max(abs(a - b) for a, b in zip(y, p, strict=True)),
    "r2": r2,
    "adjusted_r2": adjusted_r2,
    "rmsle": lambda y, p, w, **params: mp.sqrt(mean_loss("msle", y, p, w, **params)),
    "wape": wape,
    "coverage_gap": lambda y, p, w, level: mean_loss("coverage", y, p, w) - level,
    "mase": lambda y, p, w, scale: scaled_mean(ROW_LOSSES["mae"], y, p, w, scale),
    "rmsse": lambda y, p, w, rms_scale: mp.sqrt(
        scaled_mean(ROW_LOSSES["mse"], y, p, w, [x**2 for x in rms_scale])
    ),
    "scaled_quantile_loss": lambda y, p, w, scale, levels: scaled_mean(
        lambda a, b: quantile_loss(a, b, levels), y, p, w, scale
    ),
    "concordance": concordance,
    "median_absolute_error": median_absolute_error,
    "explained_variance": explained_variance,
    "perplexity": lambda y, p, w: mp.exp(mean_loss("log_loss", y, p, w)),
    "accuracy": of_counts(lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn)),
    "precision": of_counts(lambda tp, fp, fn, tn: ratio(tp, tp + fp)),
    "recall": of_counts(lambda tp, fp, fn, tn: ratio(tp, tp + fn)),
    "f1": of_counts(lambda tp, fp, fn, tn: ratio(2 * tp, 2 * tp + fp + fn)),
    "zero_one_loss": of_counts(lambda tp, fp, fn, tn: (fp + fn) / (tp + fp + fn + tn)),
    "hamming_loss": of_counts(lambda tp, fp, fn, tn: (fp + fn) / (tp + fp + fn + tn)),
    "top_k_accuracy": lambda y, p, w, k: COSTS["accuracy"](y, p, w) if k == 1 else 1,
    "fbeta": fbeta,
    "jaccard": of_counts(lambda tp, fp, fn, tn: ratio(tp, tp + fp + fn)),
    "specificity": rate(0, 0),
    "false_positive_rate": rate(0, 1),
    "false_negative_rate": rate(1, 0),
    "negative_predictive_value": of_counts(lambda tp, fp, fn, tn: ratio(tn, tn + fn)),
    "positive_likelihood_ratio": lambda *x: (
        quotient(rate(1, 1)(*x), rate(0, 1)(*x)) if len(set(x[0])) > 1 else mp.nan
    ),
    "negative_likelihood_ratio": lambda *x: (
        quotient(rate(1, 0)(*x), rate(0, 0)(*x)) if len(set(x[0])) > 1 else mp.nan
    ),
    "lift": lambda y, p, w: ratio(COSTS["precision"](y, p, w), mean(y, w)),
    "expected_cost": expected_cost,
    "net_benefit": net_benefit,
    "balanced_accuracy": balanced_accuracy,
    "mcc": mcc,
    "cohen_kappa": cohen_kappa,
    "ks": ks,
    "recall_at_precision": recall_at_precision,
    "roc_auc": roc_auc,
    "average_precision": average_precision,
    "ndcg": over_orders(ndcg),
    "dcg": over_orders(dcg),
    "reciprocal_rank": over_orders(lambda top, y, k: 1 / min(hits(top), default=mp.inf)),
    "precision_at_k": over_orders(lambda top, y, k: mpf(len(hits(top))) / (k or len(top) or 1)),
    "recall_at_k": over_orders(lambda top, y, k: mpf(len(hits(top))) / (len(hits(y)) or 1)),
    "average_precision_at_k": over_orders(average_precision_at_k),
    "label_ranking_average_precision": of_labels(label_precision),
    "label_ranking_loss": of_labels(
        lambda true, false: mp.fsum(as_high(x, false) for x in true) / (len(true) * len(false) or 1)
    ),
    "coverage_error": of_labels(
        lambda true, false: as_high(min(true, default=mp.inf), true + false)
    ),
    "d2": r2,
    "gini": ordered_gini,
    "pearson": pearson,
    "spearman": lambda y, p, w: pearson(middle_ranks(y, w), middle_ranks(p, w), w),
    "miscalibration": lambda y, p, w: mse(y, p, w) - recalibrated_mse(y, p, w),
    "discrimination": lambda y, p, w: covariance(y, y, w) - recalibrated_mse(y, p, w),
    "baseline_loss": lambda y, p, w: covariance(y, y, w),
    "calibration_error": calibration_error,
}

# Objectives that are the root of a mean loss, and train as that mean does.
TRAINS_AS = {"rmse": "mse", "rmsle": "msle"}

# The parameters to test with, where the defaults are not enough. The first set is the usual one.
PARAMETERS = {
    "msle": [{}, {"offset": 0}, {"offset": 2.5}],
    "adjusted_r2": [{"n_features": 1}, {"n_features": 3}],
    "entropy": [{}, {"base": 2, "temperature": 0.5}],
    "cross_entropy": [{}, {"base": 2}],
    "kl_divergence": [{}, {"base": 10, "temperature": 3}],
    "dice": [{}, {"smooth": 1, "threshold": 0.4}],
    "dice_loss": [{}, {"smooth": 1}],
    "js_divergence": [{}, {"base": 2}],
    "rmsle": [{}, {"offset": 0}],
    "student_t_nll": [{}, {"df": 60}],
    "quantile_loss": [{"levels": [0.1, 0.5, 0.8]}, {"levels": [0.6, 0.9], "positive": True}],
    "weighted_interval_score": [{"levels": [0.125, 0.25, 0.5, 0.75, 0.875]}],
    "interval_score": [{"level": 0.8}],
    "coverage_gap": [{"level": 0.8}],
    "scaled_quantile_loss": [{"levels": [0.1, 0.5, 0.8]}],
    "ensemble_crps": [{}, {"fair": True}],
    "concordance": [{}, {"risk": True}],
    "ndcg": [{}, {"k": 2, "gain": "exponential"}],
    "dcg": [{}, {"k": 2, "log_base": 10}],
    "reciprocal_rank": [{}, {"k": 2}],
    "precision_at_k": [{"k": 2}, {"k": 9}, {}],
    "recall_at_k": [{"k": 2}],
    "average_precision_at_k": [{}, {"k": 2}],
    "gini": [{}, {"normalize": False}],
    "calibration_error": [{"n_bins": 8}],
    "huber": [{}, {"delta": 4.5}],
    "pseudo_huber": [{}, {"delta": 4.5}],
    "pinball": [{"alpha": 0.9}, {}],
    "expectile": [{"alpha": 0.2}, {}],
    "epsilon_insensitive": [{"epsilon": 3}, {}],
    "tweedie_deviance": [{}, *({"power": power} for power in (-1, 0, 1, 1.2, 2, 3))],
    "log_loss": [{}, {"label_smoothing": 0.1}],
    "focal": [{}, {"gamma": 0.5}, {"gamma": 0}, {"alpha": 0.25}],
    "top_k_accuracy": [{"k": 1}],
    "fbeta": [{"beta": 2}],
    "expected_cost": [{"fn_cost": 5}],
    "net_benefit": [{"threshold": 0.2}],
    "balanced_accuracy": [{}, {"adjusted": True}],
    "recall_at_precision": [{"precision": 0.77}],
    **{name: [{}, {"threshold": 0.3}] for name in ("accuracy", "precision", "recall", "f1")},
}


def exact(values):
    """Nested lists of the very numbers that an array holds."""
    return np.frompyfunc(mpf, 1, 1)(np.asarray(values, dtype=float)).tolist()


def row_loss(name, y, p, **params):
    has_columns = isinstance(p, list) and name in CLASS_LOSSES
    return (CLASS_LOSSES if has_columns else ROW_LOSSES)[name](y, p, **params)


def row_losses(name, y, p, columns=None, **params):
    columns = {key: exact(values) for key, values in (columns or {}).items()}
    return [
        row_loss(name, a, b, **{key: values[i] for key, values in columns.items()}, **params)
        for i, (a, b) in enumerate(zip(exact(y), exact(p), strict=True))
    ]


def mean_loss(name, y, p, w, **params):
    return mean(row_losses(name, y, p, **params), w)


def value(name, y, p, w=None, columns=None, **params):
    w = np.ones(len(y)) if w is None else np.asarray(w)
    columns = {key: np.asarray(values)[w > 0] for key, values in (columns or {}).items()}
    y, p, w = np.asarray(y)[w > 0], np.asarray(p)[w > 0], exact(w[w > 0])
    if name in ROW_LOSSES:
        return float(mean_loss(name, y, p, w, columns=columns, **params))
    columns = {key: exact(values) for key, values in columns.items()}
    return float(COSTS[name](exact(y), exact(p), w, **columns, **params))


def inverse_link(link, raw):
    """The prediction that a raw score, or a row of them, stands for."""
    if hasattr(link, "each"):
        outputs = list(map(inverse_link, link.each.values(), raw))
        return sorted(outputs) if str(link).startswith("sorted") else outputs
    if link == "identity":
        return raw
    if link != "logit":
        return mp.exp(raw) - getattr(link, "offset", 0)
    if isinstance(raw, list):
        return [1 / mp.fsum(mp.exp(other - score) for other in raw) for score in raw]
    return 1 / (1 + mp.exp(-raw))


def derivatives(loss, y, raw, digits=50):
    """The gradient and the Hessian's diagonal of `loss(y, raw)` in each row, found numerically."""
    step = mpf(2) ** -100  # Dividing by its square costs 61 digits.

    def two(function, x):
        before, at, after = (function(x + k * step) for k in (-1, 0, 1))
        return [float((after - before) / (2 * step)), float((after - 2 * at + before) / step**2)]

    def of_row(a, z):
        if not isinstance(z, list):
            return two(lambda x: loss(a, x), z)
        return [two(lambda x, k=k: loss(a, [*z[:k], x, *z[k + 1 :]]), z[k]) for k in range(len(z))]

    with mp.workdps(digits + 61):
        found = np.array([of_row(a, z) for a, z in zip(exact(y), exact(raw), strict=True)])
    return found[..., 0], found[..., 1]
