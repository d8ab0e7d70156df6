"""The sections of a page, and their order: the answer first, and every figure last."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, tostring

from lossmith.errors import count_of
from lossmith.report.answer import answer
from lossmith.report.details import Details
from lossmith.report.findings import Findings
from lossmith.report.html.figures import Figures
from lossmith.report.html.intervals import Intervals
from lossmith.report.html.markup import label, listing, number, tag
from lossmith.report.listings import Listing
from lossmith.report.text import Grid

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_NO_ROWS = (
    "There are no plots of single rows, because this report does not hold its rows. To get them, "
    "pass details=True to evaluate, compare or Accumulator."
)
_BETTER = {
    "lower": "Lower is better.",
    "higher": "Higher is better.",
    "zero": "Nearer 0 is better.",
}
_MOST_LISTED, _MOST_NOTES, _LONGEST_SENTENCE = 100, 20, 1000


def page(found: Findings, details: Details | None, title: str | None) -> str:
    title = _title(found) if title is None else str(title)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
    )
    body = tag("body", _article(found, details, title, _NO_ROWS), style="margin:0")
    return f"<!doctype html>\n{_text(tag('html', head, body, lang='en'))}\n"


def fragment(found: Findings, details: Details | None) -> str:
    """For a notebook."""
    return _text(_article(found, details, _title(found), ""))


def _text(element: Element) -> str:
    """The serialiser predates wbr, which has no end tag."""
    return tostring(element, encoding="unicode", method="html").replace("</wbr>", "")


def _title(found: Findings) -> str:
    return "Model comparison" if found.differences else "Model evaluation"


def _article(found: Findings, details: Details | None, title: str, why_not: str) -> Element:
    style, tables = Element("style"), Intervals(found)
    style.text = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    facts = [found.size, count_of(len(found.models), "model")]
    facts += [count_of(found.groups, "group")] * bool(found.groups)
    facts += [f"{count_of(found.omitted)} omitted"] * bool(found.omitted)
    sentences = (tag("p", label(x, _LONGEST_SENTENCE)) for x in answer(found))
    parts = [
        *(style, tag("h1", title), tag("p.aside", " · ".join(facts))),
        tag("div.answer", *sentences),
        *_standings(found, tables),
        *_section("Weak segments", *_weak_spots(found, tables)),
    ]
    if details and any(details.models):
        parts += _section("Where the errors are", *Figures(details, found))
    parts += _other_figures(found, tables)
    notes = list(found.notes[:_MOST_NOTES])
    if more := len(found.notes) - len(notes):
        notes.append(f"{count_of(more, 'more note')} can be read in the report's JSON.")
    if why_not and not details and (found.rankings or not found.differences):
        notes.append(why_not)
    items = [tag("li", label(note, _LONGEST_SENTENCE)) for note in notes]
    parts += _section("Notes", tag("ul.notes", *items)) if items else []
    # The other classes keep a notebook's MathJax from reading a name such as $x$ as a formula.
    return tag("article.lossmith.tex2jax_ignore.mathjax_ignore", *parts)


def _section(title: str, *content: Element) -> list[Element]:
    return [tag("h2", title), *content] if content else []


def _overall(rows: Sequence[Any]) -> list[Any]:
    return [row for row in rows if row.group is None]


def _standings(found: Findings, tables: Intervals) -> list[Element]:
    if not found.ranking:
        return _section("Scores", tables.by_metric(_overall(found.scores)))
    how = (
        f"{_BETTER[found.best[found.metric]]} The verdicts compare the models on the same rows, so "
        "they can separate two whose intervals overlap."
    )
    return _section(f"Ranking by {label(found.metric)}", tag("p.aside", how), tables.ranking())


def _weak_spots(found: Findings, tables: Intervals) -> Iterator[Element]:
    """Those of the model that the answer is about are open, and the others' unfold."""
    if rows := found.setbacks:
        names = map(label, (found.model, rows[0].baseline))
        yield tag("p", "The groups in which {} is worse than {}:".format(*names))
        yield tables.setbacks()
    if found.segments and found.segments.rows:
        yield from _listed(found.segments, found.model)
    if found.gaps and found.gaps.rows:
        yield tag("h3", "Gaps between groups")
        yield from _listed(found.gaps, found.model)
    if found.groups and not found.differences:
        yield tag("h3", "By group")
        yield from _by_group(found, tables.by_group(found.scores, opens=True))


def _listed(found: Listing[Any], model: str) -> Iterator[Element]:
    own = [row for row in found.rows if row.model == model]
    others = [row for row in found.rows if row.model != model]
    if own:
        yield from _blocks(found, own)
    if others:
        yield tag("details", tag("summary", "The other models"), *_blocks(found, others))


def _blocks(found: Listing[Any], rows: list[Any]) -> Iterator[Element]:
    for block in replace(found, rows=rows[:_MOST_LISTED])._tables(number):
        if isinstance(block, Grid):
            cells = ([label(x, _LONGEST_SENTENCE // 3) for x in row] for row in block.rows)
            yield listing(list(map(label, block.headers)), cells, block.names)
        else:
            yield from (tag("p", label(line, _LONGEST_SENTENCE)) for line in block)
    if len(rows) > _MOST_LISTED:
        yield tag("p.aside", f"{_MOST_LISTED} of {len(rows):,} lines are shown.")


def _by_group(found: Findings, tables: Iterator[Element]) -> Iterator[Element]:
    shown = len({row.group for row in found.scores}) - 1
    if shown < found.groups:
        which = "those that got worse" if found.differences else "the weakest"
        cut = f"{shown:,} of {found.groups:,} groups are shown: {which}, then the largest."
        yield tag("p.aside", cut)
    yield from tables


def _other_figures(found: Findings, tables: Intervals) -> Iterator[Element]:
    if not found.differences:
        return
    baselines = {row.baseline for row in found.differences}
    baseline = label(baselines.pop()) if len(baselines) == 1 else "the saved report"
    how = (
        f"Each model's score less that of {baseline}. The dashed line is no difference. Only "
        "verdicts and p-values allow for several tests."
    )
    if signed := [metric for metric, best in found.best.items() if best == "zero"]:
        how += f" For {label(', '.join(signed))}, they go by the distance from 0."
    is_short = len(found.models) <= 2
    yield tag("h2", f"Differences from {baseline}")
    yield tag("p.aside", how)
    overall = tables.by_metric(_overall(found.differences))
    yield overall if is_short else tag("details", tag("summary", "Overall"), overall)
    if found.groups:
        yield tag("h3", "By group")
        yield from _by_group(found, tables.by_group(found.differences, opens=False))
    others = [x for x in _overall(found.scores) if found.ranking and x.metric != found.metric]
    if others or found.groups:
        yield tag("h2", "Other scores")
    if others:
        overall = tables.by_metric(others)
        yield overall if is_short else tag("details", tag("summary", "Overall"), overall)
    if found.groups:
        yield tag("h3", "By group")
        yield from tables.by_group(found.scores, opens=False)
