"""Elements, in which every string is text. Only the serialiser writes markup."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from lossmith.report.text import abridged, printable, rounded

_LONGEST = 120
COLOURS = 8  # the classes c0 to c7 of the style sheet

# A word too long for a column. It may break after a separator or, if it has none, at any length.
_LONG_WORD = re.compile(r"(\S{41,})")
_PART = re.compile(r"[^\W_]{0,20}[\W_]|.{1,16}")

Child = Element | str | None


def tag(name: str, /, *children: Child, **attributes: Any) -> Element:
    """``tag("td.number", "1")`` has the class "number". Children that are None are left out."""
    name, *classes = name.split(".")
    named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
    element = Element(name, named | ({"class": " ".join(classes)} if classes else {}))
    for child in _breakable(children) if name in ("th", "td", "p") else children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        elif child:
            element.text = (element.text or "") + printable(child)
    return element


def _breakable(children: Iterable[Child]) -> Iterator[Child]:
    for child in children:
        if not isinstance(child, str):
            yield child
            continue
        for at, text in enumerate(_LONG_WORD.split(printable(child))):
            for k, part in enumerate(_PART.findall(text) if at % 2 else [text]):
                yield from (Element("wbr") if k else None, part)


def table(kind: str, headings: Iterable[Child], rows: Iterable[Element]) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading, scope="col") for heading in headings)))
    return tag("div.scroll", tag(f"table.{kind}", head, tag("tbody", *rows)))


def listing(headings: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> Element:
    """The first `names` columns hold words. On a phone, each cell takes its heading with it."""
    kinds = ["th", *["td.words"] * (names - 1), *["td"] * (len(headings) - names)]
    lines = (
        tag(
            "tr",
            *(
                tag(kind, text, data_label=printable(heading))
                for kind, heading, text in zip(kinds, headings, row, strict=True)
            ),
        )
        for row in rows
    )
    found = table("listing", headings, lines)
    for heading in list(found.iter("th"))[:names]:
        heading.set("class", "words")
    return found


def figure(title: str, caption: str, *content: Child, is_wide: bool = False) -> Element:
    return tag("figure" + ".wide" * is_wide, tag("h4", title), *content, tag("figcaption", caption))


def label(name: Any, longest: int = _LONGEST) -> str:
    text = abridged(str(name))
    return text if len(text) <= longest else text[: longest - 1] + "…"


def number(x: float, digits: int = 4, sign: str = "") -> str:
    return ("∞" if x > 0 else "−∞") if math.isinf(x) else rounded(x, digits, sign).replace("-", "−")


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if abs(share) < 0.1 else f"{100 * share:,.0f}%"
