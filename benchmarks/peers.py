"""Each catalogue function as other libraries have it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import polars_ds as pds
import torch
from rapidstats import metrics as rapid
from scipy import stats
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression
from torch.nn import functional as nn
from torchmetrics import functional as tm
from torchmetrics.functional import classification as tmc

from benchmarks.grid import PARAMETERS
from benchmarks.harness import TORCHMETRICS

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")

NUMPY, SKLEARN, JAX = "NumPy", "scikit-learn", "`jax.jit`"


def jitted(formula, y, p):
    """A compiled call on data that is already on the device, waiting for its result."""
    compiled, y, p = jax.jit(formula), jax.device_put(y), jax.device_put(p)
    return lambda: jax.block_until_ready(compiled(y, p))


def _above_half(function):
    return lambda y, p, **weights: function(y, p > 0.5, **weights)


def _from_matrix(formula, y, p, **weights):
    return formula(*sk.confusion_matrix(y, p > 0.5, normalize="all", **weights).ravel())


_OF_COUNTS = {
    "specificity": lambda tn, fp, fn, tp: tn / (tn + fp),
    "negative_predictive_value": lambda tn, fp, fn, tp: tn / (tn + fn),
    "false_positive_rate": lambda tn, fp, fn, tp: fp / (tn + fp),
    "false_negative_rate": lambda tn, fp, fn, tp: fn / (tp + fn),
    "positive_likelihood_ratio": lambda tn, fp, fn, tp: tp / (tp + fn) * (tn + fp) / fp,
    "negative_likelihood_ratio": lambda tn, fp, fn, tp: fn / (tp + fn) * (tn + fp) / tn,
    "lift": lambda tn, fp, fn, tp: tp / (tp + fp) / (tp + fn),
    "expected_cost": lambda tn, fp, fn, tp: fp + fn,
    "net_benefit": lambda tn, fp, fn, tp: tp - fp,
}


def _best_recall(y, p, **weights):
    precision, recall, _ = sk.precision_recall_curve(y, p, **weights)
    return recall[precision >= PARAMETERS["precision"]].max()


def _refitted(y, p, **weights):
    return sk.mean_squared_error(y, IsotonicRegression().fit_transform(p, y, **weights), **weights)


def _baseline(y, p, sample_weight=None):
    return np.cov(y, aweights=sample_weight, ddof=0)


SCIPY_HAS = {"pearson": stats.pearsonr, "spearman": stats.spearmanr}
SKLEARN_HAS = {
    "mae": sk.mean_absolute_error,
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "pinball": sk.mean_pinball_loss,
    "msle": sk.mean_squared_log_error,
    "rmsle": sk.root_mean_squared_log_error,
    "mape": sk.mean_absolute_percentage_error,
    "poisson_deviance": sk.mean_poisson_deviance,
    "gamma_deviance": sk.mean_gamma_deviance,
    "tweedie_deviance": partial(sk.mean_tweedie_deviance, power=1.5),
    "max_error": lambda y, p, **weights: sk.max_error(y, p),
    "r2": sk.r2_score,
    "explained_variance": sk.explained_variance_score,
    "median_absolute_error": sk.median_absolute_error,
    "log_loss": sk.log_loss,
    "brier": sk.brier_score_loss,
    "hinge": sk.hinge_loss,
    "accuracy": _above_half(sk.accuracy_score),
    "precision": _above_half(sk.precision_score),
    "recall": _above_half(sk.recall_score),
    "f1": _above_half(sk.f1_score),
    "fbeta": _above_half(partial(sk.fbeta_score, beta=1)),
    "jaccard": _above_half(sk.jaccard_score),
    "zero_one_loss": _above_half(sk.zero_one_loss),
    "hamming_loss": _above_half(sk.hamming_loss),
    "top_k_accuracy": partial(sk.top_k_accuracy_score, k=1),
    "balanced_accuracy": _above_half(sk.balanced_accuracy_score),
    "mcc": _above_half(sk.matthews_corrcoef),
    "cohen_kappa": _above_half(sk.cohen_kappa_score),
    **{name: partial(_from_matrix, formula) for name, formula in _OF_COUNTS.items()},
    "ks": lambda y, p, **weights: abs(np.subtract(*sk.roc_curve(y, p, **weights)[:2])).max(),
    "recall_at_precision": _best_recall,
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "d2": sk.d2_tweedie_score,
    "miscalibration": lambda y, p, **w: sk.mean_squared_error(y, p, **w) - _refitted(y, p, **w),
    "discrimination": lambda y, p, **w: _baseline(y, p, **w) - _refitted(y, p, **w),
    "baseline_loss": _baseline,
    "ndcg": partial(sk.ndcg_score, ignore_ties=True),
    "dcg": partial(sk.dcg_score, ignore_ties=True),
    "coverage_error": sk.coverage_error,
    "label_ranking_loss": sk.label_ranking_loss,
    "label_ranking_average_precision": sk.label_ranking_average_precision_score,
}

# These take the prediction first, and no weights.
TORCHMETRICS_HAS = {
    "mae": tm.mean_absolute_error,
    "mse": tm.mean_squared_error,
    "rmse": partial(tm.mean_squared_error, squared=False),
    "log_cosh": tm.log_cosh_error,
    "msle": tm.mean_squared_log_error,
    "mape": tm.mean_absolute_percentage_error,
    "smape": tm.symmetric_mean_absolute_percentage_error,
    "wape": tm.weighted_mean_absolute_percentage_error,
    "poisson_deviance": partial(tm.tweedie_deviance_score, power=1),
    "gamma_deviance": partial(tm.tweedie_deviance_score, power=2),
    "tweedie_deviance": partial(tm.tweedie_deviance_score, power=1.5),
    "r2": tm.r2_score,
    "adjusted_r2": partial(tm.r2_score, adjusted=3),
    "explained_variance": tm.explained_variance,
    "accuracy": partial(tmc.binary_accuracy, validate_args=False),
    "precision": partial(tmc.binary_precision, validate_args=False),
    "recall": partial(tmc.binary_recall, validate_args=False),
    "f1": partial(tmc.binary_f1_score, validate_args=False),
    "pearson": tm.pearson_corrcoef,
    "calibration_error": partial(tmc.binary_calibration_error, validate_args=False),
    "fbeta": partial(tmc.binary_fbeta_score, beta=1.0, validate_args=False),
    "jaccard": partial(tmc.binary_jaccard_index, validate_args=False),
    "specificity": partial(tmc.binary_specificity, validate_args=False),
    "hamming_loss": partial(tmc.binary_hamming_distance, validate_args=False),
    "mcc": partial(tmc.binary_matthews_corrcoef, validate_args=False),
    "cohen_kappa": partial(tmc.binary_cohen_kappa, validate_args=False),
    "kl_divergence": lambda q, p: tm.kl_divergence(p, q),
}
TORCH_HAS = {
    "mae": nn.l1_loss,
    "mse": nn.mse_loss,
    "huber": nn.huber_loss,
    "log_loss": nn.binary_cross_entropy,
}
POLARS_DS_HAS = {
    "mae": pds.query_l1,
    "mse": pds.query_l2,
    "max_error": pds.query_l_inf,
    "r2": pds.query_r2,
    "log_loss": pds.query_log_loss,
    "roc_auc": pds.query_roc_auc,
}
RAPIDSTATS_HAS = {
    "mse": rapid.mean_squared_error,
    "rmse": rapid.root_mean_squared_error,
    "r2": rapid.r2,
    "brier": rapid.brier_loss,
    "roc_auc": rapid.roc_auc,
    "average_precision": rapid.average_precision,
}


def _log_loss(y, p):
    return -(y * jnp.log(p) + (1 - y) * jnp.log1p(-p))


def _kl(p, q):
    return (p * jnp.log(p / q)).sum(-1)


def _share(y, p, mean, mix):
    return mean(y * jnp.round(p)) / (mix * mean(y) + (1 - mix) * mean(jnp.floor(p + 0.5)))


def _huber(error):
    inner = jnp.minimum(error, 1)
    return inner * (error - inner / 2)


def _variance(x, mean):
    return mean((x - mean(x)) ** 2)


# JAX has no metrics, so it gets bare formulas, with no checks. `m` is the weighted mean.
# They avoid comparisons, `where`, `xlogy` and `logaddexp`, with which it is up to ten times slower,
# and expressions used twice, which it writes to memory.
JAX_HAS = {
    "mae": lambda y, p, m: m(abs(y - p)),
    "mse": lambda y, p, m: m((y - p) ** 2),
    "rmse": lambda y, p, m: m((y - p) ** 2) ** 0.5,
    "huber": lambda y, p, m: m(_huber(abs(y - p))),
    "pseudo_huber": lambda y, p, m: m(jnp.sqrt(1 + (y - p) ** 2) - 1),
    "log_cosh": lambda y, p, m: m(abs(y - p) + jnp.log1p(jnp.exp(-2 * abs(y - p)))) - jnp.log(2),
    "pinball": lambda y, p, m: m(jnp.maximum(0.5 * (y - p), 0.5 * (p - y))),
    "expectile": lambda y, p, m: m((jnp.maximum(y - p, 0) ** 2 + jnp.minimum(y - p, 0) ** 2) / 2),
    "epsilon_insensitive": lambda y, p, m: m(jnp.maximum(abs(y - p) - 0.1, 0)),
    "msle": lambda y, p, m: m((jnp.log1p(y) - jnp.log1p(p)) ** 2),
    "rmsle": lambda y, p, m: m((jnp.log1p(y) - jnp.log1p(p)) ** 2) ** 0.5,
    "mape": lambda y, p, m: m(abs((y - p) / y)),
    "poisson_deviance": lambda y, p, m: 2 * m(y * jnp.log(y / p) - y + p),
    "gamma_deviance": lambda y, p, m: 2 * m(jnp.log(p / y) + y / p - 1),
    "tweedie_deviance": lambda y, p, m: 4 * m((jnp.sqrt(y) - jnp.sqrt(p)) ** 2 / jnp.sqrt(p)),
    "max_error": lambda y, p, m: abs(y - p).max(),
    "r2": lambda y, p, m: 1 - m((y - p) ** 2) / _variance(y, m),
    "adjusted_r2": lambda y, p, m: (
        1 - m((y - p) ** 2) / _variance(y, m) * (len(y) - 1) / (len(y) - 4)
    ),
    "explained_variance": lambda y, p, m: 1 - m((y - p - (m(y) - m(p))) ** 2) / _variance(y, m),
    "bias": lambda y, p, m: m(p - y),
    "smape": lambda y, p, m: m(2 * abs(y - p) / (abs(y) + abs(p))),
    "wape": lambda y, p, m: m(abs(y - p)) / m(abs(y)),
    "log_loss": lambda y, p, m: m(_log_loss(y, p)),
    "perplexity": lambda y, p, m: jnp.exp(m(_log_loss(y, p))),
    "focal": lambda y, p, m: m((y - p) ** 2 * _log_loss(y, p)),
    "brier": lambda y, p, m: m((y - p) ** 2),
    "hinge": lambda y, p, m: m(jnp.maximum(0, 1 - (2 * y - 1) * p)),
    "squared_hinge": lambda y, p, m: m(jnp.maximum(0, 1 - (2 * y - 1) * p) ** 2),
    "accuracy": lambda y, p, m: 1 - m(abs(jnp.round(p) - y)),
    "precision": partial(_share, mix=0),
    "recall": partial(_share, mix=1),
    "f1": partial(_share, mix=0.5),
    "entropy": lambda y, p, m: -m((y * jnp.log(y)).sum(-1)),
    "cross_entropy": lambda y, p, m: -m((y * jnp.log(p)).sum(-1)),
    "kl_divergence": lambda y, p, m: m(_kl(y, p)),
    "js_divergence": lambda y, p, m: m(_kl(y, (y + p) / 2) + _kl(p, (y + p) / 2)) / 2,
}


_ERROR, _POSITIVES = (pl.col("y") - pl.col("p")).abs(), pl.col("y").sum()
_RANK_SUM = (pl.col("p").rank() * pl.col("y")).sum() - _POSITIVES * (_POSITIVES + 1) / 2
IN_POLARS = {
    "mae": _ERROR.mean(),
    "mse": (_ERROR**2).mean(),
    "rmse": (_ERROR**2).mean().sqrt(),
    "max_error": _ERROR.max(),
    "bias": (pl.col("p") - pl.col("y")).mean(),
    "mape": (_ERROR / pl.col("y")).mean(),
    "pearson": pl.corr("y", "p"),
    "spearman": pl.corr("y", "p", method="spearman"),
    "median_absolute_error": _ERROR.median(),
    "roc_auc": _RANK_SUM / (_POSITIVES * (pl.len() - _POSITIVES)),
}


def grouped_in_polars(name, y, p, labels):
    if name not in IN_POLARS:
        return {}
    frame = pl.LazyFrame({"y": y, "p": p, "label": labels})
    return {"Polars": frame.group_by("label").agg(value=IN_POLARS[name]).sort("label").collect}


def peers(name, y, p, w):
    """A call for each library that has the function, on data already in its own form."""
    calls, weights = {}, {} if w is None else {"sample_weight": w}
    if function := SKLEARN_HAS.get(name):
        calls[SKLEARN] = partial(function, y, p, **weights)
    if formula := JAX_HAS.get(name):

        def weighted(y, rest):
            return formula(y, rest[0], partial(jnp.average, weights=rest[1]))

        calls[JAX] = jitted(weighted, y, (p, w))
    if w is None:
        for library, table in ((TORCHMETRICS, TORCHMETRICS_HAS), ("torch", TORCH_HAS)):
            if name in table:
                calls[library] = partial(table[name], torch.from_numpy(p), torch.from_numpy(y))
        if name in SCIPY_HAS:
            calls["SciPy"] = lambda: SCIPY_HAS[name](y, p).statistic
        if name in POLARS_DS_HAS:
            frame = pl.DataFrame({"y": y, "p": p})
            calls["polars-ds"] = lambda: frame.select(POLARS_DS_HAS[name]("y", "p")).item()
    is_ranking = name in ("roc_auc", "average_precision")
    if name in RAPIDSTATS_HAS and (w is None or is_ranking):
        truth = pl.Series(y > 0 if is_ranking or name == "brier" else y)
        calls["rapidstats"] = partial(RAPIDSTATS_HAS[name], truth, pl.Series(p), **weights)
    return calls
