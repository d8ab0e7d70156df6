"""The kinds of loss. Each says how its input is read, what it must be, and what formulas see."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

from lossmith.engine.graph import ONE, ZERO, Node, apply, row_sum, source, substitute, unroll
from lossmith.engine.tracing import Tracer
from lossmith.errors import InputError
from lossmith.formula import readers
from lossmith.formula.links import LOGIT, Link, OutputLinks, columns_in, logits_of
from lossmith.formula.readers import Form, Reader
from lossmith.inputs import rules
from lossmith.inputs.columns import Array
from lossmith.inputs.domains import REAL, UNIT, Domain
from lossmith.inputs.rules import Check

# Whether a formula takes a column for each class. One that always does gets a single prediction
# as the two columns (1 - p, p), or (0, score) for a margin.
ClassColumns = Literal["never", "always", "as given"]
Response = Literal["labels", "probabilities", "scores", "margins"]

IF_LOGITS = "If they are logits, say so with raw=True."


class Declared(NamedTuple):
    """What a task needs to know of a formula whose parameters are set."""

    name: str
    call: Callable[..., Node]  # of the truth and the predictions
    domain: Domain
    link: Link
    class_columns: ClassColumns
    raw: bool
    reader: Reader

    def natural(self, p: Node) -> Node:
        return self.link.trace_inverse(p) if self.raw else p


class Task:
    """Callers ask a task about its traits, and never which task it is."""

    name: ClassVar[str]
    reader: ClassVar[type[Reader]]
    # Options that say how the input is read. They bind as parameters do, but no formula sees them.
    options: ClassVar[Mapping[str, Any]] = {"ignore_index": None, "class_axis": None}
    arguments: ClassVar[tuple[str, str]] = "y_true", "y_pred"  # as messages call them
    needs: ClassVar[Response | None] = None  # from a classifier
    not_for_models: ClassVar[str] = ""  # why no estimator can be scored by it, if so

    # What the truth is
    has_truth: ClassVar[bool] = True
    has_classes: ClassVar[bool] = False
    has_outcomes: ClassVar[bool] = False  # a distribution, in the form of the prediction
    has_images: ClassVar[bool] = False  # each of which is one row

    # What a prediction is
    is_opaque: ClassVar[bool] = False  # only a function of the user's knows
    is_point: ClassVar[bool] = False  # an estimate on the truth's scale: a number or a probability
    is_margin: ClassVar[bool] = False
    is_decision: ClassVar[bool] = False
    is_interval: ClassVar[bool] = False

    @property
    def is_numeric(self) -> bool:
        """Whether it takes the truth as numbers, and a prediction for each."""
        return self.is_point and not self.has_classes

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def arity(self, positional: int, link: object) -> int:
        """How many of a formula's arguments are the truth and the prediction."""
        return 2

    def trace(self, formula: Declared, y: Node, p: Node) -> Node:
        return formula.call(y, formula.natural(p))

    def truth_rules(self, formula: Declared, y: Node, form: Form) -> list[Check]:
        return [rules.within(y, formula.domain.truth, formula.name)]

    def prediction_rules(self, formula: Declared, p: Node, form: Form) -> list[Check]:
        is_linked = formula.raw and formula.link != "identity"
        allowed = formula.link.raw_scores if is_linked else formula.domain.prediction
        return [rules.within(p, allowed, formula.name)]

    def notes(self, formula: Declared, p: Node) -> dict[str, Node]:
        """Masks of rows that can be scored but are suspect, by what to say of their count."""
        return {}

    def quantiles_in(
        self, p: Array, params: Mapping[str, Any], most: int
    ) -> tuple[Array, Array] | None:
        """The levels that predictions hold as they stand, and a column for each.

        Where there is a choice of levels, it takes `most`.
        """
        return None


class Opaque(Task):
    """A function of the user's own, which takes its input as it is."""

    name, reader, is_opaque = "any", readers.AsGiven, True


class Regression(Task):
    name, reader, needs, is_point = "regression", readers.Numbers, "probabilities", True
    options: ClassVar[Mapping[str, Any]] = {
        "raw": False,
        "multioutput": "uniform_average",
        "ignore_index": None,
    }

    def trace(self, formula: Declared, y: Node, p: Node) -> Node:
        return _by_cell(partial(super().trace, formula), y, p)


class ReadyMade(Task):
    """Each row comes with its score. The first model's stand in for the truth, unseen."""

    name, reader, has_truth = "ready-made", readers.ReadyScores, False
    options: ClassVar[Mapping[str, Any]] = {}
    arguments = "The scores", "The scores"

    def arity(self, positional: int, link: object) -> int:
        return positional

    def trace(self, formula: Declared, y: Node, p: Node) -> Node:
        return formula.call(p)


class Parametric(Task):
    """A prediction has several outputs, such as a mean and a spread, each with its own link."""

    name, reader = "parametric", readers.Outputs
    options: ClassVar[Mapping[str, Any]] = {"raw": False, "ignore_index": None}

    def arity(self, positional: int, link: object) -> int:
        return 1 + len(link.each) if isinstance(link, OutputLinks) else 2

    def trace(self, formula: Declared, y: Node, p: Node) -> Node:
        outputs = columns_in(p)
        return formula.call(
            y, *(_links(formula).trace_outputs(outputs) if formula.raw else outputs)
        )

    def prediction_rules(self, formula: Declared, p: Node, form: Form) -> list[Check]:
        found = []
        for (name, link), x in zip(_links(formula).each.items(), columns_in(p), strict=True):
            allowed = REAL if formula.raw else formula.domain.named.get(name, link.predictions)
            check = rules.within(x, allowed, formula.name)
            found.append(check._replace(subject=p, problem=f"whose {name} is {_said(check)}"))
        return found


def _links(formula: Declared) -> OutputLinks:
    assert isinstance(formula.link, OutputLinks)
    return formula.link


def _said(check: Check) -> str:
    return check.problem.replace("with an infinite value", "infinite")


class Distribution(Task):
    name, reader, arguments = "distribution", readers.Distributions, ("p", "q")
    has_outcomes, not_for_models = True, "compares distributions. For a classifier, use log_loss."
    options: ClassVar[Mapping[str, Any]] = {"raw": False, **Task.options}

    def arity(self, positional: int, link: object) -> int:
        return positional

    def trace(self, formula: Declared, y: Node, p: Node) -> Node:
        if not y.width:
            raise InputError(f"{formula.name} needs a column for each outcome.")
        return formula.call(*(_normalised(formula.natural(x)) for x in (y, p)))

    def truth_rules(self, formula: Declared, y: Node, form: Form) -> list[Check]:
        if formula.raw:
            return super().prediction_rules(formula, y, form)
        within = rules.within(y, UNIT, formula.name, IF_LOGITS)
        return [within, rules.sums_to_one(y, has_classes=False)]

    def prediction_rules(self, formula: Declared, p: Node, form: Form) -> list[Check]:
        return self.truth_rules(formula, p, form)


def tempered(distribution: Node, temperature: Node) -> Node:
    """The softmax of its logits, once they are divided by the temperature."""
    if temperature is ONE:
        return distribution
    logits = _logits_of(distribution) or apply("log", distribution)
    return LOGIT.trace_inverse(logits * (1 / temperature))


def _normalised(x: Node) -> Node:
    return x if _logits_of(x) else x * (1 / row_sum(x))


def _logits_of(x: Node) -> Node | None:
    """What it is the softmax of, if anything."""
    return logits_of(x.args[0]) if x.op == "exp" else None


class OfClasses(Task):
    """The truth is 0 or 1 for each class."""

    reader, has_classes = readers.ClassScores, True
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
            return _by_cell(partial(self.trace, formula), y, p)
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
    name, reader, needs, is_decision = "decision", readers.Decisions, "labels", True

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
        assert isinstance(reader, readers.Decisions)
        if reader.on_scale or reader.threshold not in UNIT:
            return [rules.within(p, REAL, formula.name)]  # it is on the scale of the scores
        if form.coding == "top" and not formula.raw:  # the highest wins, whatever its scale
            return [rules.within(p, REAL, formula.name), rules.not_multilabel(p)]
        return super().prediction_rules(formula, p, form)


def _by_cell(trace: Callable[[Node, Node], Node], y: Node, p: Node) -> Node:
    """The graph of one cell, for each of a row's cells. So the columns cannot mix."""
    cell = {source("y"): y, source("p"): p}
    return substitute([trace(*cell)], cell)[0]


ANY, REGRESSION, PARAMETRIC, DISTRIBUTION = Opaque(), Regression(), Parametric(), Distribution()
CLASSIFICATION, MARGIN, RANKING, DECISION = Classification(), Margin(), Ranking(), Decision()
SHORTLIST, READY_MADE = Shortlist(), ReadyMade()
