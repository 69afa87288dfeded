"""Which runs may be compared with each other, and what to say when their environments differ."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from holdpace.comparison.table import quoted
from holdpace.schema import Run

# The platform is the part of an environment that no commit chooses: the device, its driver and its runtime.
# A library's version is not part of it, as a pull request may well raise that.
_VENDOR = "(amd|amdgpu|cuda|gpu|hip|kernel|nvidia|rocm)"
_PLATFORM = re.compile(
    f"(({_VENDOR}.)?(driver|runtime)|rocm|hip|cuda)(.version)?|device|architecture", re.IGNORECASE
)
_DIFFERENCES_SHOWN = 6


def pick_environments(base: Sequence[Run], head: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """Keep the runs of one environment a side: the head's first that the base has too.

    With none in common, it is the base's newest and the head's first, so that running the head again on
    another machine gives no new verdict.
    """
    bases, heads = _by_environment(base), _by_environment(head)
    for environment in heads:
        if environment in bases:
            return bases[environment], heads[environment]
    return next(reversed(bases.values()), []), next(iter(heads.values()), [])


def _by_environment(runs: Iterable[Run]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[run.environment_key].append(run)
    return groups


def platform_key(environment: Mapping[str, object]) -> str:
    """A short hash that is equal for environments with the same platform."""
    platform = {name: value for name, value in environment.items() if _PLATFORM.fullmatch(name)}
    return hashlib.sha256(json.dumps(platform, sort_keys=True).encode()).hexdigest()[:16]


def platform_differences(base: Mapping[str, object], head: Mapping[str, object]) -> list[str]:
    """The names of the parts of the platform that both environments have, with different values."""
    return [
        name
        for name in sorted(base.keys() & head.keys())
        if _PLATFORM.fullmatch(name) and base[name] != head[name]
    ]


def describe_differences(base: Mapping[str, object], head: Mapping[str, object]) -> str:
    """What differs between two environments, the platform first. Empty if nothing does."""
    names = dict.fromkeys([*platform_differences(base, head), *sorted({*base, *head})])
    changed = [
        f"{quoted(name)} from {quoted(base.get(name, 'unknown'))} to {quoted(head.get(name, 'unknown'))}"
        for name in names
        if base.get(name) != head.get(name)
    ]
    if len(changed) > _DIFFERENCES_SHOWN:
        changed[_DIFFERENCES_SHOWN:] = [f"and {len(changed) - _DIFFERENCES_SHOWN:,} more"]
    return ", ".join(changed)
