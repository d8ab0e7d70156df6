"""Plots of sketches."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.report.html.axes import WIDTH, Axis, Plot
from lossmith.report.html.markup import label, percent, tag
from lossmith.report.sketches import Coverage, Histogram, Ordered

_BARS, _SHADES = 60, 12


class Series(NamedTuple):
    """One of several models or classes that share a plot."""

    name: str
    colour: str
    sketch: Any


def _key(*entries: tuple[str, str]) -> Element:
    return tag("p.key", *(tag("span", tag(f"i.{colour}"), text) for colour, text in entries))


def _span(values: Array, weights: Array) -> tuple[float, float]:
    """The range of the values, less any so far out that they would squash the rest."""
    first, last = np.quantile(values, [0.01, 0.99], weights=weights, method="inverted_cdf")
    reach = last - first or math.inf
    near = values[(values >= first - reach) & (values <= last + reach)]
    low, high = float(near.min()), float(near.max())
    margin = max(0.04 * (high - low), 1e-9 * abs(high)) if high > low else abs(high) / 10 or 1
    return low - margin, high + margin


def _outside(weights: Array, inside: Array) -> str:
    share = weights[~inside].sum() / weights.sum()
    return f" Beyond the axes: {100 * share:.2g}% of the data." if share else ""


def scatter(cells: Histogram, colour: str) -> Element:
    points, (weights,) = cells.centres, cells.weights
    low, high = _span(np.hstack([points.real, points.imag]), np.tile(weights, 2))
    plot = Plot(Axis("Actual", low, high), Axis("Predicted", low, high))
    inside = (points.view(float).clip(low, high) == points.view(float)).reshape(-1, 2).all(axis=1)
    size = min(cells.width / (high - low), 0.1) * WIDTH
    shades = np.ceil(np.cbrt(weights / weights.max()) * _SHADES)
    is_grid = size > 1.5
    marks = []
    for shade in np.unique(shades[inside]):
        some = points[inside & (shades == shade)]
        spots = [f"M{x:g} {y:g}h0" for x, y in plot.at(some.real, some.imag)]
        marks.append(
            tag(
                f"path.dots.{colour}",
                d="".join(spots),
                stroke_width=f"{max(size, 2.5) if is_grid else 4.5:.2f}",
                stroke_linecap="square" if is_grid else "round",
                opacity=f"{0.05 + (0.95 if is_grid else 0.6) * shade / _SHADES:.2f}",
            )
        )
    caption = "Perfect predictions lie on the dashed line." + " Darker is denser." * bool(is_grid)
    caption += _outside(weights, inside)
    return plot.figure("Predicted against actual", caption, *marks, plot.diagonal())


def residuals(models: Sequence[Series]) -> Element:
    values = np.hstack([x.sketch.centres for x in models])
    weights = np.hstack([x.sketch.weights[0] for x in models])
    low, high = _span(values, weights)
    # Bars of whole cells, or some would hold one cell more than their neighbours.
    bars = min(_BARS, 8 + math.sqrt(len(values) / len(models)) / 2)
    width = max(2.0 ** round(math.log2((high - low) / bars)), *(x.sketch.width for x in models))
    edges = np.arange(math.floor(low / width), math.floor(high / width) + 2) * width
    shares = [
        np.histogram(cells.centres, edges, weights=cells.weights[0] / cells.weights.sum())[0]
        for _, _, cells in models
    ]
    x = Axis("Actual − predicted", edges[0], edges[-1])
    plot = Plot(x, Axis("Share of the data", 0, 1.08 * np.max(shares), is_share=True))
    marks = [
        plot.line(f"area.{model.colour}", np.repeat(edges, 2), np.r_[0, np.repeat(own, 2), 0])
        for model, own in zip(models, shares, strict=True)
    ][::-1]
    if x.low < 0 < x.high:
        marks.append(plot.line("guide", np.zeros(2), np.array(plot.y[1:3])))
    caption = "Right of 0, the model predicts too little."
    caption += _outside(weights, (values >= x.low) & (values <= x.high))
    key = _key(*((x.colour, label(x.name)) for x in models)) if models[1:] else None
    return plot.figure("Residuals", caption, *marks, key=key)


def deciles(rows: Ordered, colour: str) -> Element:
    actual, expected = rows.deciles()
    low, high = min(0, expected.min()), max(actual.max(), expected.max())
    x = Axis("Tenths of the data, from the lowest predictions", 0.5, 10.5)
    plot, at = Plot(x, Axis("Mean", 1.05 * low, 1.05 * high or 1)), np.arange(1, 11)
    caption = "A good model's line is steep, and passes through the dots."
    if expected.sum() > 0:
        caption += f" In all, actual is {actual.sum() / expected.sum():.1%} of expected."
    marks = plot.line(f"curve.{colour}", at, expected), *plot.dots("ink", at, actual)
    key = _key(("ink", "Actual"), (f"dash.{colour}", "Expected"))
    return plot.figure("Actual against expected", caption, *marks, key=key)


def lorenz(models: Sequence[Series]) -> Element:
    x = Axis("Share of the data, from the lowest predictions", is_share=True)
    plot, curves = Plot(x, Axis("Share of the actual total", is_share=True)), []
    for model in reversed(models):  # the first is on top
        totals = model.sketch.running()
        shares = (x / x[-1] for x in (totals.weight, totals.truth))
        curves.append(plot.line(f"curve.{model.colour}", *shares))
    caption = "The further a curve sags below the dashed line, the better it tells high from low."
    key = _key(*((x.colour, label(x.name)) for x in models))
    return plot.figure("Lorenz curve", caption, plot.diagonal(), *curves, key=key)


def reliability(rows: Ordered, colour: str, of: str) -> Element:
    """The axes end where the probabilities do, so that those of a rare event fill the plot."""
    sums, fitted = rows.sums, rows.recalibrated()
    p = sums.prediction / sums.weight
    reach = np.quantile(np.maximum(p, fitted), 0.995, weights=sums.weight, method="inverted_cdf")
    high = 1.2 * float(reach) if 1e-9 < reach < 0.4 else 1.0
    plot = Plot(Axis(of, 0, high, True), Axis("How often it happened", 0, high, True))
    inside = np.maximum(p, fitted) <= high + 1e-9
    bins = np.minimum(p[inside] / high * 20, 19).astype(int)
    heights = np.bincount(bins, sums.weight[inside], 20)
    outline = np.hstack([0, np.repeat(heights / heights.max() * high / 6, 2), 0])
    marks = [
        plot.line("area.faint", np.repeat(np.linspace(0, high, 21), 2), outline),
        plot.diagonal(),
        plot.line(f"curve.{colour}", p[inside], fitted[inside]),
        *(plot.dots(colour, p[inside], fitted[inside]) if len(p) <= 25 else ()),
    ]
    caption = (
        "Honest probabilities lie on the dashed line. The bars show where the predictions are."
    )
    return plot.figure("Reliability curve", caption + _outside(sums.weight, inside), *marks)


def roc(series: Sequence[Series], caption: str) -> Element:
    x, y = (Axis(f"{kind} positive rate", is_share=True) for kind in ("False", "True"))
    plot, curves, names = Plot(x, y), [], []
    for name, colour, rows in series:
        sums = rows.sums
        counts = np.array([sums.weight - sums.truth, sums.truth])[:, ::-1].cumsum(axis=1)
        if counts[:, -1].all():
            rates = np.pad(counts / counts[:, -1:], [(0, 0), (1, 0)])
            curves.append(plot.line(f"curve.{colour}", *rates))
            names.append((colour, label(name)))
    caption += " Nearer the top left is better, and guessing gives the dashed line."
    caption = caption if curves else "There is no curve: the rows are all of one class."
    return plot.figure("ROC curve", caption, plot.diagonal(), *curves[::-1], key=_key(*names))


def coverage(models: Sequence[Series], *, of_intervals: bool) -> Element:
    """Where the truth can equal a quantile, as a count can, any share in a range is right."""
    what = "inside the interval" if of_intervals else "below the quantile"
    plot = Plot(Axis("Nominal level", is_share=True), Axis(f"Share {what}", is_share=True))
    marks, names, has_ties = [], [], False
    for name, colour, found in reversed(models):
        least, most = found.covered / found.weight
        levels, shares = found.levels, found.levels.clip(least, most)
        marks += [plot.line(f"curve.{colour}", levels, shares), *plot.dots(colour, levels, shares)]
        for k in np.flatnonzero(most - least > 0.02):
            marks.append(plot.line(f"ties.{colour}", levels[[k, k]], np.r_[least[k], most[k]]))
            has_ties = True
        names.append((colour, f"{label(name)}: {_held(found, of_intervals)}"))
    caption = "Honest forecasts lie on the dashed line."
    if of_intervals:
        caption += " Below it, the intervals are too narrow."
    elif len(levels) > 1:
        caption += " A flatter curve is too sure of itself, and a steeper one too cautious."
    caption += " A bar spans the rows that equal the quantile." * has_ties
    return plot.figure("Coverage", caption, plot.diagonal(), *marks, key=_key(*names[::-1]))


def _held(found: Coverage, of_intervals: bool) -> str:
    """By the interval that is nearest to the central 90%."""
    levels, (below, within) = found.levels, found.covered / found.weight
    low, high = (abs(levels - x).argmin() for x in (0.05, 0.95))
    if low == high and not of_intervals:
        return f"{percent(within[0])} at or below its {100 * levels[0]:.3g}% quantile"
    level, held = levels[high] - levels[low], within[high] - below[low]
    level, held = (levels[0], within[0]) if of_intervals else (level, held)
    return f"its {100 * level:.3g}% interval holds {percent(held)}"
