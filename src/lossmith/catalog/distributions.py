"""Functions of discrete distributions: a flat array is one, and a 2-D array has one a row."""

import math

import numpy as np

from lossmith.catalog.registry import register
from lossmith.engine.tracing import special
from lossmith.formula import tasks
from lossmith.formula.statistics import Value, xlogy
from lossmith.inputs.domains import UNIT, Domain, Interval
from lossmith.measures.objective import RowMean

DISTRIBUTIONS = {
    "task": tasks.DISTRIBUTION,
    "domain": Domain(UNIT, UNIT),
    "allowed": {"base": Interval(1, math.inf)},
    "train_with": "use log_loss, which takes a distribution as a soft target",
}


@register(
    RowMean,
    equation="-Σ p·log p",
    advice="To measure how uncertain one distribution is.",
    **DISTRIBUTIONS,
)
def entropy(p: Value, *, base: float = math.e) -> Value:
    """Shannon entropy, in nats unless ``base`` says otherwise.

    >>> ls.entropy([0.5, 0.5], base=2), ls.entropy([1, 0], base=2)
    (1.0, 0.0)
    """
    return cross_entropy.definition.formula(p, p, base=base)


@register(
    RowMean,
    equation="-Σ p·log q",
    advice="To measure the cost of believing q when the truth is p. For labels, use log_loss.",
    **DISTRIBUTIONS,
)
def cross_entropy(p: Value, q: Value, *, base: float = math.e) -> Value:
    """Cross-entropy of q against the true distribution p.

    >>> ls.cross_entropy([1, 0], [0.25, 0.75], base=2)
    2.0
    """
    return -np.sum(xlogy(p, q), axis=-1) / math.log(base)


@register(
    RowMean,
    equation="Σ p·log(p / q)",
    advice="To measure how far q is from the truth p: cross-entropy less the entropy of p.",
    aliases=("kld", "kullback_leibler_divergence"),
    **DISTRIBUTIONS,
)
def kl_divergence(p: Value, q: Value, *, base: float = math.e) -> Value:
    """Kullback-Leibler divergence of q from the true distribution p.

    >>> round(ls.kl_divergence([0.5, 0.5], [0.25, 0.75]), 4)
    0.1438
    """
    return np.sum(special.relative_entropy(p, q), axis=-1) / math.log(base)


@register(
    RowMean,
    equation="(KL(p, m) + KL(q, m)) / 2, m = (p + q) / 2",
    advice="To compare two distributions when neither is the truth. It is symmetric and finite.",
    range=lambda base: Interval(0, math.log(2, base), includes_low=True, includes_high=True),
    **DISTRIBUTIONS,
)
def js_divergence(p: Value, q: Value, *, base: float = math.e) -> Value:
    """Jensen-Shannon divergence. SciPy's ``jensenshannon`` is its square root.

    >>> ls.js_divergence([1, 0], [0, 1], base=2)
    1.0
    """
    middle = (p + q) / 2
    both = special.relative_entropy(p, middle) + special.relative_entropy(q, middle)
    return np.minimum(np.sum(both, axis=-1) / 2, math.log(2)) / math.log(base)
