"""Weighted sums of objectives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lossmith.engine.tracing import Tracer
from lossmith.errors import InputError
from lossmith.formula.arranging import columns_taken
from lossmith.formula.definition import Definition
from lossmith.formula.statistics import Value
from lossmith.inputs.columns import is_number
from lossmith.inputs.domains import NON_NEGATIVE, REAL, Domain, Interval, Whole
from lossmith.measures.metric import Metric


@dataclass(frozen=True)
class Sum:
    """A weighted sum of objectives."""

    terms: tuple[tuple[float, Metric], ...]

    def __call__(self, y: Value, *outputs: Value, **columns: Value) -> Value:
        """Each term finds its own columns."""
        nodes = [y.node, *(x.node for x in outputs)]
        if len(outputs) == 1:
            return sum(k * Tracer(term.trace_formula(*nodes)) for k, term in self.terms)
        return sum(k * Tracer(term.declared().call(*nodes)) for k, term in self.terms)


def weighted_sum(parts: Sequence[tuple[float, Metric]]) -> tuple[Definition, dict[str, Any]]:
    """The definition of the sum, and the reading options that its parts had."""
    first = parts[0][1]
    tags = {"multilabel": True} if any(part.reader.multilabel for _, part in parts) else {}
    terms, options = [], first.reading_options | tags
    for factor, part in parts:
        if not (is_number(factor) and 0 < factor < math.inf):
            raise InputError(
                f"An objective can be multiplied by a positive number, not {factor!r}."
            )
        if part.definition.of_mean:
            raise InputError(
                f"{part.name} is not the mean of a loss for each row, so it cannot be scaled or "
                f"added. Use {part.name.removeprefix('r')}."
            )
        if part.learnt:
            raise InputError(
                f"{min(part.learnt)} of {part.name} needs a gradient, which a sum of objectives "
                "would not give it. Add up the results of to_torch instead."
            )
        if (part.link, part.task, part.reading_options | tags) != (first.link, first.task, options):
            raise InputError(
                "Objectives add up only if they have the same link and read the same input, but "
                f"{_describe(first)} and {_describe(part)}."
            )
        formula = part.definition.formula
        bare = type(part)(part.definition, {k: part.option(k) for k in part.params})
        inner = formula.terms if isinstance(formula, Sum) else [(1.0, bare)]
        terms += [(float(factor) * k, term) for k, term in inner]

    name = " + ".join(f"{k:.15g}*{term}".removeprefix("1*") for k, term in terms)
    domains = [term.domain for _, term in terms]
    definition = Definition(
        name,
        Sum(tuple(terms)),
        token=repr([(k, term.definition.token, str(term)) for k, term in terms]),
        task=first.task,
        equation=name,
        range=NON_NEGATIVE if all(term.range.low >= 0 for _, term in terms) else REAL,
        domain=Domain(
            _overlap([d.truth for d in domains]),
            _overlap([d.prediction for d in domains]),
            {
                k: _overlap([d.named[k] for d in domains if k in d.named])
                for d in domains
                for k in d.named
            },
        ),
        link=first.link,
        class_columns="as given",
        columns=columns_taken([term for _, term in terms]),
    )
    return definition, options


def _describe(objective: Metric) -> str:
    return f"{objective!r} is for {objective.task} with the link {objective.link}"


def _overlap(intervals: Sequence[Interval]) -> Interval:
    low, high = max(i.low for i in intervals), min(i.high for i in intervals)
    kind = Whole if any(isinstance(i, Whole) for i in intervals) else Interval
    return kind(low, high, all(low in i for i in intervals), all(high in i for i in intervals))
