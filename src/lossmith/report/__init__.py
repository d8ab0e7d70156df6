"""Results, and the forms in which they are shown."""

from lossmith.report.comparison import Comparison
from lossmith.report.report import Report
from lossmith.report.rows import MISSING, Difference, Row

__all__ = ["MISSING", "Comparison", "Difference", "Report", "Row"]
