"""Which plots a page has: those that models share, then each model's own."""

from collections.abc import Hashable, Iterator
from itertools import zip_longest
from xml.etree.ElementTree import Element

import numpy as np

from lossmith.inputs.decisions import Rest
from lossmith.report.details import Details
from lossmith.report.findings import Findings
from lossmith.report.html import charts, tables
from lossmith.report.html.charts import Series
from lossmith.report.html.intervals import colours
from lossmith.report.html.markup import COLOURS, label, tag
from lossmith.report.sketching.slices import Sketches

_MOST_OVERLAID, _MOST_DECOMPOSED = 4, 50
_ENOUGH_FOR_DECILES, _FEW_VALUES = 50, 20
_PROBABILITIES = {
    "reliability": "Predicted probability",
    "reliability of tags": "Predicted probability of any tag",
    "reliability of the top class": "Probability of the top class",
}


class Figures:
    def __init__(self, details: Details, found: Findings) -> None:
        sketches = dict(zip(found.models, details.models, strict=False))
        self.models = [Series(x, colour, sketches[x]) for x, colour in colours(found).items()]
        self.lead = next(model for model in self.models if model.name == found.model)
        self.details, self.are_amounts = details, _are_amounts(self.lead.sketch)

    def __iter__(self) -> Iterator[Element]:
        """Two models are drawn side by side. Of more, all but the first unfold."""
        drawn = self.models[:COLOURS]
        abreast = drawn if len(drawn) == 2 else [self.lead]
        kinds = zip_longest(*(self._named_for([x], self._plots(x)) for x in abreast))
        own = (figure for kind in kinds for figure in kind if figure is not None)
        shared = self._named_for(self.models[:_MOST_OVERLAID], self._shared())
        parts = self._each("reliability", _MOST_DECOMPOSED)
        split = [tables.decomposition(parts)] if parts else []
        rows = self._named_for([self.lead], self._tables(self.lead))
        yield tag("div.figures", *own, *shared, *split, *rows)
        for model in (x for x in drawn if x is not self.lead):
            if more := [*(self._plots(model) if len(abreast) == 1 else ()), *self._tables(model)]:
                name = tag("summary", tag(f"i.{model.colour}"), label(model.name))
                yield tag("details", name, tag("div.figures", *more))
        if len(drawn) < len(self.models):
            yield tag(
                "p.aside", f"The first {len(drawn)} of {len(self.models):,} models are drawn."
            )

    def _named_for(self, models: list[Series], figures: Iterator[Element]) -> Iterator[Element]:
        """Under its title, each says whose it is."""
        whose = (
            "All models" if len(models) == len(self.models) else f"The first {len(models)} models"
        )
        for figure in figures:
            if len(self.models) > 1:
                figure.insert(1, tag("p.aside", whose if models[1:] else label(models[0].name)))
            yield figure

    def _each(self, name: str, most: int = _MOST_OVERLAID) -> list[Series]:
        having = [x for x in self.models[:most] if name in x.sketch]
        return [model._replace(sketch=model.sketch[name]) for model in having]

    def _shared(self) -> Iterator[Element]:
        if not self.are_amounts and (models := self._each("residuals")):
            yield charts.residuals(models)
        ordered = self._each("amounts") if self.are_amounts else self._each("order")
        if ordered and 0 < ordered[0].sketch.sums.truth.sum() < np.inf:
            yield charts.lorenz(ordered)
        if len(classes := _classes(self.lead.sketch)) == 1:
            caption = f"For finding the class {label(classes[0])}."
            yield charts.roc(self._each(f"roc {classes[0]}"), caption)
        for name in ("quantiles", "intervals"):
            if models := self._each(name):
                yield charts.coverage(models, of_intervals=name == "intervals")

    def _plots(self, model: Series) -> Iterator[Element]:
        _, colour, sketches = model
        if self.are_amounts:
            if np.isfinite(sketches["amounts"].running().prediction[-1]):
                yield charts.deciles(sketches["amounts"], colour)
        elif "scatter" in sketches:
            yield charts.scatter(sketches["scatter"], colour)
        for name, title in _PROBABILITIES.items():
            if name in sketches:
                yield charts.reliability(sketches[name], colour, title)
        if len(classes := _classes(sketches)) > 1:
            each = [Series(x, f"c{k}", sketches[f"roc {x}"]) for k, x in enumerate(classes)]
            yield charts.roc(each, "Each class against the rest.")

    def _tables(self, model: Series) -> Iterator[Element]:
        for name, table in (("confusion", tables.confusion), ("worst", tables.worst)):
            if name in model.sketch:
                yield table(model.sketch[name], self._named, self.details.weighted)

    def _named(self, name: Hashable) -> str:
        return label(next(iter(self.details.negatives), name) if name is Rest.NEGATIVE else name)


def _classes(sketches: Sketches) -> list[str]:
    return [name.removeprefix("roc ") for name in sketches if name.startswith("roc ")]


@np.errstate(all="ignore")
def _are_amounts(sketches: Sketches) -> bool:
    """By the metrics, or because a scatter would be a smear: the truth has few values or a spread
    above its mean, as when most of it is 0.
    """
    if "amounts" not in sketches or "scatter" not in sketches:
        return "amounts" in sketches
    whole = sketches["amounts"].running()
    is_skewed = whole.squared_truth[-1] * whole.weight[-1] > 2 * whole.truth[-1] ** 2
    is_coarse = len(np.unique(sketches["scatter"].cells.real)) <= _FEW_VALUES
    return bool(whole.rows[-1] >= _ENOUGH_FOR_DECILES and (is_skewed or is_coarse))
