"""``lossmith threshold``: the cut at which a metric of decisions is best."""

import warnings
from dataclasses import replace
from typing import Annotated

from typer import Option

from lossmith.cli.loading import loaded
from lossmith.cli.options import Decimal, Encoding, NanPolicy, Paths, Separator, Sheet, files_of
from lossmith.cli.output import write, write_notes
from lossmith.cli.terminal import reading_bar
from lossmith.cli.wording import with_flags
from lossmith.errors import InputError, OmittedRowsWarning, UndefinedMetricWarning
from lossmith.evaluation.thresholds import best_threshold


def threshold(
    files: Paths,
    *,
    truth: Annotated[str, Option(metavar="COL", help="The column of true classes, of two.")],
    pred: Annotated[str, Option(metavar="COL", help="The column of scores.")],
    metric: Annotated[
        str,
        Option("--metric", "-m", metavar="METRIC", help="Such as 'expected_cost(fn_cost=5)'."),
    ] = "f1",
    subject_to: Annotated[
        list[str] | None,
        Option(metavar="RULE", help="A limit, such as 'precision>=0.9'. Repeat for more."),
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The column of row weights.")] = None,
    pos_label: Annotated[
        str | None, Option(metavar="LABEL", help="The class that --pred scores.")
    ] = None,
    raw: Annotated[bool, Option("--raw", help="The scores are logits.")] = False,
    nan_policy: Annotated[
        NanPolicy, Option(help="Stop at a missing value, or omit its row and count it.")
    ] = NanPolicy.raise_,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Print the threshold at which a metric of decisions is best."""
    data = files_of(files, separator, decimal, encoding, sheet)
    with (
        warnings.catch_warnings(record=True) as notes,
        reading_bar() as advance,
        loaded([metric]) as (named,),
    ):
        warnings.simplefilter("always", OmittedRowsWarning)
        warnings.simplefilter("error", UndefinedMetricWarning)
        try:
            found = best_threshold(
                truth,
                pred,
                named,
                subject_to=subject_to or (),
                data=replace(data, progress=advance),
                sample_weight=weight,
                pos_label=pos_label,
                raw=raw,
                nan_policy=nan_policy.value,
            )
        except UndefinedMetricWarning as warning:
            raise InputError(str(warning)) from None
    write(f"{float(found)!r}\n")
    write_notes(f"Note: {with_flags(str(note.message))}" for note in notes)
