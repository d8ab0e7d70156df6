"""Read batches from named columns of a frame or of files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

from lossmith.errors import InputError, no_rows
from lossmith.evaluation.accumulator import Accumulator
from lossmith.formula.arranging import label_columns
from lossmith.formula.class_readers import Decisions
from lossmith.formula.readers import Reader
from lossmith.inputs.columns import Column, Stack, is_number
from lossmith.inputs.labels import is_text
from lossmith.inputs.roles import Argument, Roles, read
from lossmith.sources import Chunk, Files, ReadAs, read_chunks


def column_names(argument: Argument, most: int | None = None) -> list[str]:
    name, given = argument.name.partition("[")[0], argument.data
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        raise InputError(f"With data=, {name} must be a column's name or a list of names.")
    if len(set(names)) < len(names):
        raise InputError(f"{name} names a column twice: {list(names)}.")
    if most and len(names) > most:
        raise InputError(f"{name}= takes one column.")
    return list(names)


class NamedColumns:
    """Which of a table's columns play each role, and how each is to be read."""

    def __init__(self, given: Roles[Argument], models: Sequence[str], running: Accumulator):
        readers, open_role = running.readers, _open_role(running)
        self.models, self.has_labels = tuple(models), any(reader.labels for reader in readers)
        self.has_truth = all(metric.task.has_truth for metric in running.metrics)
        self.constants = {name: x for name, x in given.columns.items() if is_number(x.data)}
        given = replace(
            given,
            by=[Argument("by", name) for each in given.by for name in column_names(each)],
            columns={name: x for name, x in given.columns.items() if name not in self.constants},
        )
        self.names = names = given.map(
            lambda role, x: column_names(x, None if role in ("truth", "prediction") else 1)
        )
        labelled = (*names.by, names.cluster, names.per)
        self.roles: dict[str, ReadAs] = {each[0]: "label" for each in labelled if each}
        self.roles |= {name: "either" for (name,) in names.columns.values()}  # such as a flag
        named = (names.columns.get(name, ()) for name in label_columns(running.metrics))
        self.roles |= {name: "label" for each in named for name in each}
        truth_role = _truth_role(names.truth, names.predictions[0], readers) or open_role
        self.roles |= dict.fromkeys(names.truth * self.has_truth, truth_role)
        self.roles |= dict.fromkeys(names.weight or (), "number")
        # Joined files may give the truth and a prediction the same name, so each has its own roles.
        self.given = self.roles.copy()
        may_be_labels = all(reader.takes_predicted_labels for reader in readers)
        for each in names.predictions:
            is_label = may_be_labels and len(each) == 1 and each != names.weight
            role: ReadAs = "number" if self.has_truth else "either"  # a pass may be true or false
            self.roles |= dict.fromkeys(each, open_role if is_label else role)

    def chunks(self, data: Any) -> Iterator[tuple[Chunk, ...]]:
        """Chunks of the same rows. After the first come all the predictions, or each model's."""
        if not (isinstance(data, Files) and data.predictions is not None):
            return ((chunk, chunk) for chunk in read_chunks(data, self.roles))

        from lossmith.sources.join import read_joined

        each = [{name: self.roles[name] for name in own} for own in self.names.predictions]
        if not isinstance(data.predictions, Mapping):
            merged = {name: role for own in each for name, role in own.items()}
            return read_joined(data, self.given, [(data.predictions, merged)])
        files = {str(model): x for model, x in data.predictions.items()}
        if set(files) != set(self.models):
            raise InputError(
                f"The models are {list(self.models)}, but predictions= has files for {list(files)}."
            )
        own = (files[model] for model in self.models)
        return read_joined(data, self.given, list(zip(own, each, strict=True)))

    def whole(self, data: Any, further: Mapping[str, ReadAs]) -> list[Chunk]:
        """As `chunks`, for all the rows at once. The further columns join the selection."""
        for roles in (self.roles, self.given):
            roles |= {name: role for name, role in further.items() if name not in roles}
        if not (each := list(zip(*self.chunks(data), strict=True))):
            raise no_rows()
        return [_gathered(each[0])] * 2 if each[0][0] is each[1][0] else list(map(_gathered, each))

    def feed(self, running: Accumulator, chunk: Chunk, *predicted: Chunk) -> None:
        running.add(self.read(running, chunk, *predicted), self.models, chunk.locate)

    def read(self, running: Accumulator, chunk: Chunk, *predicted: Chunk) -> Roles[Column]:
        sources, truth = cycle(predicted), chunk if self.has_truth else predicted[0]

        def column(role: Any, names: list[str]) -> Column:
            source = next(sources) if role == "prediction" else truth if role == "truth" else chunk
            return read(role, _taken(source, names))

        given = self.names.map(column)
        given.columns = {
            **given.columns,
            **{k: read("column", x) for k, x in self.constants.items()},
        }
        classes = None if self.has_labels else given.predictions[0].headers
        if classes and given.truth.labels == () and _holds_text(chunk.columns[self.names.truth[0]]):
            # Every label is missing here, but the classes must be those of the other batches.
            given.truth = replace(given.truth, labels=classes)
        for reader in running.readers if len(given.truth.shape) == 1 else ():
            if reader.in_a_table:
                raise InputError(f"With data=, {reader.in_a_table}")
        return given


def _gathered(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]

    from lossmith.inputs.arrow import whole
    from lossmith.sources.files import gathered

    return gathered(Chunk({k: whole(x) for k, x in c.columns.items()}, c.locate) for c in chunks)


def _truth_role(
    truths: list[str], predictions: list[str], readers: Sequence[Reader]
) -> ReadAs | None:
    """A class that is named by text, such as "4+" or "007", makes the truth a column of labels."""
    if len(truths) > 1:
        return "number"
    if any(reader.has_numeric_truth for reader in readers):
        return "either"  # true and false are numbers too
    named = [label for reader in readers for label in (reader.pos_label, *(reader.labels or ()))]
    if any(map(is_text, named)):
        return "label"
    # Headers such as "p0" name no class, but "4+" beside "1" does.
    return "label" if len(set(map(is_text, predictions))) > 1 else None


def _open_role(running: Accumulator) -> ReadAs:
    """For a column that may hold numbers or labels."""
    if running.is_preset:
        return "any"
    return "class" if set(map(type, running.readers)) == {Decisions} else "either"


def _holds_text(series: Any) -> bool:
    """By its type, in pandas, Polars or Arrow."""
    return "str" in repr(getattr(series, "dtype", getattr(series, "type", None))).lower()


def _taken(chunk: Chunk, names: list[str]) -> Argument:
    if len(names) == 1:
        return Argument(f"Column {names[0]!r}", chunk.columns[names[0]])
    return Argument(f"Input {names}", Stack([chunk.columns[name] for name in names], names))
