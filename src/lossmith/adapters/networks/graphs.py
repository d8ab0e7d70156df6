"""One row of a network's loss as graphs: its value, its share of a mean, and its rules."""

from collections.abc import Callable, Collection
from dataclasses import replace

from lossmith.adapters.networks.arrangement import CLASS_WEIGHT, POS_WEIGHT, SCORES, TRUTH, WEIGHT
from lossmith.engine.algebra import simplify
from lossmith.engine.derivatives import slope
from lossmith.engine.graph import (
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    apply,
    equal,
    parameter,
    row_sum,
    source,
    substitute,
    times,
    transform,
    walk,
    where,
)
from lossmith.engine.operations.elementary import floored
from lossmith.errors import FormulaError
from lossmith.formula.bound import BoundFormula
from lossmith.formula.definition import column_input
from lossmith.formula.links import logits_of
from lossmith.formula.readers import Form, Shape
from lossmith.inputs import rules
from lossmith.inputs.domains import EXTENDED_REAL, REAL, Interval
from lossmith.inputs.labels import Coding


class RowGraphs:
    """Over a leaf for each of the `names`, and one for each log-softmax in the formula.

    A framework has its own log-softmax, and kernels get it from `spelling`.
    """

    def __init__(
        self, objective: BoundFormula, width: int, is_truth_wide: bool, names: Collection[str]
    ) -> None:
        self.objective = objective = _with_columns(objective, names)
        widths = {TRUTH: width * is_truth_wide, SCORES: width}
        self.leaves = {
            name: parameter(name, width)
            if name == CLASS_WEIGHT
            else source(name, widths.get(name, 0))
            for name in names
        }
        self.softmaxes: dict[Node, Node] = {}  # the logits of each
        y, self.z = self.leaves[TRUTH], self.leaves[SCORES]
        coding: Coding = "plain"
        if objective.task.has_classes and not is_truth_wide:
            coding = "index" if width else "soft"
        form = Form(coding, y.width, width)
        seen = objective.reader.decode(floored(y) if coding == "soft" else y, form, Shape(width))

        ignored, w = objective.reader.ignore_index, self.leaves.get(WEIGHT)
        is_kept = TRUE if ignored is None or y.width else apply("ne", y, ignored)  # type: ignore[arg-type]
        (self.counts,) = simplify([is_kept & (apply("ne", w, 0) if w else TRUE)])
        self.weight = w or ONE
        self.unweighted, share = self._traced(seen, is_index=coding == "index")
        self.checks = self._rules(form)
        # -1 is the negative class only if no row has another label below 1.
        signs = [equal(y, -1), (y >= 0) & (y < 1)] if coding == "soft" else [FALSE, FALSE]
        if w or (is_kept is not TRUE and -1 <= ignored < 1):  # type: ignore[operator]
            signs = [self.counts & sign for sign in signs]
        # The share holds only in a row that counts.
        self.loss, self.share, *self.signs = simplify(
            [
                where(self.counts, self.weight * self.unweighted, 0),
                self.weight * share,
                *signs,
            ]
        )

    def _traced(self, seen: Node, is_index: bool) -> tuple[Node, Node]:
        """The loss, and what a row adds to the divisor of a mean. Both are as torch has them."""
        y, share = source("what the formula sees", seen.width), ONE
        traced = self.objective.trace_formula(y, self.z)
        (loss,) = simplify(transform([traced], self._set_aside))
        if self.softmaxes:  # logarithms are at hand, and a careful form would double the work
            (loss,) = transform([loss], lambda x: x.args[0] if x.op == "refined" else None)
        if w := self.leaves.get(CLASS_WEIGHT):
            loss = _by_class(loss, y, w) or row_sum(y * w) * loss
            share = row_sum(y * w) if is_index else ONE
        if w := self.leaves.get(POS_WEIGHT):
            positive, negative = (substitute([loss], {y: label})[0] for label in (ONE, ZERO))
            loss = times(w * y, positive) + times(1 - y, negative)
        self.softmaxes = {k: substitute([x], {y: seen})[0] for k, x in self.softmaxes.items()}
        loss, share = simplify(substitute([loss, share], {y: seen}))
        return loss, share

    def _set_aside(self, node: Node) -> Node | None:
        logits = logits_of(node)
        if not logits or any(x.op in ROW_REDUCTIONS or x in self.softmaxes for x in walk([logits])):
            return None
        known = {x: leaf for leaf, x in self.softmaxes.items()}
        leaf = known.get(logits) or source(f"log-softmax {len(known)}", node.width)
        self.softmaxes[leaf] = logits
        return leaf

    def _rules(self, form: Form) -> list[rules.Check]:
        objective, y = self.objective, self.leaves[TRUTH]
        task, declared, named = objective.task, objective.declared(), objective.domain.named
        checks = task.truth_rules(declared, y, form)
        if form.coding == "soft":
            checks = [check._replace(holds=equal(y, -1) | check.holds) for check in checks]
        if form.coding != "plain":  # tensors take neither pos_label= nor labels=
            checks[0] = checks[0]._replace(fix="Give the label of padding as ignore_index=.")
        elif task.has_classes:
            fix = " If the classes are on another axis, give class_axis=."
            checks = [check._replace(fix=check.fix + fix * bool(check.fix)) for check in checks]
        checks += task.prediction_rules(declared, self.z, Form("plain", self.z.width))
        for name in objective.definition.columns:
            x = self.leaves[column_input(name)]
            checks.append(rules.within(x, named.get(name, REAL), objective.name))
        return checks + [rules.weights(source(k)) for k in (WEIGHT, POS_WEIGHT) if k in self.leaves]

    def masks(self, has_no_nan: Callable[[Node], Node]) -> list[Node]:
        """A softmax finds a NaN among its logits anyway. `has_no_nan` makes a mask of that."""
        quicker = {
            EXTENDED_REAL.holds(x): has_no_nan(logits)
            for logits in self.softmaxes.values()
            for x in walk([logits])
            if x.op == "input" and x.width
        }
        return simplify(quicker.get(check.holds, check.holds) for check in self.checks)

    def is_valid(self, has_no_nan: Callable[[Node], Node]) -> Node:
        return simplify([rules.all_hold(self.masks(has_no_nan))])[0]


def _by_class(loss: Node, y: Node, w: Node) -> Node | None:
    """If the loss adds up a term for each class, linear in its target, each gets its weight.

    So a target that the formula smooths has the weights of all the classes that it is spread over.
    """
    if loss.op == "row_sum":
        (term,) = loss.args
        if y not in walk([term]) or y in walk([slope(term, y)]):
            return None
        target, rest = term.args if term.op == "times" else (ONE, term)
        return row_sum(times(target, times(w, rest)))
    match loss:
        case Node("mul", (Node("const") as k, x)) | Node("mul" | "div", (x, Node("const") as k)):
            part = _by_class(x, y, w)
            return part and apply(loss.op, part, k)
        case Node("neg" | "add" | "sub"):
            parts = [_by_class(x, y, w) for x in loss.args]
            return loss.with_args(filter(None, parts)) if all(parts) else None
    return None


def _with_columns(objective: BoundFormula, names: Collection[str]) -> BoundFormula:
    """Parameters that come as tensors become columns, which graphs read when they run."""
    moved = [name for name in objective.params if column_input(name) in names]
    if not moved:
        return objective
    definition, domain = objective.definition, objective.domain
    limits = {k: v for k, v in definition.allowed.items() if k in moved and isinstance(v, Interval)}
    formula = definition.formula

    def traced(*arrays: object, **params: object) -> object:
        try:
            return formula(*arrays, **params)
        except TypeError as error:
            raise FormulaError(
                f"The formula of {objective.name} needs a plain number for {' or '.join(moved)}, "
                "so it can give no gradient there. Pass float(...) to the adapter."
            ) from error

    traced.__wrapped__ = formula  # type: ignore[attr-defined]
    definition = replace(
        definition,
        formula=traced,
        token=f"{definition.token} with the columns {moved}",
        columns=[*definition.columns, *moved],
        domain=replace(domain, named={**domain.named, **limits}),
        link=objective.link,
    )
    kept = {name: x for name, x in objective.params.items() if name not in moved}
    return type(objective)(definition, kept | objective.reading_options)
