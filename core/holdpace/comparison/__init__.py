"""Comparing two commits. Everything here is a pure function of the runs that it is given.

`commits.compare` is the way in. For each testbed (`testbeds`), runs are picked by platform (`environments`,
`run_choice`), combined into two sides (`commit_results`, `looks`), lined up as rows (`rows`,
`failure_history`) and judged (`rule_dispatch`). `confounders` withdraws what may not be the change's doing,
`merging` leaves each case one set of rows, and `rules` takes rows out of the verdict. `verdict` adds up the
rest, in the words of `gaps` and `caveats`, and `table` has the models of the answer.
"""

from holdpace.comparison.commits import compare
from holdpace.comparison.table import Comparison, Outcome, Row, Verdict

__all__ = ["Comparison", "Outcome", "Row", "Verdict", "compare"]
