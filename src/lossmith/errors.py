"""The errors and warnings that lossmith raises."""

import re
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """The data or an option cannot be scored. The message names the cause."""


class FormulaError(InputError, TypeError):
    """A formula uses something that cannot be traced. The message shows what to write."""


class NotAnObjectiveError(InputError, TypeError):
    """A metric that can only evaluate was given where a model needs something to minimise."""


class FrameworkError(InputError, ImportError):
    """An optional library is missing or too old. The message says what to install."""


class RequirementError(AssertionError):
    """A result does not meet a requirement. The message has a line for each failure."""


class UndefinedMetricWarning(UserWarning):
    """The value does not exist for this data, so the result is NaN."""


class InfiniteLossWarning(RuntimeWarning):
    """Some rows have an infinite loss, so the result is infinite."""


class OmittedRowsWarning(UserWarning):
    """Rows with a missing value were left out, as ``nan_policy="omit"`` asks."""


class SuspectRowsWarning(UserWarning):
    """Some rows were scored although they look wrong, as when their quantiles cross."""


class CollinearityWarning(UserWarning):
    """Some features are combinations of others, so the data cannot tell their effects apart."""


class LeakWarning(UserWarning):
    """Training had information about the test rows, so a held-out score is too good."""


def is_panic(error: BaseException) -> bool:
    """Whether a library in Rust gave up. Each has its own class for that, which is no Exception."""
    return type(error).__name__ == "PanicException"


def no_rows() -> InputError:
    return InputError("The input is empty: there are no rows to score.")


def no_direction(metric: str) -> InputError:
    return InputError(
        f"{metric} is best at its nominal level, so neither more nor less of it is better. Use "
        "coverage_gap(level=...) or interval_score(level=...)."
    )


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, led by a space, or nothing if none is near."""
    nearest = nearest_to(name, known)
    return "" if nearest is None else f" Did you mean {nearest!r}?"


def where_it_works(option: str) -> str:
    """A sentence, led by a space, for a keyword that belongs to another call. Otherwise nothing."""
    if option in ("weight", "class_weight", "pos_weight"):
        return (
            " To score or to fit, give each row its weight, as sample_weight=. For a network, "
            "ls.to_torch and ls.to_jax take class_weight= and pos_weight=."
        )
    if option in ("data", "by", "cluster", "time", "ci"):
        return " It is an option of ls.evaluate and ls.compare."
    return ""


def nearest_to(name: str, known: Iterable[str]) -> str | None:
    """One that is a slip of the keys away, or else the only one that the name is a word of."""
    from difflib import get_close_matches

    name, folded = name.casefold(), {candidate.casefold(): candidate for candidate in known}
    found = get_close_matches(name, folded, n=1, cutoff=0.75)
    found = found or [x for x in folded if sorted(x) == sorted(name)]
    if name and not found:
        words = {x: re.split(r"[\W_]+", x) for x in folded}
        found = [x for x in folded if any(w.startswith(name) or name == f"{w}s" for w in words[x])]
    return folded[found[0]] if len(found) == 1 else None


def count_of(count: int, noun: str = "row") -> str:
    """``"1 row"`` or ``"1,200 rows"``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(texts: Sequence[str], most: int, count: int = 0) -> str:
    """``"a, b and 3 more"``. With a `count` of them all, only the first `most` need be given."""
    more = (count or len(texts)) - most
    return ", ".join(texts[:most]) + f" and {more:,} more" * (more > 0)
