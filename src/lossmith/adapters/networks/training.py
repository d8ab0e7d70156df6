"""An objective with its options, and all that has been built from it for the tensors it met."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from lossmith.adapters.networks.arrangement import (
    CLASS_WEIGHT,
    POS_WEIGHT,
    SCORES,
    TRUTH,
    Arrangement,
    arrange,
)
from lossmith.adapters.networks.fused import Kernels
from lossmith.adapters.networks.graphs import RowGraphs
from lossmith.adapters.networks.lowered import Framework, Lowered
from lossmith.catalog import get_objective
from lossmith.engine.program import to_host
from lossmith.errors import InputError, did_you_mean
from lossmith.formula.definition import REQUIRED, column_input
from lossmith.inputs import rules
from lossmith.inputs.axes import Sizes, position_in
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column, is_number
from lossmith.inputs.labels import check_negatives
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective

_PADDING = -100
_OPTIONS = {"raw", "ignore_index", "class_axis", "multilabel"}


def prepared(
    objective: str | Metric, reduction: str, params: Mapping[str, Any], is_live: Callable[..., bool]
) -> tuple[Training, dict[str, Any]]:
    """Also gives the arrays that go with every call, such as parameters that need a gradient."""
    found = get_objective(objective)
    options = {**found.learnt, **params}
    weights = [name for name in (CLASS_WEIGHT, POS_WEIGHT) if name not in found.params]
    held = {name: x for name in weights if (x := options.pop(name, None)) is not None}
    if held and not found.task.has_classes:
        raise InputError(f"{min(held)} is for classes, which {found.name} does not have.")
    for name, x in held.items():
        numbers = np.ones(1) if is_live(x) else np.array(x.tolist() if hasattr(x, "tolist") else x)
        if numbers.dtype.kind not in "fiu" or not np.all((numbers >= 0) & (numbers < np.inf)):
            raise InputError(f"{name} must be finite numbers of 0 or more, not {x!r}.")
    for name in [name for name, x in options.items() if name in found.params and is_live(x)]:
        held[column_input(name)] = options.pop(name)

    if found.task.has_classes and found.option("ignore_index") is None:
        options.setdefault("ignore_index", _PADDING)
    if not options.setdefault("raw", True):
        raise InputError("A network's loss takes raw scores, so leave out raw=.")
    found = found.with_params(**options)
    if others := found.reading_options.keys() - _OPTIONS:
        raise InputError(
            f"Tensors hold numbered classes and plain outputs, so leave out {min(others)}=."
        )
    if not (found.reader.ignore_index is None or is_number(found.reader.ignore_index)):
        raise InputError(f"ignore_index must be a number, not {found.reader.ignore_index!r}.")
    return training_for(found, reduction), held


class Training:
    def __init__(self, objective: Objective, reduction: str) -> None:
        self.objective, self.reduction = objective, reduction
        definition, self.name = objective.definition, objective.name
        self.defaults = {name: definition.column_default(name) for name in definition.columns}
        self._keywords = [*definition.columns, *objective.params]
        recent = lru_cache(maxsize=64)
        self._graphs = recent(partial(RowGraphs, objective))
        self._remembered = recent(self._arranged)
        self._kernels, self._lowered = recent(Kernels), recent(Lowered)

    def __reduce__(self) -> tuple[Any, ...]:
        return training_for, (self.objective, self.reduction)

    def columns(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A call's further keywords, and the defaults of the columns that it leaves out."""
        name = self.name
        for key in given:
            if key not in self._keywords:
                hint = did_you_mean(key, self._keywords)
                hint = " Weights are the third argument." if key.endswith("weight") else hint
                raise InputError(f"{name} takes no column or parameter {key!r}.{hint}")
        found = {**self.defaults, **given}
        for key, x in found.items():
            if x is REQUIRED:
                raise InputError(
                    f"{name} needs the column {key!r}: a value for each row, as {key}=."
                )
        return {column_input(key): x for key, x in found.items()}

    def arranged(self, shapes: Mapping[str, Sizes]) -> tuple[Arrangement, RowGraphs]:
        are_known = all(type(size) is int for shape in shapes.values() for size in shape)
        return (self._remembered if are_known else self._arranged)(*shapes.items())

    def _arranged(self, *pairs: tuple[str, Sizes]) -> tuple[Arrangement, RowGraphs]:
        shapes = dict(pairs)
        found = arrange(self.objective, shapes)
        return found, self._graphs(found.width, found.is_truth_wide, tuple(shapes))

    def kernels(self, graphs: RowGraphs, precision: Literal["float64", "float32"]) -> Kernels:
        return self._kernels(graphs, self.reduction, precision)

    def lowered(self, framework: Framework, arrays: Mapping[str, Any]) -> Any:
        arrangement, graphs = self.arranged({name: tuple(x.shape) for name, x in arrays.items()})
        lowered = self._lowered(graphs, self.reduction, framework, arrangement.across or -1)
        return lowered(arrangement, arrays)

    @np.errstate(all="ignore")
    def explain(self, arrays: Mapping[str, Array], names: Mapping[str, str]) -> None:
        """Raise the error for the first rule that the rows break. It calls arrays by `names`."""
        arrangement, graphs = self.arranged({name: x.shape for name, x in arrays.items()})
        columns = {
            name: Column(
                names.get(name, name.removeprefix(column_input(""))),
                arrangement.flat(name, arrangement.standing(np, name, to_host(x))),
            )
            for name, x in arrays.items()
            if name != CLASS_WEIGHT
        }
        batch = Batch(columns[TRUTH], [columns[SCORES]], locate=position_in(arrangement.rows))
        present = [rules.present(graphs.leaves[name])._replace(fix="") for name in columns]
        rules.raise_first_failure([*present, *graphs.checks], ~graphs.counts, batch, columns)
        values = {name: column.values for name, column in columns.items()}
        signs = [rules.rows_where(sign, values, len(batch)) for sign in graphs.signs]
        labels = {values[TRUTH][rows][0].item() for rows in signs if rows.any()}
        check_negatives(labels, None, columns[TRUTH].name)


@lru_cache(maxsize=256)
def training_for(objective: Objective, reduction: str) -> Training:
    if reduction not in (("mean",) if objective.definition.of_mean else ("mean", "sum", "none")):
        raise InputError(f"{objective} has no reduction {reduction!r}.")
    return Training(objective, reduction)
