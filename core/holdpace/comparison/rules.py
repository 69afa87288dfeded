"""What a run's rules say about one case."""

from collections.abc import Sequence

from holdpace.patterns import matches
from holdpace.schema import Case, Rule

_NO_RULE = Rule()


def rule_for(case: Case, rules: Sequence[Rule]) -> Rule:
    """All rules that match, as one. A later rule replaces the settings that it gives."""
    merged = _NO_RULE
    for rule in rules:
        if matches(rule.match, case.benchmark, case.params):
            merged = merged.model_copy(update=rule.model_dump(exclude_none=True))
    return merged
