"""Elements, in which every string is text. Only the serialiser writes markup."""

import math
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element

from lossmith.report.text import printable

_LONGEST = 120
COLOURS = 8  # the classes c0 to c7 of the style sheet

Child = Element | str | None


def tag(name: str, /, *children: Child, **attributes: Any) -> Element:
    """``tag("td.number", "1")`` has the class "number". Children that are None are left out."""
    name, *classes = name.split(".")
    named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
    element = Element(name, named | ({"class": " ".join(classes)} if classes else {}))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        elif child:
            element.text = (element.text or "") + printable(child)
    return element


def table(kind: str, headings: Iterable[Child], rows: Iterable[Element]) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading, scope="col") for heading in headings)))
    return tag("div.scroll", tag(f"table.{kind}", head, tag("tbody", *rows)))


def label(name: Any, longest: int = _LONGEST) -> str:
    text = str(name)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def number(x: float, digits: int = 4, sign: str = "") -> str:
    if not math.isfinite(x):
        return "undefined" if math.isnan(x) else "∞" if x > 0 else "−∞"
    is_long = 1000 <= abs(x) < 1e10
    places = max(0, digits - len(str(int(abs(x)))))
    text = f"{x:{sign},.{places}f}" if is_long else f"{x + 0.0:{sign}#.{digits}g}"
    text = f"{x + 0.0:{sign},.0f}" if x % 1 == 0 and abs(x) < 1e10 else text
    return text.replace("-", "−")
