"""Matplotlib figures of losses and of training."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.frameworks import require
from lossmith.measures.objective import Objective

_POINTS = 601


def draw_losses(objectives: Mapping[str, Objective], y_true: float, span: Any) -> Any:
    figure, (left, right) = _figure(2)
    is_natural = all(loss.link == "identity" for loss in objectives.values())
    for name, loss in objectives.items():
        is_number = not loss.task.has_classes
        centre = float(loss.link(y_true)) if is_number else 0.0
        centre = centre if np.isfinite(centre) else 0.0
        low, high = span or (centre - 3, centre + 3)
        raw = np.linspace(low, high, _POINTS)
        y = np.full(_POINTS, y_true)
        left.plot(raw, loss(y, raw, raw=True, reduction="none"), label=name)
        right.plot(raw, loss.gradient_hessian(y, raw)[0])
    for axes, title in ((left, "Loss"), (right, "Gradient")):
        scale = "Prediction" if is_natural else "Raw score"
        axes.set(title=title, xlabel=f"{scale}, where the truth is {y_true:g}")
    _legend(left)
    return figure


def plot_history(model: Any) -> Any:
    """A Matplotlib figure of a fitted model's `history_`, with a panel for each metric.

    A dashed line marks the iteration that was kept, if it is not the last.
    """
    history = getattr(model, "history_", None)
    if not history:
        raise InputError(
            f"This {type(model).__name__} has no history_. Fit a lossmith model first; a booster "
            "also needs validation rows."
        )
    panels: dict[str, dict[str, Any]] = {}
    for key, values in history.items():
        name = key.removeprefix("validation_")
        panels.setdefault(name, {})["training" if name == key else "validation"] = values
    figure, all_axes = _figure(len(panels))
    best = getattr(model, "best_iteration_", None)
    for axes, (name, curves) in zip(all_axes, panels.items(), strict=True):
        for rows, values in curves.items():
            colour = "C0" if rows == "training" else "C1"
            axes.plot(values, label=rows, color=colour, marker="." if len(values) < 30 else "")
        if best is not None and best < len(values) - 1:
            axes.axvline(best, color="grey", linestyle="--", label="kept")
        axes.set_title(name, parse_math=False)
        axes.set_xlabel("Iteration")
        axes.locator_params(axis="x", integer=True)
        _legend(axes)
    return figure


def _figure(panels: int) -> tuple[Any, list[Any]]:
    pyplot = require("matplotlib.pyplot")
    across = min(panels, 3)
    down = -(-panels // across)
    figure = pyplot.figure(figsize=(4.5 * across, 3.6 * down), layout="constrained")
    all_axes = [figure.add_subplot(down, across, k + 1) for k in range(panels)]
    for axes in all_axes:
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, all_axes


def _legend(axes: Any) -> None:
    """Names are plain text: one is neither hidden by a leading _ nor typeset between two $."""
    legend = axes.legend(axes.lines, ["name"] * len(axes.lines), frameon=False)
    for text, line in zip(legend.get_texts(), axes.lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)
