"""Calibration, skill and ranking, against the libraries that have them."""

from functools import partial

import numpy as np
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import lossmith as ls
from benchmarks.harness import OURS, Timing, race, section

SKLEARN = "scikit-learn"
QUERIES, PART = 100_000, 500


def amounts(rows):
    random = np.random.default_rng(4)
    p = random.gamma(3, 1, rows)
    return random.gamma(2, p / 2), p


def labels(rows):
    random = np.random.default_rng(4)
    p = random.beta(2, 3, rows)
    return (random.random(rows) < p**1.2).astype(int), p


def lists(queries, items):
    random = np.random.default_rng(4)
    y = random.integers(0, 4, (queries, items))
    return y, y + random.normal(0, 2, y.shape)


@section
def decomposition(settings):
    """`decompose`. model-diagnostics fits quantiles in Python, so they get few rows."""
    from model_diagnostics import scoring

    for loss, theirs, data in (
        ("brier", scoring.SquaredError(), labels(1_000_000)),
        ("gamma_deviance", scoring.GammaDeviance(), amounts(1_000_000)),
        ("brier", scoring.SquaredError(), labels(100)),
        ("pinball(alpha=0.9)", scoring.PinballLoss(0.9), amounts(2_000)),
    ):
        calls = {
            OURS: lambda loss=loss, data=data: ls.decompose(*data, loss).discrimination,
            "model-diagnostics": lambda theirs=theirs, data=data: scoring.decompose(
                *data, scoring_function=theirs
            )["discrimination"].item(),
        }
        work = f"`decompose`, `{loss}`, {len(data[0]):,} rows"
        yield Timing(work, race(calls, settings.rounds), faster={"model-diagnostics": 5})


@section
def skill(settings):
    """Skill, correlation and binned calibration."""
    for rows, target in ((1_000_000, 5), (100, 1)):
        for name, theirs, data in (
            ("d2", sk.d2_tweedie_score, amounts),
            ("d2(loss=poisson_deviance)", partial(sk.d2_tweedie_score, power=1), amounts),
            ("d2(loss=mae)", sk.d2_absolute_error_score, amounts),
            ("d2(loss=pinball(alpha=0.9))", partial(sk.d2_pinball_score, alpha=0.9), amounts),
            ("d2(loss=log_loss)", sk.d2_log_loss_score, labels),
            ("d2(loss=brier)", sk.d2_brier_score, labels),
            ("gini", lambda y, p: 2 * sk.roc_auc_score(y, p) - 1, labels),
            ("pearson", lambda y, p: stats.pearsonr(y, p).statistic, amounts),
            ("spearman", lambda y, p: stats.spearmanr(y, p).statistic, amounts),
            ("calibration_error", partial(calibration_curve, n_bins=15), labels),
        ):
            y, p = data(rows)
            peer = "SciPy" if name in ("pearson", "spearman") else SKLEARN
            calls = {OURS: partial(ls.get(name), y, p), peer: partial(theirs, y, p)}
            seconds = race(calls, settings.rounds, unlike=[peer] * (name == "calibration_error"))
            yield Timing(f"`{name}`, {rows:,} rows", seconds, faster={peer: target})


def slow_peers(y, p):
    """Calls on data that is already in each library's own form."""
    import pytrec_eval
    import torch
    from torchmetrics.retrieval import RetrievalNormalizedDCG

    judged, run = (
        {str(q): {str(j): x for j, x in enumerate(row)} for q, row in enumerate(table.tolist())}
        for table in (y, p)
    )
    trec = pytrec_eval.RelevanceEvaluator(judged, {"ndcg_cut.10"})
    # TorchMetrics takes scores as probabilities.
    flat = [torch.from_numpy(x.ravel()) for x in (p - p.min() + 1, y, np.indices(y.shape)[0])]
    return {
        SKLEARN: partial(sk.ndcg_score, y, p, k=10),
        "TorchMetrics": lambda: RetrievalNormalizedDCG(top_k=10)(*flat).item(),
        "pytrec_eval": lambda: np.mean([x["ndcg_cut_10"] for x in trec.evaluate(run).values()]),
    }


@section
def retrieval(settings):
    """`ndcg(k=10)` over 100,000 queries. A slow peer is timed on 500, and its time scaled up."""
    for items in (10, 50):
        y, p = lists(QUERIES, items)
        part = {OURS: partial(ls.ndcg, y[:PART], p[:PART], k=10), **slow_peers(y[:PART], p[:PART])}
        peers = {name: x * QUERIES / PART for name, x in race(part, settings.rounds).items()}
        per = np.arange(QUERIES).repeat(items)
        calls = {
            OURS: partial(ls.ndcg, y, p, k=10),
            "per": partial(ls.ndcg, y.ravel(), p.ravel(), k=10, per=per),
            f"{SKLEARN}, ignoring ties": partial(sk.ndcg_score, y, p, k=10, ignore_ties=True),
        }
        seconds = race(calls, settings.rounds)
        by_units = seconds.pop("per")
        for form, ours in (("a row for each query", seconds[OURS]), ("`per=`", by_units)):
            times = peers | seconds | {OURS: ours}
            targets = {name: 10 for name in times if name != OURS}
            yield Timing(f"{items} items, {form}", times, faster=targets)


@section
def label_ranking(settings):
    """Rows of 10 labels. Where scikit-learn loops, it is timed on 500 rows and scaled up."""
    for rows, target in ((1_000_000, 5), (100, 1)):
        y, p = lists(rows, 10)
        y = (y > 2).astype(int)
        for name, timed in (
            ("label_ranking_average_precision_score", min(rows, PART)),
            ("label_ranking_loss", min(rows, PART)),
            ("coverage_error", rows),
            ("dcg_score", min(rows, PART)),
        ):
            ours, theirs = ls.get(name), partial(getattr(sk, name), y[:timed], p[:timed])
            calls = {OURS: partial(ours, y[:timed], p[:timed]), SKLEARN: theirs}
            seconds = {SKLEARN: race(calls, settings.rounds)[SKLEARN] * rows / timed}
            seconds |= race({OURS: partial(ours, y, p)}, settings.rounds)
            yield Timing(f"`{ours}`, {rows:,} rows", seconds, faster={SKLEARN: target})
