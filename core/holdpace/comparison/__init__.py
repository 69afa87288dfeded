"""Comparing two commits. Everything here is a pure function of the runs that it is given.

`commits.compare` is the way in. For each testbed (`testbeds`), runs are picked by environment
(`environments`), combined into two sides (`commit_results`, `looks`), lined up as rows (`rows`) and judged
(`rule_dispatch`). `rules` takes rows out of the verdict, `verdict` adds up the rest, and `table` has the
models of the answer.
"""

from holdpace.comparison.commits import compare
from holdpace.comparison.table import Comparison, Outcome, Row, Verdict

__all__ = ["Comparison", "Outcome", "Row", "Verdict", "compare"]
