"""Which runs combine, and which results of the base a head is compared with."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from holdpace.comparison.environments import Environment, libraries_of, platform_differences, platform_key
from holdpace.schema import CaseKey, Run

AnyRun = TypeVar("AnyRun", bound=Run)


def by_platform(runs: Sequence[AnyRun]) -> list[list[AnyRun]]:
    """Group runs whose platform is equal, in the order in which each platform first arrived."""
    groups: dict[tuple[str, str], list[AnyRun]] = defaultdict(list)
    for run in runs:
        of_base = run.environment if run.base_environment is None else run.base_environment
        groups[platform_key(run.environment), platform_key(of_base)].append(run)
    return list(groups.values())


def nearest_results(base: Sequence[Run], environment: Environment) -> tuple[list[Run], int]:
    """Keep each case's results from the environment most like the head's, and count the others.

    That is one with the head's platform and libraries, or else its platform, or else the newest.
    """
    groups: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in base:
        libraries = json.dumps(libraries_of(run.environment), sort_keys=True)
        groups[platform_key(run.environment), libraries].append(run)
    if len(groups) < 2:
        return list(base), 0

    def distance(runs: list[Run]) -> tuple[bool, bool, bool]:
        own = runs[0].environment
        return (
            bool(platform_differences(own, environment)),
            platform_key(own) != platform_key(environment),
            libraries_of(own) != libraries_of(environment),
        )

    kept, left_out = [], 0
    working, failing = set[CaseKey](), set[CaseKey]()
    newest_first = list(groups.values())[::-1]
    for runs in sorted(newest_first, key=distance):
        # A success under other libraries still counts, so that one bad run cannot switch off the gate.
        taken = working | failing if distance(runs)[0] else set(working)
        for run in runs:
            results = [result for result in run.results if result.key not in taken]
            left_out += len(run.results) - len(results)
            kept.append(run.model_copy(update={"results": results}))
            working |= {result.key for result in results if result.status == "ok"}
            failing |= {result.key for result in results if result.failed}
    return kept, left_out
