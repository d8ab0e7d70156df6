"""What each column holds, decided once for all the batches of all the files."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lossmith.errors import InputError, count_of
from lossmith.inputs.arrow import as_numpy, is_list
from lossmith.inputs.labels import as_seen
from lossmith.sources.cells import holds_text, matches, refuse_cell, relabelled, without
from lossmith.sources.chunk import Chunk, ReadAs
from lossmith.sources.labels import Spellings, refuse_amounts
from lossmith.sources.names import UNREADABLE
from lossmith.sources.numbers import NumberReader, are_numbers, plain_numbers, present

Kind = Literal["numbers", "booleans", "text"]

_TYPES = {"numbers": pa.float64(), "booleans": pa.bool_(), "text": pa.string()}
_BOOLEAN = "(?i)^(true|false)$"
# Digits that a number would not keep: zeros in front, or more than a float holds.
_CODE = r"^[\s\pZ]*(0[0-9]+|[0-9]{16,})[\s\pZ]*$"
# Fixed-width exports pad with NUL.
_PADDING = "\0" + "".join(filter(str.isspace, map(chr, range(0x3001))))


class Kinds:
    """The kind of each column. The first batch with a value in the column decides it."""

    def __init__(self, roles: Mapping[str, ReadAs]) -> None:
        self.roles = roles
        self.known: dict[str, Kind] = {
            name: "numbers" for name, role in roles.items() if role == "number"
        }
        self.unchecked = {name for name, role in roles.items() if role not in ("label", "class")}
        self.spellings = Spellings()
        self.widths: dict[str, int] = {}

    @property
    def settled(self) -> bool:
        """Whether every column has shown its kind."""
        return len(self.known) == len(self.roles)

    @property
    def numeric(self) -> list[str]:
        """The columns known to hold numbers."""
        return [name for name in self.roles if self.known.get(name) == "numbers"]

    def parse(self, chunk: Chunk, numbers: NumberReader) -> Chunk:
        """Give each text column of a CSV batch its kind."""
        parsed = {}
        for name, cells in chunk.columns.items():
            role = self.roles[name]
            if role != "label" and name not in self.known and (kind := _kind_of_text(cells, role)):
                self.known[name] = kind
            kind = "text" if role == "label" else self.known.get(name)
            if kind == "booleans":
                parsed[name] = _booleans(chunk, name)
            elif kind != "numbers":
                parsed[name] = _labels(chunk, name)
        numeric = [name for name in self.numeric if name in chunk.columns]
        return numbers.convert(Chunk(chunk.columns | parsed, chunk.locate), numeric)

    def parse_typed(self, chunk: Chunk) -> Chunk:
        """The same for a workbook or JSON Lines, where a true number has a decimal point."""
        numbers = NumberReader()
        parsed = self.parse(chunk, numbers)
        for name in filter(chunk.columns.__contains__, self.numeric):
            # True numbers and text follow different rules, so neither shows the other's mark.
            marks = "[.,]" if numbers.marks.get(name) == "," else ","
            unsure = matches(chunk.columns[name], rf"^\D*[1-9]\d{{0,2}}{marks}\d{{3}}(\s*$|[eE])")
            cause = (
                "which has two readings where numbers are stored as text. Store them as numbers."
            )
            refuse_cell(chunk, name, unsure, cause)
        return parsed

    def learn(self, chunk: Chunk, *, from_text: bool) -> None:
        """Take the kinds of a batch's columns from their types."""
        for name, values in chunk.columns.items():
            # In text, "NA" alone does not say whether labels or numbers will follow.
            undecided = from_text and self.roles[name] != "label" and holds_text(values)
            if not undecided and values.null_count < len(values):
                self.known.setdefault(name, _kind_of_type(values))

    def conform(self, chunk: Chunk) -> Chunk:
        """The batch with the same kinds as all the others, or an error if its file disagrees."""
        columns = dict(chunk.columns)
        for name, kind in self.known.items():
            values = columns[name]
            held = _kind_of_type(values)
            if held != kind and (self.roles[name], held) != ("number", "booleans"):
                filled = as_numpy((present(values) if held == "text" else values).is_valid())
                if filled.any():
                    raise InputError(
                        f"The files disagree: column {name!r} holds {held} on "
                        f"{chunk.locate(int(filled.argmax()))}, but {kind} before that."
                    )
                columns[name] = pa.nulls(len(values), _TYPES[kind])
            if kind == "text":
                columns[name] = relabelled(columns[name], _as_seen)
        chunk = Chunk(columns, chunk.locate)
        self._check(chunk)
        return chunk

    def _check(self, chunk: Chunk) -> None:
        texts = [name for name in self.roles if self.known.get(name) == "text"]
        are_scored = any(self.roles[name] != "label" for name in texts)
        for name, values in chunk.columns.items():
            if values.null_count == len(values):
                continue
            if name in texts and name in self.unchecked:
                self.unchecked.remove(name)
                refuse_amounts(chunk, name)
            if name in texts and are_scored:
                self.spellings.check(chunk, name, self.roles[name])
            widths = as_numpy(pc.list_value_length(values), -1) if is_list(values) else np.ones(1)
            first = self.widths.setdefault(name, int(widths[np.argmax(widths >= 0)]))
            if (odd := (widths != first) & (widths >= 0)).any():
                row = int(odd.argmax())
                raise InputError(
                    f"Column {name!r} has {count_of(int(widths[row]), 'value')} on "
                    f"{chunk.locate(row)}, but {first} in each row before that."
                )


def _kind_of_type(values: pa.Array) -> Kind:
    return "text" if holds_text(values) else "booleans" if values.type == pa.bool_() else "numbers"


def _kind_of_text(cells: pa.Array, role: ReadAs) -> Kind | None:
    if role in ("class", "any") and matches(cells, _CODE).any():
        return "text"
    if (numbers := plain_numbers(cells)) is not None and not np.isnan(as_numpy(numbers)).all():
        return "numbers"
    if not len(cells := present(cells).drop_null()):
        return None
    # Half is enough: a stray word must be reported, not turn each number into a class.
    if 2 * are_numbers(cells).sum() >= len(cells):
        return "numbers"
    return "booleans" if matches(cells, _BOOLEAN).all() else "text"


def _booleans(chunk: Chunk, name: str) -> pa.Array:
    words = present(chunk.columns[name])
    others = as_numpy(without(words, _BOOLEAN).is_valid())
    refuse_cell(chunk, name, others, "which is neither true nor false.")
    return words.cast(pa.bool_())


def _labels(chunk: Chunk, name: str) -> pa.Array:
    cells = relabelled(chunk.columns[name], lambda raw: without(pc.utf8_trim(raw, _PADDING), "^$"))
    refuse_cell(Chunk({name: cells}, chunk.locate), name, matches(cells, UNREADABLE))
    return cells


def _as_seen(labels: pa.Array) -> pa.Array:
    if as_numpy(pc.string_is_ascii(labels), 1).all():
        return labels
    texts = labels.to_pylist()
    seen = [text and as_seen(text) for text in texts]
    return labels if seen == texts else pa.array(seen, pa.string())
