"""The names under which a run holds test coverage. Importers write them, and reports read them."""

TESTBED = "coverage"
# The benchmarks. Each has a result for the total, and one for each file, which has the param FILE.
WHOLE = "coverage"
CHANGED = "changed lines"
FILE = "file"
# The changed lines of a file that did not run, as ranges. A param, because only those reach a row.
NOT_RUN = "not_run"
# The metrics.
LINES = "line_coverage"
BRANCHES = "branch_coverage"


def is_coverage(benchmark: str, metric: str | None) -> bool:
    """Whether a row holds coverage, and not a benchmark's measurement."""
    return metric in (LINES, BRANCHES) and benchmark in (WHOLE, CHANGED)
