"""The kinds of loss whose truth is a class, or several tags."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from lossmith.engine.graph import ZERO, Node, source, unroll
from lossmith.engine.tracing import Tracer
from lossmith.errors import InputError
from lossmith.formula.class_readers import ClassScores, Decisions
from lossmith.formula.readers import Form
from lossmith.formula.tasks import IF_LOGITS, Declared, Task, by_cell
from lossmith.inputs import rules
from lossmith.inputs.domains import REAL, UNIT, Domain
from lossmith.inputs.rules import Check


class OfClasses(Task):
    """The truth is 0 or 1 for each class."""

    reader, has_classes = ClassScores, True
    options: ClassVar[Mapping[str, Any]] = {
        "raw": False,
        "pos_label": None,
        "labels": None,
        "multilabel": False,
        **Task.options,
    }
    takes_soft_labels: ClassVar[bool] = False

    def trace(self, formula: Declared, y: Node, p: Node) -> Node:
        if formula.reader.multilabel and y.width:
            return by_cell(partial(self.trace, formula), y, p)
        p = formula.natural(p)
        if formula.class_columns == "never":
            if y.width:
                raise InputError(
                    f"{formula.name} is for two classes. Give the positive one's column."
                )
            return formula.call(self.binary_truth(y), p)
        if y.width or formula.class_columns == "as given":
            return formula.call(y, p)
        pairs = {source("y", 2): (1 - y, y), source("p", 2): (self.negative_score(p), p)}
        return unroll(formula.call(*pairs), pairs)

    def binary_truth(self, y: Node) -> Node:
        return y

    def negative_score(self, p: Node) -> Node:
        return 1 - p

    def truth_rules(self, formula: Declared, y: Node, form: Form) -> list[Check]:
        if form.coding == "index":
            return [rules.class_index(y, form.classes)]
        if form.coding in ("plain", "top"):
            found = [*super().truth_rules(formula, y, form), rules.sums_to_one(y)]
        else:
            found = [rules.binary_label(y, form.coding)]
        if not (self.takes_soft_labels or form.coding in ("zero_one", "signed")):
            found.append(rules.hard_label(y, formula.name))
        return found

    def prediction_rules(self, formula: Declared, p: Node, form: Form) -> list[Check]:
        if formula.raw or formula.link != "logit" or formula.domain.prediction != UNIT:
            return super().prediction_rules(formula, p, form)
        within = rules.within(p, UNIT, formula.name, IF_LOGITS)
        return (
            [within, rules.sums_to_one(p, IF_LOGITS)]
            if p.width and not formula.reader.multilabel
            else [within]
        )


class Classification(OfClasses):
    """The truth may also be a soft label, between 0 and 1."""

    name, needs, is_point, takes_soft_labels = "classification", "probabilities", True, True


class Margin(OfClasses):
    name, needs, is_margin = "margin", "margins", True

    def binary_truth(self, y: Node) -> Node:
        return 2 * y - 1

    def negative_score(self, p: Node) -> Node:
        return ZERO


class Ranking(OfClasses):
    name, needs = "ranking", "scores"

    def truth_rules(self, formula: Declared, y: Node, form: Form) -> list[Check]:
        """Each column is ranked alone, so classes and tags differ only in what raw scores mean."""
        if form.coding == "plain" and not formula.raw:
            return [rules.hard_label(y, formula.name)]
        return super().truth_rules(formula, y, form)


class Shortlist(OfClasses):
    """The classes are ranked within each row, so their columns may be on any scale."""

    name = "ranking"
    options: ClassVar[Mapping[str, Any]] = {
        name: x for name, x in OfClasses.options.items() if name != "multilabel"
    }

    def prediction_rules(self, formula: Declared, p: Node, form: Form) -> list[Check]:
        own = formula._replace(domain=Domain(UNIT, REAL)) if p.width else formula
        return super().prediction_rules(own, p, form)


def unsquashed(score: Tracer) -> Tracer:
    """Rank by the logit or log probability where that is known: probabilities round to 0 and 1."""
    return Tracer(score.node.args[0]) if score.node.op in ("expit", "exp") else score


class Decision(OfClasses):
    name, reader, needs, is_decision = "decision", Decisions, "labels", True

    def trace(self, formula: Declared, y: Node, p: Node) -> Node:
        return formula.call(y, p)  # its reader has seen to raw scores

    def truth_rules(self, formula: Declared, y: Node, form: Form) -> list[Check]:
        if form.coding == "code":
            return [rules.within(y, REAL, formula.name)]
        return super().truth_rules(formula, y, form)

    def prediction_rules(self, formula: Declared, p: Node, form: Form) -> list[Check]:
        if form.coding == "code":
            return [rules.within(p, REAL, formula.name)]
        reader = formula.reader
        assert isinstance(reader, Decisions)
        if reader.on_scale or reader.threshold not in UNIT:
            return [rules.within(p, REAL, formula.name)]  # it is on the scale of the scores
        if form.coding == "top" and not formula.raw:  # the highest wins, whatever its scale
            return [rules.within(p, REAL, formula.name), rules.not_multilabel(p)]
        return super().prediction_rules(formula, p, form)


CLASSIFICATION, MARGIN, RANKING = Classification(), Margin(), Ranking()
SHORTLIST, DECISION = Shortlist(), Decision()
