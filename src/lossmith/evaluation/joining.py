"""Results for the same models and segments, but of different metrics, as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.report import Comparison, Report
from lossmith.report.records import R, Records
from lossmith.uncertainty.families import holm


def joined_reports(parts: Sequence[Report], metrics: Sequence[str]) -> Report:
    return replace(
        parts[0],
        records=_beside([part.records for part in parts], metrics)[0],
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        directions={name: x for part in parts for name, x in part.directions.items()},
        bounds={name: x for part in parts for name, x in part.bounds.items()},
    )


def joined_comparisons(parts: Sequence[Comparison], metrics: Sequence[str]) -> Comparison:
    """The parts' tests share the level equally."""
    records, order = _beside([part.records for part in parts], metrics)
    if len(parts) > 1:
        p_holm, within = by_family(records.numbers["p_value"]), records.numbers["p_adjusted"]
        adjusted = {"p_holm": p_holm, "p_adjusted": np.minimum(p_holm, within * len(parts))}
        records = replace(records, numbers={**records.numbers, **adjusted})
    chances = np.hstack([np.reshape(part.chances, part.records.shape) for part in parts])
    scores = joined_reports([part.scores for part in parts], metrics)
    return replace(
        parts[0],
        records=records,
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        scores=scores,
        directions=scores.directions,
        evidence={name: x for part in parts for name, x in part.evidence.items()},
        chances=chances[:, order].ravel().tolist(),
    )


def by_family(p_values: Array) -> Array:
    """Holm's adjustment of the overall line, and of all the segments' lines together."""
    adjusted = [holm(x.ravel()) for x in (p_values[:1], p_values[1:])]
    return np.concatenate(adjusted).reshape(p_values.shape)


def _beside(parts: Sequence[Records[R]], metrics: Sequence[str]) -> tuple[Records[R], Array]:
    """With the targets by model and then by metric, and the positions that put them so."""
    models = list(dict.fromkeys(parts[0].names["model"]))
    places = [
        [known.index(name) for part in parts for name in part.names[field]]
        for field, known in (("metric", metrics), ("model", models))
    ]
    order = np.lexsort(places)
    return Records.beside(parts, order), order
