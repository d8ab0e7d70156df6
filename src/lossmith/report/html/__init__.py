"""A report as one page, with no script and nothing to fetch."""

from lossmith.report.html.page import fragment, page

__all__ = ["fragment", "page"]
