"""How coverage stands in a run, for the importers that write it and the reports that show it."""

TESTBED = "coverage"
# The benchmarks. Each has a result for the total, and one for each file, which has the param FILE.
WHOLE = "coverage"
CHANGED = "changed lines"
FILE = "file"
# The changed lines of a file that did not run, as ranges. A param, because only those reach a row.
NOT_RUN = "not_run"
LINES = "line_coverage"
BRANCHES = "branch_coverage"


def is_coverage(benchmark: str, metric: str | None) -> bool:
    return metric in (LINES, BRANCHES) and benchmark in (WHOLE, CHANGED)
