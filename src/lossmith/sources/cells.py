"""Cells of the formats that give each value its own type: workbooks and JSON Lines."""

from collections.abc import Sequence

import polars as pl

from lossmith.sources.chunk import Chunk
from lossmith.sources.kinds import Kinds
from lossmith.sources.numbers import NumberReader, refuse_cell


def parse_cells(
    columns: dict[str, pl.Series], unit: str, places: Sequence[int], source: str, kinds: Kinds
) -> Chunk:
    """Parse cells, in which each true number is written with a decimal point."""
    chunk = Chunk(columns, lambda row: f"{unit} {places[row]} of {source}")
    parsed = kinds.parse(chunk, NumberReader())
    for name in kinds.numeric:
        # The points of the true numbers beside it say nothing about what its comma means.
        commas = columns[name].str.contains(",", literal=True)
        refuse_cell(chunk, name, commas, "which is stored as text. Store it as a number.")
    return parsed
