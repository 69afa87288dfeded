"""Comparing two commits. Everything here is a pure function of the runs that it is given."""

from holdpace.comparison.commits import compare
from holdpace.comparison.table import Comparison, Outcome, Row, Verdict

__all__ = ["Comparison", "Outcome", "Row", "Verdict", "compare"]
