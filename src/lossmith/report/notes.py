"""Notes for reading, with each thing said once. A report's own `notes` stay one for each fact."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from lossmith.report.text import abridged

_ROWS = re.compile(r"\b[\d,]+ rows?\b|$")


def condensed(notes: Iterable[str], models: Sequence[str]) -> list[str]:
    """Models share a note that differs only in its count of rows."""
    alike: dict[tuple[str, str], dict[str, str]] = {}
    for note in _withheld_once(list(dict.fromkeys(notes))):
        owner = next((x for x in models if len(models) > 1 and note.startswith(f"{x}: ")), "")
        text = note.removeprefix(f"{owner}: ") if owner else note
        start, end = found.span() if owner and (found := _ROWS.search(text)) else (0, 0)
        alike.setdefault((text[:start], text[end:]), {})[owner] = text[start:end]
    return [abridged(_worded(*around, counts, len(models))) for around, counts in alike.items()]


def _worded(before: str, after: str, counts: dict[str, str], models: int) -> str:
    first, *others = dict.fromkeys(counts.values())
    if others:
        return before + ", ".join(f"{count} ({model})" for model, count in counts.items()) + after
    owners = f"{', '.join(counts)}: " if any(counts) and len(counts) < models else ""
    return owners + before + first + after


def _withheld_once(notes: list[str]) -> list[str]:
    """Intervals and tests that are missing for the same reason. The tables show which they are."""
    interval, test = "No interval for ", "No test of "
    both = {x.removeprefix(interval) for x in notes if x.startswith(interval)}
    both &= {x.removeprefix(test) for x in notes if x.startswith(test)}
    merged = {lead + x: f"No interval or test for {x}" for x in both for lead in (interval, test)}
    notes = list(dict.fromkeys(merged.get(note, note) for note in notes))
    reasons = {x: x.rpartition(": ")[2] for x in notes if x.startswith(("No interval ", test))}
    counts = Counter(reasons.values())
    merged = {
        note: f"No interval or test for some scores: {reason}"
        for note, reason in reasons.items()
        if counts[reason] > 2
    }
    return [merged.get(note, note) for note in notes]
