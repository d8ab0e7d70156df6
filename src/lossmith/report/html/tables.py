"""Tables of sketches."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from pathlib import PurePath
from xml.etree.ElementTree import Element

import numpy as np

from lossmith.report.html.charts import Series
from lossmith.report.html.markup import figure, label, listing, number, percent, table, tag
from lossmith.report.sketches import Worst
from lossmith.summaries.confusion import Confusion

_MOST_CLASSES = 10
_MOST_ACROSS = 80  # characters in the names of the classes. With more, the columns are numbered.
_PATH = re.compile(r"( of (?:sheet .*? of )?)(.+?)(?= \(joined to |$)", re.S)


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
    rows, headings = [], names
    if sum(map(len, names)) > _MOST_ACROSS:
        headings = [str(k + 1) for k in range(len(names))]
        names = list(map("{}. {}".format, headings, names))
    for name, row in zip(names, matrix, strict=True):
        shades = (f"background:rgba(59,130,246,{0.6 * x:.2f})" for x in row / (row.sum() or 1))
        texts = (number(x) if weighted else f"{x:,.0f}" for x in row)
        cells = (tag("td", text, style=shade) for text, shade in zip(texts, shades, strict=True))
        rows.append(tag("tr", tag("th", name, scope="row"), *cells))
    caption = f"{'Weight' if weighted else 'Number'} of rows, shaded by share of the actual class."
    grid = table("matrix", ["Actual ↓ Predicted →", *headings], rows)
    is_wide = len(names) > 3 or sum(map(len, names)) > _MOST_ACROSS / 4
    return figure("Confusion matrix", caption, grid, is_wide=is_wide)


def _without_folders(places: list[str]) -> list[str]:
    """A page gets sent on, so a file keeps only the folders that tell it from a namesake."""
    paths = {PurePath(found[2]).parts for place in places for found in _PATH.finditer(place)}

    def shortened(found: re.Match[str]) -> str:
        parts, kept = PurePath(found[2]).parts, 1
        while any(other[-kept:] == parts[-kept:] for other in paths - {parts}):
            kept += 1
        return found[1] + "/".join(parts[-kept:])

    return [_PATH.sub(shortened, place) for place in places]


def worst(found: Worst, named: Callable[[Hashable], str], weighted: bool) -> Element:
    if not found.rows:
        return figure("Worst rows", "No row is wrong.")
    headings = Counter(heading for row in found.rows for heading in row.cells)
    # "line 7 of test.csv": a file that all the rows share is named once, in the caption.
    places = _without_folders([row.place for row in found.rows])
    source = places[0].partition(" of ")[2]
    is_shared = source and all(place.endswith(f" of {source}") for place in places)
    suffix = f" of {source}" if is_shared else ""
    has_shares = 0 < found.total < math.inf
    rows = []
    for row, place in zip(found.rows, (x.removesuffix(suffix) for x in places), strict=True):
        cells = (row.cells.get(heading, "") for heading in headings)
        texts = (number(x) if isinstance(x, float) else named(x) for x in cells)
        cost = percent(row.cost / found.total) if has_shares else number(row.cost)
        rows.append([place, *texts, cost])
    loss = f"{'weighted ' * weighted}{label(found.loss)}"
    caption = f"The rows{suffix} that add most to the {loss}."
    if has_shares:
        share = percent(sum(row.cost for row in found.rows) / found.total)
        caption += f" Together they make {share} of it."
    last = "Share of the loss" if has_shares else "Weighted loss" if weighted else "Loss"
    grid = listing(["Where", *map(label, headings), last], rows)
    return figure("Worst rows", caption, grid, is_wide=True)


def decomposition(models: Sequence[Series]) -> Element:
    parts = [model.sketch.decomposition() for model in models]
    rows = (
        [label(model.name), *(number(round(x, 12), 3) for x in own)]
        for model, own in zip(models, parts, strict=True)
    )
    headings = ["Model", "Brier score", "Miscalibration", "Discrimination", "Uncertainty"]
    caption = (
        "Score = miscalibration − discrimination + uncertainty, and lower is better. Recalibrating "
        "would remove the miscalibration. Discrimination is the skill at telling the outcomes "
        "apart. Uncertainty is the score of always predicting the average."
    )
    if not all(model.sketch.is_exact for model in models):
        caption += " Nearly equal predictions are pooled, so the middle two are a little low."
    return figure(
        "Decomposition of the Brier score", caption, listing(headings, rows), is_wide=True
    )
