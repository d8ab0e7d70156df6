"""Cells of the formats that give each value its own type: workbooks and JSON Lines."""

from lossmith.sources.chunk import Chunk
from lossmith.sources.kinds import Kinds
from lossmith.sources.numbers import NumberReader, refuse_cell


def parse_cells(chunk: Chunk, kinds: Kinds) -> Chunk:
    """Parse cells, in which each true number is written with a decimal point."""
    numbers = NumberReader()
    parsed = kinds.parse(chunk, numbers)
    for name in kinds.numeric:
        # True numbers and text follow different rules, so neither shows the other's decimal mark.
        marks = "[.,]" if numbers.marks.get(name) == "," else ","
        unsure = chunk.columns[name].str.contains(rf"^\D*[1-9]\d{{0,2}}{marks}\d{{3}}(\s*$|[eE])")
        cause = "which has two readings where numbers are stored as text. Store them as numbers."
        refuse_cell(chunk, name, unsure, cause)
    return parsed
