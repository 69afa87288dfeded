"""The shell commands that reproduce a regression, for the comment and the pages."""

from holdpace.comparison import Comparison
from holdpace.coverage import is_coverage
from holdpace.patterns import portable_pattern_of, shell_word
from holdpace.text import one_line

_CASES_TO_REPRODUCE = 3
_LONGEST_PATTERN = 300


def reproduction(comparison: Comparison, ref: str | None = None, command: str = "ab") -> str | None:
    """Write the commands that measure the flagged cases again, or return None if there are none.

    `ref` is fetched first, because a clone may lack the head.
    """
    wrong = [row for row in comparison.rows if row.gated and row.outcome in ("broken", "regressed", "unsure")]
    # No suite measures coverage.
    wrong = [row for row in wrong if not is_coverage(row.benchmark, row.metric)]
    if not (wrong and comparison.base_commit and comparison.head_commit):
        return None
    patterns = list(dict.fromkeys(portable_pattern_of(row.benchmark, row.params) for row in wrong))
    few = len(patterns) <= _CASES_TO_REPRODUCE and all(
        one_line(each, _LONGEST_PATTERN) == each for each in patterns
    )
    words = ["holdpace", command, comparison.base_commit[:12], comparison.head_commit[:12]]
    words += [word for pattern in patterns for word in ("--only", pattern)] if few else []
    lines = [["git", "fetch", "origin", ref], words] if ref else [words]
    return "\n".join(" ".join(map(shell_word, line)) for line in lines)
