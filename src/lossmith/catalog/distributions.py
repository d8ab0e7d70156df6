"""Functions of discrete distributions: a flat array is one, and a 2-D array has one a row.

With ``raw=True`` both sides are logits. A ``temperature`` divides both sides' logits, and scales
nothing else.
"""

import math
from typing import Any

import numpy as np

from lossmith.catalog.registry import register
from lossmith.engine.tracing import Tracer, number, special
from lossmith.formula import tasks
from lossmith.formula.links import LOGIT
from lossmith.formula.statistics import Value, xlogy
from lossmith.inputs.domains import POSITIVE, UNIT, Domain, Interval
from lossmith.measures.objective import Objective, RowMean

DISTRIBUTIONS: dict[str, Any] = {
    "task": tasks.DISTRIBUTION,
    "domain": Domain(UNIT, UNIT),
    "link": LOGIT,
    "allowed": {"base": Interval(1, math.inf), "temperature": POSITIVE},
}


def _at(temperature: float, *distributions: Value) -> list[Value]:
    return [Tracer(tasks.tempered(x.node, number(temperature))) for x in distributions]


@register(
    RowMean,
    equation="-Σ p·log p",
    advice="To measure how uncertain one distribution is.",
    train_with="use cross_entropy, which takes a target",
    **DISTRIBUTIONS,
)
def entropy(p: Value, *, base: float = math.e, temperature: float = 1.0) -> Value:
    """Shannon entropy, in nats unless ``base`` says otherwise.

    >>> ls.entropy([0.5, 0.5], base=2), ls.entropy([1, 0], base=2)
    (1.0, 0.0)
    """
    return cross_entropy.definition.formula(p, p, base=base, temperature=temperature)


@register(
    Objective,
    equation="-Σ p·log q",
    advice="To measure the cost of believing q when the truth is p. For labels, use log_loss.",
    **DISTRIBUTIONS,
)
def cross_entropy(p: Value, q: Value, *, base: float = math.e, temperature: float = 1.0) -> Value:
    """Cross-entropy of q against the true distribution p.

    >>> ls.cross_entropy([1, 0], [0.25, 0.75], base=2)
    2.0
    """
    p, q = _at(temperature, p, q)
    return -np.sum(xlogy(p, q), axis=-1) / math.log(base)


@register(
    Objective,
    equation="Σ p·log(p / q)",
    advice="To measure how far q is from the truth p: cross-entropy less the entropy of p.",
    aliases=("kld", "kullback_leibler_divergence"),
    **DISTRIBUTIONS,
)
def kl_divergence(p: Value, q: Value, *, base: float = math.e, temperature: float = 1.0) -> Value:
    """Kullback-Leibler divergence of q from the true distribution p.

    To distil, give the teacher's logits as p and the student's as q, with ``raw=True``. The value
    is torch's ``kl_div`` with ``reduction="batchmean"``. As there, it is not multiplied by the
    square of the ``temperature``: write ``4 * ls.kl_divergence.with_params(temperature=2)``.

    >>> round(ls.kl_divergence([0.5, 0.5], [0.25, 0.75]), 4)
    0.1438
    >>> round(ls.kl_divergence([3, 0], [0, 1], raw=True, temperature=2), 3)
    0.408
    """
    p, q = _at(temperature, p, q)
    terms = special.refined(xlogy(p, p) - xlogy(p, q), special.relative_entropy(p, q))
    return np.sum(terms, axis=-1) / math.log(base)


@register(
    Objective,
    equation="(KL(p, m) + KL(q, m)) / 2, m = (p + q) / 2",
    advice="To compare two distributions when neither is the truth. It is symmetric and finite.",
    range=lambda base, **_: Interval(0, math.log(2, base), includes_low=True, includes_high=True),
    **DISTRIBUTIONS,
)
def js_divergence(p: Value, q: Value, *, base: float = math.e, temperature: float = 1.0) -> Value:
    """Jensen-Shannon divergence. SciPy's ``jensenshannon`` is its square root.

    >>> ls.js_divergence([1, 0], [0, 1], base=2)
    1.0
    """
    p, q = _at(temperature, p, q)
    middle = (p + q) / 2
    both = special.relative_entropy(p, middle) + special.relative_entropy(q, middle)
    value = np.minimum(np.sum(both, axis=-1) / 2, math.log(2))
    # What it falls short of log 2 by, whose slopes keep their digits when p and q lie far apart.
    gap = np.log(p) - np.log(q)
    short = special.times(p, special.softplus(-gap)) + special.times(q, special.softplus(gap))
    return special.refined(math.log(2) - np.sum(short, axis=-1) / 2, value) / math.log(base)
