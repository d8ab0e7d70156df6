"""Links between a model's raw score and a prediction on the natural scale."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossmith.engine.graph import (
    Node,
    apply,
    constant,
    equal,
    is_column,
    leads,
    per_column,
    row_max,
    row_sum,
    source,
    where,
)
from lossmith.engine.program import Program
from lossmith.inputs.domains import EXTENDED_REAL, REAL, UNIT, Interval


@dataclass(frozen=True, eq=False)
class Link:
    """Call it for the raw score of a prediction, and use `inverse` for the way back.

    The logit link becomes the softmax when there is a column for each class. The log link may
    have an `offset`: the raw score is then ``log(offset + prediction)``.
    """

    name: Literal["identity", "log", "logit"]
    offset: float = 0.0
    levels: tuple[float, ...] = field(default=(), kw_only=True, repr=False)  # if of quantiles

    def __str__(self) -> str:
        return f"log({self.offset:.15g} + p)" if self.offset else self.name

    def __eq__(self, other: object) -> bool:
        """A link equals another of the same kind, or its own name."""
        return str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    @property
    def predictions(self) -> Interval:
        return {"identity": REAL, "log": Interval(-self.offset, math.inf), "logit": UNIT}[self.name]

    @property
    def raw_scores(self) -> Interval:
        return EXTENDED_REAL if self.name == "logit" else REAL

    def __call__(self, prediction: ArrayLike) -> NDArray[np.float64]:
        p: NDArray[np.float64] = np.asarray(prediction, float)
        with np.errstate(divide="ignore"):
            if self.name == "log":
                p = np.log1p(p) if self.offset == 1 else np.log(self.offset + p)
            elif self.name == "logit":
                p = np.log(p) if _width(p) else np.log(p) - np.log1p(-p)
        return p

    def inverse(self, raw: ArrayLike) -> NDArray[np.float64]:
        """The predictions for raw scores."""
        z = np.asarray(raw)
        width = _width(z)
        rows = z.reshape(-1, width) if width else z.ravel()
        out = np.empty(rows.shape)
        with np.errstate(all="ignore"):
            _inverting(self, width)({"z": rows}, len(rows), [out])
        return out.reshape(z.shape)

    def trace_inverse(self, raw: Node) -> Node:
        if self.name == "log":
            return apply("exp", raw) - self.offset
        if self.name == "logit":
            return apply("exp", _log_softmax(raw)) if raw.width else apply("expit", raw)
        return raw


@dataclass(frozen=True, eq=False)
class OutputLinks(Link):
    """A link for each output of a prediction that has several, which lie along the last axis."""

    name: Literal["identity", "log", "logit"] = field(default="identity", init=False)
    each: Mapping[str, Link] = field(kw_only=True)

    def __str__(self) -> str:
        return ", ".join(f"{output}: {link}" for output, link in self.each.items())

    def __call__(self, prediction: ArrayLike) -> NDArray[np.float64]:
        p = np.asarray(prediction, float)
        pairs = zip(self.each.values(), p.reshape(-1, len(self.each)).T, strict=True)
        return np.stack([link(x) for link, x in pairs], axis=-1).reshape(p.shape)

    def inverse(self, raw: ArrayLike) -> NDArray[np.float64]:
        return super().inverse(np.reshape(raw, (-1, len(self.each)))).reshape(np.shape(raw))

    def trace_inverse(self, raw: Node) -> Node:
        return side_by_side(self.trace_outputs(columns_in(raw)))

    def trace_outputs(self, raws: Sequence[Node]) -> list[Node]:
        return [link.trace_inverse(z) for link, z in zip(self.each.values(), raws, strict=True)]


@dataclass(frozen=True, eq=False)
class SortedLinks(OutputLinks):
    """For quantiles, which share one link. Each row is put in order, so they can never cross."""

    def __str__(self) -> str:
        return f"sorted({super().__str__()})"

    def inverse(self, raw: ArrayLike) -> NDArray[np.float64]:
        ordered = np.sort(np.reshape(raw, (-1, len(self.each))))
        return next(iter(self.each.values())).inverse(ordered).reshape(np.shape(raw))

    def trace_outputs(self, raws: Sequence[Node]) -> list[Node]:
        row = side_by_side(raws)
        rank = ranks(row)
        ordered = [row_sum(where(equal(rank, j), row, 0)) for j in range(row.width)]
        return super().trace_outputs(ordered or raws)


def ranks(x: Node) -> Node:
    """Each column's place if its row were sorted. Ties keep their order."""
    place, rank = per_column(range(x.width)), constant(0)
    for j, other in enumerate(columns_in(x)):
        rank += where(leads(x, other) | (leads(place, j) & ~leads(other, x)), 1, 0)
    return rank


def columns_in(x: Node) -> list[Node]:
    """Each column of a row, as a node of its own."""
    return [row_sum(where(is_column(constant(j), x.width), x, 0)) for j in range(x.width)] or [x]


def side_by_side(columns: Sequence[Node]) -> Node:
    row = columns[-1]
    for j in reversed(range(len(columns) - 1)):
        row = where(is_column(constant(j), len(columns)), columns[j], row)
    return row


IDENTITY, LOG, LOGIT = Link("identity"), Link("log"), Link("logit")


def top_column(scores: Node) -> Node:
    """The index of each row's highest score; the first, if several tie."""
    backwards = per_column(range(0, -scores.width, -1))
    return -row_max(where(equal(scores, row_max(scores)), backwards, -scores.width))


def _log_softmax(logits: Node) -> Node:
    # The top class is kept out of the sum. Its 1 would swallow the others' probabilities, and
    # with them the loss and the derivatives of a confident, right prediction.
    is_top = is_column(top_column(logits), logits.width)
    gap = logits - row_sum(where(is_top, logits, 0))
    others = row_sum(where(is_top, 0, apply("exp", gap)))
    return where(is_top, 0, gap) - apply("log1p", others)


@lru_cache(maxsize=64)
def _inverting(link: Link, width: int) -> Program:
    return Program(stores=[link.trace_inverse(source("z", width))], compiled=False)


def logits_of(node: Node) -> Node | None:
    """If the node is a log-softmax as the logit link writes it, what it is of."""
    match node:
        case Node("sub", (Node("where", (_, _, Node("sub", (logits, _)))), Node("log1p"))):
            return logits if logits.width and _log_softmax(logits) is node else None
    return None


def _width(array: NDArray[Any]) -> int:
    return array.shape[-1] if array.ndim > 1 and array.shape[-1] > 1 else 0
