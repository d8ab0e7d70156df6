"""Text that would quietly make the wrong classes or categories."""

import re
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow.compute as pc

from lossmith.errors import InputError
from lossmith.sources.cells import matches, refuse_cell
from lossmith.sources.chunk import Chunk, ReadAs
from lossmith.sources.names import quote

_DIGITS = r"\d(?:[\d.,'\pZ]*\d)?"
_MONEY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|CNY)"
_UNIT = "[kKm]g|g|[kcm]?m[²³23]?|lbs?|oz|m[lL]|ms|min|km/h|mph|kWh?|[KMG]B|ft|°[CF]?|[%‰]"
_AMOUNT = (
    rf"^[-+−(]?(?:{_MONEY}\pZ?-?{_DIGITS}[kKMB]?|{_DIGITS}\pZ?(?:{_MONEY}|{_UNIT})"
    r"|\d+[.,]\d+\pZ\pL+)\)?$"
)
_COUNTED = rf"^[-+−]?{_DIGITS}\pZ?\pL[^\d]{{0,11}}$"
_FEW_LEVELS = 5
_PLAIN = r"(?i)^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$"
_MOST_SPELLINGS = 1000


def refuse_amounts(chunk: Chunk, name: str) -> None:
    """Refuse a column in which most cells are numbers with a unit."""
    cells = chunk.columns[name]
    amounts = matches(cells, _AMOUNT)
    # "4G" and "5 stars" are labels. An unknown word is a unit if many numbers share it.
    levels = cells.dictionary.filter(pc.match_substring_regex(cells.dictionary, _COUNTED))
    units = Counter(re.sub(r"^[\W\d]+", "", level) for level in levels[:1000].to_pylist())
    for unit, count in units.most_common(1):
        if count > _FEW_LEVELS and unit != "th" and 2 * count > min(len(levels), 1000):
            amounts |= matches(cells, _COUNTED)
    if 2 * amounts.sum() >= len(cells) - cells.null_count:
        cause = "which is not a number. The column holds numbers with a unit: save them without it."
        refuse_cell(chunk, name, amounts, cause)


class Spellings:
    """Among labels, 1 and 1.0 could be one class or two. So could true and TRUE."""

    def __init__(self) -> None:
        self.first: dict[tuple[str, Decimal | str], tuple[str, str, ReadAs]] = {}
        self.versions: set[Decimal | str] = set()

    def check(self, chunk: Chunk, name: str, role: ReadAs) -> None:
        cells = chunk.columns[name]
        if len(cells.dictionary) > _MOST_SPELLINGS:
            return
        for at in np.flatnonzero(matches(cells.dictionary, _PLAIN)).tolist():
            text = cells.dictionary[at].as_py()
            meaning = text.lower() if text.isalpha() else Decimal(text)
            key = (name if role == "feature" else "", meaning)
            other, column, its_role = self.first.setdefault(key, (text, name, role))
            if other == text or role == its_role == "label" or meaning in self.versions:
                continue
            if column == name and isinstance(meaning, Decimal) and meaning != int(meaning):
                self.versions.add(meaning)  # 1.10 comes after 1.9
            elif (found := matches(cells, f"^{re.escape(text)}$")).any():
                raise InputError(
                    f"Column {name!r} has {quote(text)} on {chunk.locate(int(found.argmax()))}, "
                    f"and column {column!r} has {quote(other)}. Among labels these could be one "
                    "class or two. Spell them alike, or rename one if they differ."
                )
