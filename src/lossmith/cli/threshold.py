"""``lossmith threshold``: the cut at which a metric of decisions is best."""

import warnings
from dataclasses import dataclass

from lossmith.cli.loading import loaded
from lossmith.cli.options import Scoring, option, switch
from lossmith.cli.output import write, write_notes
from lossmith.cli.wording import with_flags
from lossmith.errors import InputError, OmittedRowsWarning, UndefinedMetricWarning
from lossmith.evaluation.thresholds import best_threshold


@dataclass
class Threshold(Scoring):
    """Print the threshold at which a metric of decisions is best."""

    truth: str = option("COL", "The column of true classes, of two.", default=...)
    pred: str = option("COL", "The column of scores.", default=...)
    metric: str = option(
        "METRIC", "Such as 'expected_cost(fn_cost=5)'.", "--metric", "-m", default="f1"
    )
    subject_to: list[str] | None = option(
        "RULE", "A limit, such as 'precision>=0.9'. Repeat for more."
    )
    raw: bool = switch("--raw", "The scores are logits.")

    def run(self) -> None:
        with (
            warnings.catch_warnings(record=True) as notes,
            self.reading() as data,
            loaded([self.metric]) as (named,),
        ):
            warnings.simplefilter("always", OmittedRowsWarning)
            warnings.simplefilter("error", UndefinedMetricWarning)
            try:
                found = best_threshold(
                    self.truth,
                    self.pred,
                    named,
                    subject_to=self.subject_to or (),
                    data=data,
                    sample_weight=self.weight,
                    pos_label=self.pos_label,
                    raw=self.raw,
                    nan_policy=self.nan_policy.value,
                )
            except UndefinedMetricWarning as warning:
                raise InputError(str(warning)) from None
        write(f"{float(found)!r}\n")
        write_notes(f"Note: {with_flags(str(note.message))}" for note in notes)
