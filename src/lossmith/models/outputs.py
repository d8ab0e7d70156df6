"""One output of an objective as an objective of its own, for code that trains one raw score."""

from dataclasses import dataclass
from functools import lru_cache

from lossmith.engine.graph import source, substitute, unroll, walk
from lossmith.engine.tracing import Tracer
from lossmith.formula.definition import Definition, column_input
from lossmith.formula.links import Link, OutputLinks, columns_in
from lossmith.inputs.columns import Array
from lossmith.inputs.domains import REAL, Domain
from lossmith.measures.objective import Objective


@lru_cache(maxsize=128)
def each_output(objective: Objective) -> list[Objective]:
    """Each takes the raw scores of the others as columns, which `score_columns` names."""
    own, domain, parts = objective.definition, objective.domain, []
    for at, (name, link) in enumerate(_links(objective).items()):
        others = [_column(j) for j in range(objective.width) if j != at]
        definition = Definition(
            str(objective),
            _Along(objective, at),
            token=f"{own.token} {objective} {name}",
            range=REAL,
            link=link,
            domain=Domain(domain.truth, domain.named.get(name, link.predictions), domain.named),
            columns=(*own.columns, *others),
        )
        parts.append(Objective(definition))
    return parts


def plain(objective: Objective) -> Objective:
    """An objective of just one output trains as any other does."""
    return each_output(objective)[0] if len(objective.outputs) == 1 else objective


def score_columns(scores: Array) -> dict[str, Array]:
    return {column_input(_column(j)): z for j, z in enumerate(scores.T)}


def is_score_column(name: str) -> bool:
    return name.startswith(column_input(_column("")))


@dataclass(frozen=True)
class _Along:
    objective: Objective
    at: int

    def __call__(self, y: Tracer, p: Tracer, **columns: Tracer) -> Tracer:
        outputs = [
            p.node if j == self.at else link.trace_inverse(columns[_column(j)].node)
            for j, link in enumerate(_links(self.objective).values())
        ]
        row = source("outputs", self.objective.width)
        apart = dict(zip(columns_in(row), outputs, strict=True))
        (graph,) = substitute([self.objective.trace_formula(y.node, row)], apart)
        return Tracer(unroll(graph, {row: outputs}) if row in walk([graph]) else graph)


def _links(objective: Objective) -> dict[str, Link]:
    assert isinstance(objective.link, OutputLinks)
    return dict(objective.link.each)


def _column(output: int | str) -> str:
    return f"raw score {output}"
