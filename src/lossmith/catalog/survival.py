"""Scores of times to an event, some of which are censored."""

from lossmith.catalog.registry import register
from lossmith.formula.statistics import Value, summary
from lossmith.inputs.domains import FLAG, UNIT, Domain
from lossmith.measures.metric import Metric
from lossmith.summaries.pairs import share_in_order
from lossmith.summaries.rows import Rows


@register(
    Metric,
    equation="P(of two rows, the one known to end first has the lower p), a tie counting half",
    advice="To judge the order of predicted times. censored is 1 where the event had not yet "
    "happened at y, else 0. If a higher p means a sooner event, say risk=True.",
    aliases=("concordance_index", "c_index"),
    train_with="use weibull_nll",
    best="higher",
    range=UNIT,
    columns=("censored",),
    domain=Domain(named={"censored": FLAG}),
    allowed={"risk": (True,)},
)
def concordance(y: Value, p: Value, *, censored: Value, risk: bool = False) -> Value:
    """Harrell's concordance index for censored times.

    >>> ls.concordance([1, 2, 3, 4], [5, 1, 9, 7], censored=[0, 1, 0, 0])
    0.5
    """
    return summary(Rows, share_in_order, (y, -p if risk else p, censored))
