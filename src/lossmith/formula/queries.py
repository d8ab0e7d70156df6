"""The task of ranking items for a query: each item has a relevance and a score."""

from collections.abc import Mapping
from typing import Any, ClassVar

from lossmith.formula.readers import Numbers
from lossmith.formula.tasks import Task
from lossmith.inputs.axes import Axes
from lossmith.inputs.columns import Column


class QueryItems(Numbers):
    """A flat array has a row for each item. Otherwise, a query's items lie along the last axis."""

    to_pool_cells = (
        "Give one value for each query, or a row for each item and the queries as per=. For ndcg "
        "and its relatives, padding may also have the relevance 0 and the score -inf."
    )

    def axes(self, truth: Column, prediction: Column) -> Axes:
        return Axes(truth.shape) if len(truth.shape) == 1 else Axes.along(truth, None)


class Retrieval(Task):
    name, reader, needs = "retrieval", QueryItems, "scores"
    options: ClassVar[Mapping[str, Any]] = {"ignore_index": None}
    has_label_columns = True


RETRIEVAL = Retrieval()
