"""The kinds of loss. Each says how its input is read, what it must be, and what formulas see."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

from lossmith.engine.graph import ONE, Node, apply, row_sum, source, substitute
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
    has_label_columns: ClassVar[bool] = False  # its formulas' columns hold labels, not numbers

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

    def quantiles_in(self, p: Array, link: Link, most: int) -> tuple[Array, Array] | None:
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
        return by_cell(partial(super().trace, formula), y, p)


class ReadyMade(Task):
    """Each row comes with its score. The first model's stand in for the truth, unseen."""

    name, reader, has_truth = "ready-made", readers.ReadyScores, False
    options: ClassVar[Mapping[str, Any]] = {}
    arguments = "The score", "The score"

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


def by_cell(trace: Callable[[Node, Node], Node], y: Node, p: Node) -> Node:
    """The graph of one cell, for each of a row's cells. So the columns cannot mix."""
    cell = {source("y"): y, source("p"): p}
    return substitute([trace(*cell)], cell)[0]


ANY, REGRESSION, PARAMETRIC, DISTRIBUTION = Opaque(), Regression(), Parametric(), Distribution()
READY_MADE = ReadyMade()
