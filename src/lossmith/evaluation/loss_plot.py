"""`plot_loss`: what each loss charges for an error."""

from typing import Any

from lossmith.catalog import get
from lossmith.errors import InputError
from lossmith.evaluation.selection import names_of
from lossmith.measures.metric import Metric
from lossmith.report.plots import draw_losses


def plot_loss(
    *losses: str | Metric | list[str | Metric],
    y_true: float = 1.0,
    span: tuple[float, float] | None = None,
) -> Any:
    """A Matplotlib figure of one row's loss, and of its gradient, against the raw score.

    Args:
        losses: Objectives or their names, one by one or in a list.
        y_true: The row's truth. For a classification loss, 1 is the positive class.
        span: The lowest and highest raw score. By default, 3 on each side of the truth, or of 0
            for a classification loss.
    """
    listed = [x for item in losses for x in (item if isinstance(item, list | tuple) else [item])]
    objectives = list(dict.fromkeys(get(loss).as_objective() for loss in listed))
    if not objectives:
        raise InputError('Name a loss to draw, as in plot_loss("mse", "huber").')
    if wide := [objective for objective in objectives if objective.outputs]:
        raise InputError(f"{wide[0].name} has several outputs, so it has no one curve to draw.")
    return draw_losses(dict(zip(names_of(objectives), objectives, strict=True)), y_true, span)
