"""Plots of sketches, as inline SVG."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from pathlib import PurePath
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.report.html.markup import COLOURS, Child, label, number, table, tag
from lossmith.report.sketches import Calibration, Histogram, Worst
from lossmith.summaries.confusion import Confusion

_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 342, 10, 290
_BARS, _SHADES, _MOST_CLASSES = 60, 12, 10
_PATH = re.compile(r"( of (?:sheet .*? of )?)(.+?)(?= \(joined to |$)", re.S)


class Axis(NamedTuple):
    title: str
    low: float = 0.0
    high: float = 1.0

    def share(self, x: Array | float) -> Array:
        return np.asarray((x - self.low) / (self.high - self.low))

    def ticks(self) -> list[tuple[float, str]]:
        power = 10.0 ** math.floor(math.log10((self.high - self.low) / 5))
        step = next(k * power for k in (1, 2, 5, 10, 20) if (self.high - self.low) / k / power < 6)
        size = max(abs(self.low), abs(self.high))
        units = (1e9, "B"), (1e6, "M"), (1e3, "k")
        unit, suffix = next((u for u in units if 10 * u[0] <= size < 1e13), (1, ""))
        steps = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        texts = {k * step: f"{k * step / unit:.10g}{suffix * bool(k)}" for k in steps}
        return [(value, text.replace("-", "−")) for value, text in texts.items()]


class Plot:
    def __init__(self, x: Axis, y: Axis) -> None:
        self.x, self.y = x, y

    def at(self, x: Array | float, y: Array | float) -> list[tuple[float, float]]:
        across = np.ravel(_LEFT + self.x.share(x) * (_RIGHT - _LEFT)).round(1)
        down = np.ravel(_BOTTOM - self.y.share(y) * (_BOTTOM - _TOP)).round(1)
        return list(zip(across.tolist(), down.tolist(), strict=True))

    def line(self, kind: str, x: Array, y: Array) -> Element:
        points = dict.fromkeys(self.at(x, y))
        return tag(f"polyline.{kind}", points=" ".join(f"{a:g},{b:g}" for a, b in points))

    def diagonal(self) -> Element:
        return self.line("guide", *[np.array(self.x[1:])] * 2)

    def figure(self, title: str, caption: str, *marks: Element, key: Child = None) -> Element:
        frame = [tag("rect.frame", x=_LEFT, y=_TOP, width=_RIGHT - _LEFT, height=_BOTTOM - _TOP)]
        for value, text in self.x.ticks():
            ((x, _),) = self.at(value, self.y.low)
            frame += [tag("path.grid", d=f"M{x} {_TOP}V{_BOTTOM}"), tag("text", text, x=x, y=306)]
        for value, text in self.y.ticks():
            ((_, y),) = self.at(self.x.low, value)
            frame.append(tag("path.grid", d=f"M{_LEFT} {y}H{_RIGHT}"))
            frame.append(tag("text.end", text, x=_LEFT - 6, y=y + 4))
        frame.append(tag("text", self.x.title, x=(_LEFT + _RIGHT) / 2, y=326))
        frame.append(tag("text", self.y.title, transform="translate(12 150) rotate(-90)"))
        drawing = tag("svg", *frame, *marks, viewBox="0 0 360 334", role="img", aria_label=title)
        return _figure(title, caption, drawing, key)


def _figure(title: str, caption: str, *content: Child) -> Element:
    return tag("figure", tag("h4", title), *content, tag("figcaption", caption))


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
    size = min(cells.width / (high - low), 0.1) * (_RIGHT - _LEFT)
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


def residuals(cells: Histogram, colour: str) -> Element:
    values, (weights,) = cells.centres, cells.weights
    low, high = _span(values, weights)
    # Bars of whole cells, or some would hold one cell more than their neighbours.
    bars = min(_BARS, 8 + math.sqrt(len(values)) / 2)
    width = max(2.0 ** round(math.log2((high - low) / bars)), cells.width)
    edges = np.arange(math.floor(low / width), math.floor(high / width) + 2) * width
    shares = 100 * np.histogram(values, edges, weights=weights / weights.sum())[0]
    x = Axis("Actual − predicted", edges[0], edges[-1])
    plot = Plot(x, Axis("Share of the data (%)", 0, 1.08 * shares.max()))
    outline = np.hstack([0, np.repeat(shares, 2), 0])
    marks = [plot.line(f"area.{colour}", np.repeat(edges, 2), outline)]
    if x.low < 0 < x.high:
        marks.append(plot.line("guide", np.zeros(2), np.array(plot.y[1:])))
    outside = _outside(weights, (values >= x.low) & (values <= x.high))
    return plot.figure("Residuals", "Right of 0, the model predicts too little." + outside, *marks)


def calibration(tenths: Calibration, colour: str, *, of_top: bool) -> Element:
    weights, forecasts, outcomes = tenths.sums[:, tenths.sums[0] > 0]
    x, y = forecasts / weights, outcomes / weights
    of = "Probability of the top class" if of_top else "Predicted probability"
    plot = Plot(Axis(of), Axis("Observed frequency"))
    radii = (2 + 5 * np.sqrt(weights / weights.max())).round(1)
    dots = [
        tag(f"circle.{colour}", cx=a, cy=b, r=radius)
        for (a, b), radius in zip(plot.at(x, y), radii, strict=True)
    ]
    caption = "Honest probabilities lie on the dashed line. Larger dots hold more data."
    curve = plot.line(f"curve.{colour}", x, y)
    return plot.figure("Calibration", caption, plot.diagonal(), curve, *dots)


def roc(classes: Mapping[str, Histogram], colour: str) -> Element:
    plot = Plot(Axis("False positive rate"), Axis("True positive rate"))
    curves, names = [], []
    for k, (name, cells) in enumerate(classes.items()):
        counts = np.pad(cells.weights[:, ::-1].cumsum(axis=1), [(0, 0), (1, 0)])
        if counts[:, -1].all():
            own = colour if len(classes) == 1 else f"c{k % COLOURS}"
            curves.append(plot.line(f"curve.{own}", *(counts / counts[:, -1:])))
            names.append(tag("span", tag(f"i.{own}"), label(name)))
    caption = "The class shown against the rest. Guessing gives the dashed line."
    caption = caption if curves else "There is no curve: the rows are all of one class."
    return plot.figure("ROC curve", caption, plot.diagonal(), *curves, key=tag("p.key", *names))


def confusion(counted: Confusion, named: Callable[[Hashable], str], weighted: bool) -> Element:
    pairs = counted.pairs()
    sizes: dict[str, float] = {}
    for (true, picked), weight in pairs.items():
        sizes[named(true)] = sizes.get(named(true), 0) + weight
        sizes.setdefault(named(picked), 0)
    kept = sorted(sizes, key=lambda name: -sizes[name])[:_MOST_CLASSES]
    kept.sort(key=lambda name: (len(name) * name.isdigit(), name))
    places = {name: k for k, name in enumerate(kept)}
    names = kept + ["(others)"] * (len(sizes) > len(kept))
    matrix = np.zeros((len(names), len(names)))
    for pair, weight in pairs.items():
        matrix[tuple(places.get(named(x), -1) for x in pair)] += weight
    rows = []
    for name, row in zip(names, matrix, strict=True):
        shades = (f"background:rgba(59,130,246,{0.6 * x:.2f})" for x in row / (row.sum() or 1))
        texts = (number(x) if weighted else f"{x:,.0f}" for x in row)
        cells = (tag("td", text, style=shade) for text, shade in zip(texts, shades, strict=True))
        rows.append(tag("tr", tag("th", name, scope="row"), *cells))
    caption = f"{'Weight' if weighted else 'Number'} of rows, shaded by share of the actual class."
    grid = table("matrix", ["Actual ↓ Predicted →", *names], rows)
    figure = _figure("Confusion matrix", caption, grid)
    figure.set("class", "wide" * (len(names) > 4))
    return figure


def _without_folders(places: list[str]) -> list[str]:
    """A page gets sent on, so a file keeps only the folders that tell it from a namesake."""
    paths = {PurePath(found[2]).parts for place in places for found in _PATH.finditer(place)}

    def shortened(found: re.Match[str]) -> str:
        parts, kept = PurePath(found[2]).parts, 1
        while any(other[-kept:] == parts[-kept:] for other in paths - {parts}):
            kept += 1
        return found[1] + "/".join(parts[-kept:])

    return [_PATH.sub(shortened, place) for place in places]


def worst(found: Worst, named: Callable[[Hashable], str]) -> Element:
    if not found.rows:
        return _figure("Worst rows", "No row is wrong.")
    headings = Counter(heading for row in found.rows for heading in row.cells)
    # "line 7 of test.csv": a file that all the rows share is named once, in the caption.
    places = _without_folders([row.place for row in found.rows])
    source = places[0].partition(" of ")[2]
    is_shared = source and all(place.endswith(f" of {source}") for place in places)
    suffix = f" of {source}" if is_shared else ""
    rows = []
    for row, place in zip(found.rows, (x.removesuffix(suffix) for x in places), strict=True):
        cells = (row.cells.get(heading, "") for heading in headings)
        texts = (number(x, 5) if isinstance(x, float) else named(x) for x in cells)
        rows.append(tag("tr", tag("th", place, scope="row"), *(tag("td", x) for x in texts)))
    listing = table("worst", ["Where", *map(label, headings)], rows)
    figure = _figure("Worst rows", f"The rows{suffix} furthest from the truth.", listing)
    figure.set("class", "rows")
    return figure
