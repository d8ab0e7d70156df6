"""`Summary`: a fitted linear model, as a table."""

from dataclasses import dataclass
from typing import Any

from scipy import special

from lossmith.frameworks import require
from lossmith.report.rows import Record
from lossmith.report.text import Grid, as_text

_HEADINGS = {"estimate": "coefficient", "std_error": "std error", "p_value": "p"}
_LABELS = {
    "log_likelihood": "log-likelihood",
    "r2": "R²",
    "adjusted_r2": "adjusted R²",
    "predicted_r2": "predicted R²",
}


@dataclass
class Coefficient(Record):
    """`label` is the class or output, if each has its own. `low` to `high` is a 95% interval."""

    label: Any
    term: str
    estimate: float
    std_error: float | None = None
    p_value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, label: Any, term: str, value: float, error: float, freedom: float) -> "Coefficient":
        if not error >= 0:
            return cls(label, term, value)
        reach = float(special.stdtrit(freedom, 0.975)) * error
        p_value = float(2 * special.stdtr(freedom, -abs(value) / error)) if error else None
        return cls(label, term, value, error, p_value, value - reach, value + reach)


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, or read `rows`, `notes` and a statistic such as ``summary["adjusted_r2"]``."""

    title: str
    rows: list[Coefficient]
    statistics: dict[str, float]
    notes: list[str]

    def __getitem__(self, name: str) -> float:
        return self.statistics[name]

    def to_pandas(self) -> Any:
        return require("pandas").DataFrame(map(dict, self.rows))

    def __repr__(self) -> str:
        shown = [key for key in self.rows[0] if any(row[key] is not None for row in self.rows)]
        cells = [[_cell(row[key], key) for key in shown] for row in self.rows]
        table = Grid([_HEADINGS.get(key, key) for key in shown], cells, shown.index("term") + 1)
        figures = [f"{_LABELS.get(k, k):<16}{v:.6g}" for k, v in self.statistics.items()]
        return as_text([[self.title], table, figures, self.notes])


def _cell(value: Any, key: str) -> str:
    if value is None:
        return ""
    if key in ("label", "term"):
        return str(value)
    return f"{value:.3g}" if key == "p_value" else f"{value:.6g}"
