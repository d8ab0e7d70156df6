"""Say which class each row and each column belongs to. Nothing is guessed."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import numpy as np

from lossmith.errors import InputError, first_few
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column, is_number

Labels = tuple[Hashable, ...]

Coding = Literal[
    "plain",  # as formulas see it
    "zero_one",  # two classes
    "signed",  # two classes, as -1 and +1
    "soft",  # the probability of the positive class
    "index",  # the position of the class among the columns
    "code",  # a position among labels, known to be valid
    "above",  # a score that picks the positive class if it passes a threshold
    "top",  # a row of scores that picks the class of the highest
]

MOST_CLASSES = 1_000_000
MOST_LISTED = 8
SAMPLE = 256  # rows to look at before a pass
NAME_THE_CLASSES = "Give the class of each column of predictions, in order, with labels=[...]."
_BOOLEANS = {"true": 1, "false": 0}


def as_seen(text: str) -> str:
    """Without what depends on who saved it: the form of an accent, or a space that cannot break."""
    return re.sub("[\u00a0\u2007\u202f]", " ", unicodedata.normalize("NFC", text))


def find(label: Hashable, among: Sequence[Hashable]) -> int | None:
    """A label's position. Text, as in a header, matches the number or boolean that it spells."""
    return among.index(label) if label in among else find_each([label], among)[0]


def find_each(labels: Iterable[Hashable], among: Sequence[Hashable]) -> list[int | None]:
    """`find` for many labels, in time that does not grow with the square of their number."""
    backwards = list(enumerate(among))[::-1]  # so that the first of two alike wins
    exact = {label: position for position, label in backwards}
    positions = [(label, exact.get(label)) for label in labels]
    if all(position is not None for _, position in positions):
        return [position for _, position in positions]
    respelt = {(isinstance(label, str), spelt(label)): position for position, label in backwards}
    return [
        respelt.get((not isinstance(label, str), spelt(label))) if position is None else position
        for label, position in positions
    ]


def check_class_count(count: int) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"There are {count:,} classes, and the limit is {MOST_CLASSES:,}. For amounts, use a "
            "regression metric such as mae."
        )


def listed(labels: Iterable[Hashable], count: int = 0) -> str:
    """The first few. With a `count` of them all, only those few need be given."""
    labels = list(labels)
    return first_few(list(map(repr, labels[:MOST_LISTED])), MOST_LISTED, count or len(labels))


def in_order(labels: Iterable[Hashable]) -> Labels:
    """Numbers by size, then anything else by its text."""
    return tuple(sorted(labels, key=lambda x: (0, x) if is_number(x) else (1, str(x))))


def binary_truth(
    batch: Batch, pos_label: Hashable, classes: Labels | None
) -> tuple[Column, Coding, Labels]:
    """The truth as numbers in which 1 is the positive class, and the labels that were not it."""
    truth = batch.truth
    if classes and len(classes) != 2:
        raise InputError(f"One prediction a row is for two classes, not labels= {listed(classes)}.")
    if pos_label is None:
        named = (*(truth.labels or ()), *map(spelt, classes or ()))
        if any(label not in (0, 1, -1) for label in named):
            raise InputError(
                f"{truth.name} has the labels {listed(dict.fromkeys(named))}. Say which one the "
                f"predictions are for, as in pos_label={named[-1]!r}, or give a "
                "column of predictions for each class."
            )
        return _known_labels(batch, batch.numbers(truth))
    truth = truth.categorised(check_class_count)
    labels = truth.labels or ()
    positive = find(pos_label, labels)
    negatives = tuple(label for k, label in enumerate(labels) if k != positive)
    check_negatives(negatives, pos_label, truth.name)
    if classes:
        check_pos_label(pos_label, classes)
        class_indices(batch, classes)
    elif positive is None and any(_is_slip(pos_label, label) for label in labels):
        check_pos_label(pos_label, labels)
    return truth.recoded([k == positive for k in range(len(labels))], bool), "zero_one", negatives


def _is_slip(pos_label: Hashable, label: Hashable) -> bool:
    """Whether a batch of one label is more likely misnamed than without a positive row."""
    is_respelt = str(pos_label).strip().casefold() == str(label).strip().casefold()
    return is_respelt or (is_text(pos_label) and not isinstance(label, str))


def _known_labels(batch: Batch, truth: Column) -> tuple[Column, Coding, Labels]:
    """Tell 0/1 from -1/+1 and from soft labels by a sample. The pass over the rows confirms it."""
    seen = truth.values if batch.is_unusual else truth.values[:: len(batch) // SAMPLE + 1]
    others = seen[seen < 1]
    if not len(others) and len(seen) < len(batch):
        return _known_labels(replace(batch, is_unusual=True), truth)
    if not others.any():
        return truth, "zero_one", (0,) if len(others) else ()
    if (others == -1).any():
        check_negatives({-1, *others[others >= 0][:1].tolist()}, None, truth.name)
        return truth, "signed", (-1,)
    return truth, "soft", (0,)


def check_negatives(negatives: Collection[Hashable], pos_label: Hashable, name: str) -> None:
    """With one prediction a row, every label but the positive one must be the same."""
    if len(negatives) > 1:
        positive = "1" if pos_label is None else f"pos_label={pos_label!r}"
        raise InputError(
            f"{name} has the labels {listed(in_order(negatives))} besides {positive}, but "
            "one prediction a row is for two classes. Check the labels, or give a column of "
            "predictions for each class."
        )


def column_classes(batch: Batch, prediction: Column, labels: Labels | None) -> Labels:
    """The class of each of a prediction's columns."""
    truth, headers, width = batch.truth, prediction.headers, prediction.width
    check_class_count(width)
    if labels is not None:
        if len(labels) != width or len(set(labels)) != width:
            raise InputError(
                f"labels= must name the {width} columns of {prediction.name}, once each, but is "
                f"{listed(labels)}."
            )
        check_same_order("labels=", labels, prediction.name, headers)
        return labels
    if headers and len(set(headers)) == width:
        plain = tuple(map(spelt, headers))
        # A batch whose labels are all missing must agree with the batches that have text.
        is_blank = truth.labels == () and all(map(is_text, headers))
        if is_blank or any(isinstance(label, str) for label in truth.labels or ()):
            return headers
        if not all(isinstance(header, str) for header in plain):
            return plain
        # Names such as "p_1" are not labels, but can show that the positions are not either.
        numbers = [re.search(r"\d+$", str(header)) for header in headers]
        if (
            not truth.width
            and all(numbers)
            and [int(n[0]) for n in numbers if n] != [*range(width)]
        ):
            raise InputError(
                f"The columns of {prediction.name} are named {listed(headers)}, so they may not be "
                f"the classes 0 to {width - 1} in order. {NAME_THE_CLASSES}"
            )
    return numbered(width)


def check_same_order(name: str, names: Labels | None, other: str, others: Labels | None) -> None:
    """Columns pair by position, so a name that both sides have must stand in the same place."""
    if names and others and names != others:
        places = {spelt(label): place for place, label in enumerate(names)}
        if any(places.get(spelt(label), place) != place for place, label in enumerate(others)):
            raise InputError(
                f"{name} and {other} have the same columns in another order: {listed(names)} and "
                f"{listed(others)}. Put them in one order."
            )


def check_pos_label(pos_label: Hashable, classes: Labels) -> None:
    if pos_label is not None and find(pos_label, classes) is None:
        raise InputError(f"pos_label={pos_label!r} is not among the classes {listed(classes)}.")


@lru_cache(maxsize=16)
def numbered(count: int) -> Labels:
    """Classes that have no names. A vocabulary's would take long to list anew for each batch."""
    return tuple(range(count))


def class_indices(batch: Batch, classes: Labels, column: Column | None = None) -> Column:
    """The truth, or another of the batch's columns, as the position of each row's class."""
    truth = column or batch.truth
    if truth.labels is None and (classes is (own := numbered(len(classes))) or classes == own):
        return truth  # checked with the rest, in the pass over the rows
    truth = truth.categorised(check_class_count)
    positions = find_each(truth.labels or (), classes)
    if None in positions:
        is_bad = [position is None for position in positions]
        problem = f"with a label that is not among the classes {listed(classes)}"
        raise batch.label_error(truth, is_bad, problem, NAME_THE_CLASSES)
    return truth.recoded(positions, np.int8 if len(classes) < 128 else np.int32)  # type: ignore[arg-type]


def in_class_order(prediction: Column, own: Labels, classes: Labels) -> Column:
    """A model's columns in the order of another's."""
    if own is classes or own == classes:
        return prediction
    order = find_each(classes, own)
    if None in order or len(own) != len(classes):
        raise InputError(
            f"The models must have the same classes, but {prediction.name} has {listed(own)} and "
            f"another has {listed(classes)}."
        )
    return replace(prediction, values=prediction.values[:, np.array(order)], headers=classes)


def is_text(label: Hashable) -> bool:
    """Whether a label is more than the plain spelling of a number or a boolean."""
    return isinstance(spelt(label), str) or bool(re.match(r"0\d", str(label)))


def spelt(label: Hashable) -> Hashable:
    """The number or boolean that text spells, if any."""
    if not isinstance(label, str):
        return label
    try:
        number = float(label)
    except ValueError:
        return _BOOLEANS.get(label.lower(), label)
    return int(number) if number.is_integer() else number
