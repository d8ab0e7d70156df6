"""Results, and the forms in which they are shown."""

from lossmith.report.report import Report
from lossmith.report.rows import Row

__all__ = ["Report", "Row"]
