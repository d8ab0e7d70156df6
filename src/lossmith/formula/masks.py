"""Images, each of which is one row. Its cells, on however many axes, are that row's columns."""

from collections.abc import Mapping
from typing import Any, ClassVar

from lossmith.engine.graph import Node, apply
from lossmith.errors import InputError
from lossmith.formula.readers import Distributions, Form
from lossmith.formula.tasks import IF_LOGITS, Declared, Task
from lossmith.inputs import rules
from lossmith.inputs.batch import check_paired
from lossmith.inputs.columns import Column
from lossmith.inputs.domains import UNIT
from lossmith.inputs.roles import Role, Roles


class Images(Distributions):
    """The first axis counts the images. A flat array is one image."""

    to_pool_cells = "Give one value for each image."
    in_a_table = "an image needs a column for each cell. With a cell in each row, use f1 and per=."
    has_fixed_width = False

    def shaped(self, given: Roles[Column]) -> Roles[Column]:
        truth = given.truth
        for other in given.predictions:
            if len({tuple(n for n in x.shape if n != 1) for x in (truth, other)}) > 1:
                raise InputError(
                    f"{truth.name} has shape {truth.shape} and {other.name} {other.shape}, but a "
                    "mask needs one prediction for each cell. For several classes, give each its "
                    "own mask of 0 and 1."
                )
        if all(len(x.shape) <= 2 for x in (truth, *given.predictions)):
            return super().shaped(given)
        check_paired([truth, *given.predictions])

        def as_rows(role: Role, column: Column) -> Column:
            if role not in ("truth", "prediction") or not len(column.values):
                return column
            return Column(column.name, column.values.reshape(len(column.values), -1), column.labels)

        return given.map(as_rows)


class Masks(Task):
    """Each cell is its own yes or no, so a raw score goes through the sigmoid."""

    name, reader, has_images = "masks", Images, True
    not_for_models = "compares whole images. For a classifier, use log_loss or f1."
    options: ClassVar[Mapping[str, Any]] = {"raw": False}

    def trace(self, formula: Declared, y: Node, p: Node) -> Node:
        if not y.width:
            raise InputError(f"{formula.name} needs a column for each cell of an image.")
        return formula.call(y, apply("expit", p) if formula.raw else p)

    def truth_rules(self, formula: Declared, y: Node, form: Form) -> list[rules.Check]:
        fix = "A mask holds 0 and 1: for one class of a map of labels, give labels == that class."
        return [rules.within(y, UNIT, formula.name, fix)]

    def prediction_rules(self, formula: Declared, p: Node, form: Form) -> list[rules.Check]:
        if formula.raw:
            return super().prediction_rules(formula, p, form)
        return [rules.within(p, UNIT, formula.name, IF_LOGITS)]


MASKS = Masks()
