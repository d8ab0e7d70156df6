"""`Plan`: the passes that answer one request, on batches of one layout."""

import math
from functools import cached_property, lru_cache
from typing import Any

from lossmith.engine.graph import ONE, ZERO, source, substitute, where
from lossmith.scoring.collecting import Collector
from lossmith.scoring.contrasts import Contrasts
from lossmith.scoring.layout import Inputs, Layout
from lossmith.scoring.passes import Pass, Results
from lossmith.scoring.scheme import Request, scheme_for


class Plan:
    def __init__(self, request: Request, layout: Layout) -> None:
        self.scheme = scheme_for(request, tuple(shape for shape, _ in layout.readings))
        self.layout, self.inputs = layout, Inputs(request, layout)

    def graphs(self, *, masked: bool = True) -> Results:
        scheme, inputs, moments = self.scheme, self.inputs, self.scheme.moments
        sums = [inputs.weighted(x, masked=masked) for x in scheme.addends]
        return Results(
            [
                inputs.weighted(moments.product(t), t.weight_power, masked=masked)
                for t in moments.slots
            ],
            sums,
            doubtful=inputs.doubts(sums),
            omitted=[inputs.omitted],
            noted=list(inputs.notes.values()),
            maxima=[where(inputs.counts, inputs.concrete(x), -math.inf) for x in scheme.maxima],
        )

    @cached_property
    def has_exact_moments(self) -> bool:
        """Unweighted zeros and ones have, about a half, so no centre need be guessed for them."""
        return not self.layout.weighted and all(
            x.op == "where" and x.args[1:] == (ONE, ZERO) and not x.width
            for x in self.scheme.moments.variables
        )

    @cached_property
    def whole(self) -> Pass:
        return Pass(self.graphs(), self.collect.stores)

    @cached_property
    def unmasked(self) -> Pass | None:
        """Masking the rows of weight 0 takes a third of the time, and is seldom needed."""
        is_plain = self.layout.weighted and not (self.layout.omit or self.layout.ignores)
        return Pass(self.graphs(masked=False), self.collect.stores) if is_plain else None

    @cached_property
    def with_confusions(self) -> Pass:
        return Pass(self.graphs()._replace(others=self.collect.cell_sums))

    @cached_property
    def only_stores(self) -> Pass:
        """What the summaries need, which a pass by cell cannot store on its way."""
        return Pass(Results(), self.collect.stores)

    @cached_property
    def by_cell(self) -> Pass:
        """Its one other sum is of each cell's rows."""
        return Pass(self.graphs()._replace(others=[ONE]))

    @cached_property
    def about_own_centres(self) -> Pass:
        """The same, with the centre of each row's cell as an input."""
        own = {c: source(c.value, c.width) for c in self.scheme.moments.centres}
        graphs = self.graphs()
        return Pass(graphs._replace(moments=substitute(graphs.moments, own), others=[ONE]))

    @cached_property
    def collect(self) -> Collector:
        return Collector(self.scheme, self.inputs)

    @cached_property
    def contrasts(self) -> Contrasts:
        return Contrasts(self.scheme.contrasted, self.inputs)


@lru_cache(maxsize=256)
def plan_for(request: Request, layout: tuple[Any, ...]) -> Plan:
    return Plan(request, Layout(*layout))
