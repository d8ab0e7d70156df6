"""What each column holds, decided once for all the batches of all the files."""

from collections.abc import Mapping
from typing import Literal

import polars as pl

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk, Role
from lossmith.sources.numbers import NumberReader, is_number, present, refuse_cell

Kind = Literal["numbers", "booleans", "text"]

_DTYPES: dict[Kind, type[pl.DataType]] = {
    "numbers": pl.Float64,
    "booleans": pl.Boolean,
    "text": pl.String,
}
# Digits that a number would not keep: zeros in front, or more than a float holds.
_CODE = r"^(0[0-9]+|[0-9]{16,})$"
# Fixed-width exports pad with NUL.
_PADDING = "\0" + "".join(filter(str.isspace, map(chr, range(0x3001))))


class Kinds:
    """The kind of each column. The first batch with a value in the column decides it."""

    def __init__(self, roles: Mapping[str, Role]) -> None:
        self.roles = roles
        self.known: dict[str, Kind] = {
            name: "numbers" for name, role in roles.items() if role == "number"
        }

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
        for name, role in self.roles.items():
            cells = chunk.columns[name]
            if role != "label" and name not in self.known and (kind := _kind_of_text(cells, role)):
                self.known[name] = kind
            kind = "text" if role == "label" else self.known.get(name)
            if kind == "booleans":
                parsed[name] = _booleans(chunk, name)
            elif kind != "numbers":
                parsed[name] = _labels(chunk, name)
        return numbers.convert(Chunk(chunk.columns | parsed, chunk.locate), self.numeric)

    def learn(self, chunk: Chunk, *, from_text: bool) -> None:
        """Take the kinds of a batch's columns from their types."""
        for name, values in chunk.columns.items():
            # In text, "NA" alone does not say whether labels or numbers will follow.
            undecided = from_text and self.roles[name] in ("either", "class")
            if not undecided and values.null_count() < len(values):
                self.known.setdefault(name, _kind_of_type(values))

    def conform(self, chunk: Chunk) -> Chunk:
        """The batch with the same kinds as all the others, or an error if its file disagrees."""
        columns = dict(chunk.columns)
        for name, kind in self.known.items():
            values = columns[name]
            held = _kind_of_type(values)
            if held == "text" and values.str.len_bytes().sum() != values.str.len_chars().sum():
                # An accent is one character or two, depending on the system that saved it.
                columns[name] = values.str.normalize("NFC")
            if held == kind or (self.roles[name] == "number" and held == "booleans"):
                continue
            filled = (present(values) if held == "text" else values).is_not_null()
            if filled.any():
                raise InputError(
                    f"The files disagree: column {name!r} holds {held} on "
                    f"{chunk.locate(filled.arg_true()[0])}, but {kind} before that."
                )
            columns[name] = pl.Series(name, dtype=_DTYPES[kind]).clear(len(values))
        return Chunk(columns, chunk.locate)


def _kind_of_type(values: pl.Series) -> Kind:
    if values.dtype == pl.Boolean:
        return "booleans"
    return "numbers" if values.dtype.is_numeric() else "text"


def _kind_of_text(cells: pl.Series, role: Role) -> Kind | None:
    cells = present(cells).drop_nulls()
    if cells.is_empty():
        return None
    if role == "class" and cells.str.contains(_CODE).any():
        return "text"
    # Half is enough: a stray word must be reported, not turn each number into a class.
    if 2 * is_number(cells).sum() >= len(cells):
        return "numbers"
    return "booleans" if cells.str.to_lowercase().is_in(["true", "false"]).all() else "text"


def _booleans(chunk: Chunk, name: str) -> pl.Series:
    words = present(chunk.columns[name]).str.to_lowercase()
    refuse_cell(chunk, name, ~words.is_in(["true", "false"]), "which is neither true nor false.")
    return words == "true"


def _labels(chunk: Chunk, name: str) -> pl.Series:
    cells: pl.Series = chunk.columns[name].str.strip_chars(_PADDING)
    undecoded = cells.str.contains("\ufffd", literal=True)
    cause = "where a character cannot be read. Name the file's encoding, or save it as UTF-8."
    refuse_cell(chunk, name, undecoded, cause)
    return cells.replace("", None)
