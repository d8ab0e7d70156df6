"""The frame of a plot, and the marks in it, as inline SVG."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.report.html.markup import Child, figure, tag

_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 342, 10, 290
WIDTH = _RIGHT - _LEFT


class Axis(NamedTuple):
    title: str
    low: float = 0.0
    high: float = 1.0
    is_share: bool = False

    def share(self, x: Array | float) -> Array:
        return np.asarray((x - self.low) / (self.high - self.low))

    def ticks(self) -> list[tuple[float, str]]:
        power = 10.0 ** math.floor(math.log10((self.high - self.low) / 5))
        step = next(k * power for k in (1, 2, 5, 10, 20) if (self.high - self.low) / k / power < 6)
        size = max(abs(self.low), abs(self.high))
        units = (1e9, "B"), (1e6, "M"), (1e3, "k")
        unit, suffix = next((u for u in units if 10 * u[0] <= size < 1e13), (1, ""))
        unit, suffix = (0.01, "%") if self.is_share else (unit, suffix)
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
        """Of the points in one pixel, one is enough."""
        points = {(round(a), round(b)): (a, b) for a, b in self.at(x, y)}.values()
        return tag(f"polyline.{kind}", points=" ".join(f"{a:g},{b:g}" for a, b in points))

    def dots(self, kind: str, x: Array, y: Array, radii: Array | float = 3.5) -> list[Element]:
        each = zip(self.at(x, y), np.broadcast_to(radii, len(x)).round(1), strict=True)
        return [tag(f"circle.{kind}", cx=a, cy=b, r=radius) for (a, b), radius in each]

    def diagonal(self) -> Element:
        return self.line("guide", *[np.array(self.x[1:3])] * 2)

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
        return figure(title, caption, drawing, key)
