"""Two spans or two segments against each other. Only `stored` needs a database."""

from monitor.reports.comparison.sets import COLUMNS, Comparison, compare_sets

__all__ = ["COLUMNS", "Comparison", "compare_sets"]
