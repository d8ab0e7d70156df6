"""The intervals of means as one kernel, whose rows are the segments of each model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from lossmith.engine.graph import Node, parameter, source, substitute
from lossmith.engine.program import Program
from lossmith.engine.tracing import Tracer
from lossmith.inputs.columns import Array
from lossmith.scoring.scheme import Scheme, scheme_for
from lossmith.summaries.moments import Term
from lossmith.uncertainty.intervals import Error
from lossmith.uncertainty.means import MeanEstimates


class _Traced(MeanEstimates):
    """Of one model, over inputs that hold its moments, sums and values, and the critical value."""

    def __init__(self, scheme: Scheme) -> None:
        self.scheme, count = scheme, len(scheme.moments.slots) + len(scheme.addends)
        self.inputs = [source(f"a{j}") for j in range(count + len(scheme.targets) + 1)]
        tracers = list(map(Tracer, self.inputs))
        self.moments, self.values = tracers[: len(scheme.moments.slots)], tracers[count:-1]
        totals = dict(zip(map(parameter, scheme.total_names[:count]), self.inputs, strict=False))
        graphs = scheme.statistic_graphs
        self.statistics = dict(
            zip(graphs, map(Tracer, substitute(graphs.values(), totals)), strict=True)
        )

    def critical(self, level: float, error: Error) -> Any:
        return Tracer(self.inputs[-1])


class IntervalKernel:
    """For a scheme of independent rows, none of whose statistics has columns."""

    def __init__(self, scheme: Scheme, level: float) -> None:
        one = scheme_for(replace(scheme.request, models=1, paired=False), scheme.shapes)
        traced, self._models = _Traced(one), scheme.request.models
        ends = (traced.of_smooth(t, level) for t, smooth in enumerate(one.smooth) if smooth)
        self._program = Program(stores=[end.node for pair in ends for end in pair])
        self._kernel = self._program.bind(traced.inputs)
        self._names = [x.value for x in traced.inputs]
        self._places = np.transpose([_places(scheme, one, m) for m in range(self._models)])
        targets = np.arange(len(scheme.targets)).reshape(self._models, -1).T
        self._targets = targets[[bool(smooth) for smooth in one.smooth]].ravel().tolist()

    def __call__(self, totals: Sequence[Any], values: Array, critical: Any) -> dict[int, Array]:
        """The two ends for each smooth target, given the scheme's moments and sums."""
        segments = values.shape[1]
        known = [np.array([*totals, critical]).reshape(-1, segments), values]
        inputs = np.concatenate(known)[self._places].reshape(len(self._names), -1)
        ends = np.empty((2 * len(self._targets) // self._models, inputs.shape[1]))
        if self._kernel(*inputs, *ends) is None:
            self._program(dict(zip(self._names, inputs, strict=True)), inputs.shape[1], list(ends))
        each = ends.reshape(-1, 2, self._models, segments).swapaxes(1, 2).reshape(-1, 2, segments)
        return dict(zip(self._targets, each, strict=True))


@lru_cache(maxsize=256)
def interval_kernel(scheme: Scheme, level: float) -> IntervalKernel | None:
    is_plain = scheme.request.units == "rows" and not any(x.width for x in scheme.statistic_graphs)
    return IntervalKernel(scheme, level) if is_plain and any(scheme.smooth) else None


def _places(scheme: Scheme, one: Scheme, model: int) -> list[int]:
    """Where a model has each input of the kernel: among the totals, critical value and values."""
    count, moments = len(one.targets), scheme.moments
    own = {
        a.prediction: b.prediction
        for a, b in zip(one.targets, scheme.targets[model * count :], strict=False)
    }

    def among(nodes: Sequence[Node], all_nodes: Sequence[Node]) -> list[int]:
        return [all_nodes.index(node) for node in substitute(nodes, own)]

    variables = among(one.moments.variables, moments.variables)
    terms = (
        Term(t.weight_power, tuple(sorted((variables[v], k) for v, k in t.powers)))
        for t in one.moments.slots
    )
    sums = [len(moments.slots) + at for at in among(one.addends, scheme.addends)]
    critical = len(moments.slots) + len(scheme.addends)
    values = range(critical + 1 + model * count, critical + 1 + (model + 1) * count)
    return [*(moments.slots[term] for term in terms), *sums, *values, critical]
