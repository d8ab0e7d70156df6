"""Finding the columns asked for among those that a source has."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from lossmith.errors import InputError, did_you_mean, first_few

UNREADABLE = "\ufffd"
NAME_THE_ENCODING = "Save the file as UTF-8, or name its encoding, as with encoding='cp1252'."

_NAMES_SHOWN = 12
_ID_WORDS = "id", "idx", "index", "row", "rowid", "rownames", "no", "nr", "#"


def fold(name: str) -> str:
    """A name without the differences that people do not see: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_id_name(name: str) -> bool:
    """Whether a column is called as ids and row numbers are: id, PassengerId, row_no."""
    words = re.sub("(?<=[a-z])(?=[A-Z])|[_.]", " ", name).lower().split()
    return not words or words[-1] in _ID_WORDS


def quote(text: str, limit: int = 60) -> str:
    """A user's text as it appears in a message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def find_columns(wanted: Iterable[str], present: Sequence[str], source: str) -> dict[str, int]:
    """The position of each wanted name. An exact match wins over one that only folds alike."""
    exact: dict[str, list[int]] = {}
    alike: dict[str, list[int]] = {}
    for position, name in enumerate(present):
        exact.setdefault(name.strip(), []).append(position)
        alike.setdefault(fold(name), []).append(position)

    positions = {}
    for name in wanted:
        found = exact.get(str(name).strip()) or alike.get(fold(str(name)))
        if not found:
            raise _no_such_column(str(name), [known for known in exact if known], source)
        if len(found) > 1:
            raise InputError(
                f"The column name {name!r} is repeated in {source}, as columns {found[0] + 1} "
                f"and {found[1] + 1}. Rename one of them."
            )
        positions[name] = found[0]
    return positions


def _no_such_column(name: str, known: list[str], source: str) -> InputError:
    listed = first_few(list(map(quote, known)), _NAMES_SHOWN) or "none"
    advice = f" {NAME_THE_ENCODING}" if UNREADABLE in "".join(known) else ""
    return InputError(
        f"There is no column {name!r} in {source}.{did_you_mean(name, known)} "
        f"Its columns are {listed}.{advice}"
    )
