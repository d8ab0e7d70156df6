"""Predictions that are a sample of members. Formulas see each row of them in rising order."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from lossmith.engine.graph import Node, leads, source, unroll, where
from lossmith.engine.program import to_host
from lossmith.engine.threads import run_all
from lossmith.formula.links import Link, columns_in
from lossmith.formula.readers import Form, Guess, Outputs, Shape
from lossmith.formula.tasks import Declared, Task
from lossmith.inputs.columns import Array, Column

_MOST_IN_A_KERNEL = 64  # members. More would take too long to compile, so NumPy sorts those.
_BLOCK = 1 << 16  # values that stay in the cache from their copy to their sort


class Members(Outputs):
    def likely(self, truth: int, prediction: int, are_whole: bool) -> list[Guess]:
        forms = Form("plain"), Form("plain", prediction)
        is_plain = not truth and prediction <= _MOST_IN_A_KERNEL
        return [(Shape(outputs=prediction), forms)] if is_plain else []

    def in_order(self, column: Column) -> Column:
        if column.width <= _MOST_IN_A_KERNEL:
            return column
        given, step = to_host(column.values), _BLOCK // column.width + 1
        ordered = np.empty(given.shape, given.dtype)

        def sort(start: int) -> None:
            ordered[start : start + step] = given[start : start + step]
            ordered[start : start + step].sort()

        starts = range(0, len(given), step)
        run_all(sort, starts, len(starts))
        return replace(column, values=ordered)


class Ensemble(Task):
    name, reader = "ensemble", Members
    options: ClassVar[Mapping[str, Any]] = {"ignore_index": None}

    def trace(self, formula: Declared, y: Node, p: Node) -> Node:
        if not 0 < p.width <= _MOST_IN_A_KERNEL:
            return formula.call(y, p)
        members, ordered = columns_in(p), source("members", p.width)
        for i, j in _exchanges(p.width):
            a, b = members[i], members[j]
            members[i], members[j] = where(leads(b, a), a, b), where(leads(a, b), a, b)
        return unroll(formula.call(y, ordered), {ordered: members})

    def quantiles_in(self, p: Array, link: Link, most: int) -> tuple[Array, Array]:
        """The truth is as likely to fall in one gap between members as in another."""
        ranks = np.unique(np.linspace(0, p.shape[1] - 1, most).round().astype(int))
        return (ranks + 1) / (p.shape[1] + 1), np.sort(p)[:, ranks]


def _exchanges(n: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort: pairs of places to put in order, whatever the values."""
    for run in (1 << k for k in range((n - 1).bit_length())):
        for gap in (run >> k for k in range(run.bit_length())):
            for start in range(gap % run, n - gap, 2 * gap):
                for i in range(start, min(start + gap, n - gap)):
                    if i // (2 * run) == (i + gap) // (2 * run):
                        yield i, i + gap


ENSEMBLE = Ensemble()
