"""The sections of a page, and their order."""

from collections.abc import Hashable, Iterator
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from lossmith.errors import count_of
from lossmith.inputs.decisions import Rest
from lossmith.report.details import Details, Sketches
from lossmith.report.findings import Findings
from lossmith.report.html import charts
from lossmith.report.html.intervals import Intervals
from lossmith.report.html.markup import COLOURS, label, tag

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_NO_ROWS = (
    "There are no plots of single rows, because this report does not hold its rows. To get them, "
    "pass details=True to evaluate, compare or Accumulator."
)


def page(found: Findings, details: Details | None) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", _title(found)),
    )
    body = tag("body", _article(found, details, _NO_ROWS), style="margin:0")
    return f"<!doctype html>\n{_text(tag('html', head, body, lang='en'))}\n"


def fragment(found: Findings, details: Details | None) -> str:
    """For a notebook."""
    return _text(_article(found, details, ""))


def _text(element: Element) -> str:
    return tostring(element, encoding="unicode", method="html")


def _title(found: Findings) -> str:
    return "Model comparison" if found.differences else "Model evaluation"


def _article(found: Findings, details: Details | None, why_not: str) -> Element:
    style = Element("style")
    style.text = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    models = list(dict.fromkeys(row.model for row in found.scores))
    groups = len({row.group for row in found.scores} - {None})
    facts = [found.size, count_of(len(models), "model")]
    facts += [count_of(groups, "segment")] * bool(groups)
    parts = [style, tag("h1", _title(found)), tag("p.aside", " · ".join(facts))]
    if found.differences:
        parts.append(tag("ul.findings", *(tag("li", label(x, 2000)) for x in found.conclusions)))
    if found.notes:
        parts.append(tag("ul.notes", *(tag("li", label(x, 2000)) for x in found.notes)))
    if found.differences:
        how = (
            f"Each model's score less that of {label(models[0])}, on the same rows. The dashed "
            "line is no difference. Only verdicts and p-values allow for several tests."
        )
        parts += _sections(
            Intervals(found, found.differences, found.verdicts), "Differences", tag("p.aside", how)
        )
    parts += _sections(Intervals(found, found.scores), "Scores")
    if details:
        parts += _row_plots(details, models)
    elif why_not:
        parts.append(tag("p.aside.end", why_not))
    # The other classes keep a notebook's MathJax from reading a name such as $x$ as a formula.
    return tag("article.lossmith.tex2jax_ignore.mathjax_ignore", *parts)


def _sections(intervals: Intervals, title: str, *lead: Element) -> list[Element]:
    segments = list(intervals.segments())
    heading = [tag("h2", f"{title} by segment")] if segments else []
    return [tag("h2", title), *lead, intervals.overall(), *heading, *segments]


def _row_plots(details: Details, models: list[str]) -> Iterator[Element]:
    if not any(details.models):
        why = "There are no plots of single rows: these metrics score neither numbers nor classes."
        yield tag("p.aside.end", why)
        return
    yield tag("h2", "Where the errors are")
    for k, (model, sketches) in enumerate(zip(models[:COLOURS], details.models, strict=False)):
        if len(models) > 1:
            yield tag("h3", tag(f"i.c{k}"), label(model))
        yield tag("div.figures", *_figures(sketches, details, f"c{k}"))
    if len(models) > COLOURS:
        yield tag("p.aside", f"The first {COLOURS} of {len(models):,} models are drawn.")


def _figures(sketches: Sketches, details: Details, colour: str) -> Iterator[Element]:
    def named(name: Hashable) -> str:
        return label(next(iter(details.negatives), name) if name is Rest.NEGATIVE else name)

    curves = {k.removeprefix("roc "): x for k, x in sketches.items() if k.startswith("roc ")}
    if "scatter" in sketches:
        yield charts.scatter(sketches["scatter"], colour)
        yield charts.residuals(sketches["residuals"], colour)
    if "calibration" in sketches:
        yield charts.calibration(sketches["calibration"], colour, of_top=len(curves) > 1)
    if curves:
        yield charts.roc(curves, colour)
    if "confusion" in sketches:
        yield charts.confusion(sketches["confusion"], named, details.weighted)
    yield charts.worst(sketches["worst"], named)
