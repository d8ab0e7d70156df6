"""A state under names that say what each total is, and not where a scheme happens to keep it.

A quantity is what a metric takes from each row, such as its squared error. It is named by its
part in the metric: ``mean 1 of r2 for model 0``. Its values in a few made-up rows are stored too,
so a formula that has changed is noticed, however its graph is spelt.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from lossmith.engine.graph import Node, row_sum, walk
from lossmith.engine.program import Program
from lossmith.errors import InputError
from lossmith.formula.bound import BoundFormula
from lossmith.formula.definition import column_input
from lossmith.formula.readers import Shape
from lossmith.formula.statistics import STATISTICS
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import Seen
from lossmith.inputs.groups import WHOLE, Cells
from lossmith.inputs.keys import Keys, as_array
from lossmith.scoring.contrasts import columns_of
from lossmith.scoring.scheme import Request, Scheme, input_position, scheme_for
from lossmith.scoring.state import State
from lossmith.scoring.totals import Totals
from lossmith.summaries.moments import Term
from lossmith.summaries.rows import Sample

_PROBES = 12  # made-up rows


class _Names:
    """Metrics share quantities, so one may have several names. `aliases` gives the one in use."""

    def __init__(
        self, scheme: Scheme, metrics: Sequence[str], aliases: Mapping[str, str] | None = None
    ) -> None:
        self.scheme, self.aliases, self._is_new = scheme, dict(aliases or {}), aliases is None
        self.targets = [f"{m} for model {k}" for k in range(scheme.request.models) for m in metrics]
        self._of: dict[Any, str] = {}
        self.quantities: dict[str, tuple[Node, ...]] = {}
        for owner, target in zip(self.targets, scheme.targets, strict=True):
            counts: Counter[str] = Counter()
            for node in walk([target.graph]):
                if node.op in STATISTICS and node.args:
                    counts[node.op] += 1
                    name = f"{node.op} {counts[node.op]} of {owner}"
                    if node.op == "summary":
                        self._add(name, (node.value.kind, node.args), node.args)
                    else:  # a covariance has two
                        for x, prefix in zip(node.args, ("", "second in "), strict=False):
                            self._add(prefix + name, x, (x,))
                    for j, mean in enumerate(scheme.routs.get(node, ()), 1):
                        self._add(f"routs {j} in {name}", mean.args[0], mean.args)
            for j, mean in enumerate(scheme.amounts.get(target.amount, ()), 1):
                self._add(f"amount {j} of {owner}", mean.args[0], mean.args)

    def _add(self, name: str, key: Any, nodes: tuple[Node, ...]) -> None:
        if self._is_new:
            self.aliases[name] = self._of.get(key, name)
        self.quantities[self._of.setdefault(key, self.aliases.get(name, name))] = nodes

    def __call__(self, x: Any) -> str:
        """Of a summary, a quantity, or the difference of two models' quantities."""
        return self._of.get(x) or " less ".join(map(self, x.args))

    def _of_moment(self, term: Term) -> str:
        factors = (f"({self(self.scheme.moments.variables[v])})^{n}" for v, n in term.powers)
        return " ".join([f"weight^{term.weight_power}", *sorted(factors)])

    @property
    def totals(self) -> dict[str, list[str]]:
        scheme = self.scheme
        return {
            "moments": list(map(self._of_moment, scheme.moments.slots)),
            "sums": list(map(self, scheme.addends)),
            "maxima": list(map(self, scheme.maxima)),
            "centres": list(map(self, scheme.moments.variables)),
        }

    @property
    def contrasted(self) -> dict[str, slice]:
        """Each by the last model's quantity, with its place among the columns."""
        means = self.scheme.contrasted
        return dict(zip((self(x[-1].args[0]) for x in means), columns_of(means), strict=True))


def stored(state: State, metrics: Sequence[str]) -> dict[str, Any]:
    """`metrics` has a distinct name for each."""
    scheme, request, cells = state.scheme, state.scheme.request, state.cells
    names = _Names(scheme, metrics)
    readers = [request.readers.index(metric.reader) for metric in request.metrics]
    totals = {
        kind: dict(zip(each, map(np.asarray, getattr(state.totals, kind)), strict=True))
        for kind, each in names.totals.items()
    }
    return {
        "sample": {"units": request.units, "per": request.per, "paired": request.paired},
        "input": [scheme.shapes[r]._asdict() for r in readers],
        "labels seen": [state.seen[r]._asdict() for r in readers],
        "headers": state.headers,
        "rows": state.rows,
        "omitted": state.omitted,
        "infinite": {names.targets[t]: n for t, n in (state.infinite or {}).items()},
        "noted": [[model, text, n] for (model, text), n in state.noted.items()],
        "weight scale": state.scale,
        "segments": [x.tolist() if x.dtype == object else x for x in cells.keys.columns],
        "segment orders": list(state.orders),
        "cells": {"segment": cells.segment, "cluster": cells.cluster, "within": cells.within},
        "aliases": names.aliases,
        "probes": {name: list(map(_probed, args)) for name, args in names.quantities.items()},
        **totals,
        "contrasts": {x: np.asarray(state.contrasts)[:, at] for x, at in names.contrasted.items()},
        "summaries": {
            names(key): {"labels": rows.labels, **rows.compact._asdict()}
            for key, rows in zip(scheme.summaries, state.summaries, strict=False)
        },
    }


def restored(
    found: Mapping[str, Any], formulas: tuple[BoundFormula, ...], metrics: list[str], models: int
) -> State:
    request = Request(formulas, models, **found["sample"])
    firsts = [[x.reader for x in formulas].index(reader) for reader in request.readers]
    scheme = scheme_for(request, tuple(Shape(**found["input"][j]) for j in firsts))
    names = _Names(scheme, metrics, found["aliases"])

    def total(kind: str, name: str) -> Any:
        if name not in found[kind]:
            raise InputError(f"The stored state lacks {name}: it is of another formula.")
        return found[kind][name]

    for name, args in names.quantities.items():
        if not _agree(total("probes", name), list(map(_probed, args))):
            raise InputError(f"The stored state has {name} from another formula.")
    keys = Keys(tuple(as_array(x) if isinstance(x, list) else x for x in found["segments"]))
    cells = Cells(keys, **found["cells"])
    state = State(
        scheme,
        Totals(**{kind: [total(kind, x) for x in each] for kind, each in names.totals.items()}),
        found["rows"],
        found["omitted"],
        found["weight scale"],
        cells if keys.columns or cells.cluster is not None else WHOLE,
        infinite=Counter({names.targets.index(x): n for x, n in found["infinite"].items()}),
        seen=tuple(Seen(**found["labels seen"][j]) for j in firsts),
        headers=found["headers"],
        orders=tuple(found["segment orders"]),
        noted={(model, text): n for model, text, n in found["noted"]},
    )
    if scheme.contrasted:
        state.contrasts = np.hstack([total("contrasts", name) for name in names.contrasted])
    for key in scheme.summaries if found["summaries"] else ():
        rows = dict(total("summaries", names(key)))
        labels, size = rows.pop("labels"), len(cells.segment)
        summary = key[0].of(Sample(**rows), size, labels, kept=scheme.keeps_rows)
        state.summaries = [*state.summaries, summary]
    return state


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def _probed(x: Node) -> Array:
    values = {n.value: _probe(n) for n in walk([x]) if n.op == "input"}
    found = np.empty(_PROBES)
    Program(stores=[row_sum(x) if x.width else x], compiled=False)(values, _PROBES, [found])
    return found


def _probe(source: Node) -> Array:
    """A third each of fractions, of zeros and ones, and of larger numbers. They must not change."""
    name = source.value
    seed = sum(name.encode()) if name.startswith(column_input("")) else input_position(name)[1]
    rows, columns = np.ogrid[1 : _PROBES + 1, : source.width or 1]
    x = (rows * (seed + 2) ** 0.5 * np.e + columns * np.pi) % 1
    x = np.choose(rows % 3, [x, x.round(), 20 * x])
    return x if source.width else x[:, 0]


def _agree(then: Sequence[Array], now: Sequence[Array]) -> bool:
    """Outside a formula's domain, they need not."""
    return len(then) == len(now) and all(
        np.isclose(a, b, 1e-6, 1e-9)[np.isfinite(a) & np.isfinite(b)].all()
        for a, b in zip(then, now, strict=True)
    )
