"""A row in the making, its numbers, and the two sides that it comes from."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from holdpace.comparison.commit_results import CommitResults, MetricLooks
from holdpace.comparison.environments import Environment, libraries_of, platform_differences, platform_key
from holdpace.comparison.failure_history import Attempts, FailureHistory
from holdpace.comparison.gaps import Gap
from holdpace.comparison.series_history import NO_PAST, Past, past_on
from holdpace.comparison.table import Row
from holdpace.schema import Better, Case, CaseKey, Rule
from holdpace.statistics.robust import Floats


class SeriesKey(NamedTuple):
    """What identifies a series within a project. `params` is their `params_key`."""

    testbed: str | None
    benchmark: str
    params: str
    metric: str
    unit: str
    better: Better


# Each series' values before the base, oldest first.
History = Mapping[SeriesKey, Past]


@dataclass(slots=True)
class RowValues:
    """The numbers by which a row is judged."""

    past: Floats
    """The series' history, which ends with the base's value, or with a gap if the base has none."""
    base: MetricLooks | None
    head: MetricLooks

    @property
    def points(self) -> Floats:
        """The history without its gaps."""
        return self.past[~np.isnan(self.past)]

    @property
    def disturbance_message(self) -> str | None:
        """What to tell the reader if the device was disturbed on either side."""
        cause = self.head.disturbed or (self.base.disturbed if self.base else None)
        return f"measured while the device was disturbed: {cause}" if cause else None


@dataclass(slots=True)
class Draft:
    """A row in the making, with its gating rule. One that has `values` is yet to be judged by them."""

    row: Row
    rule: Rule
    key: CaseKey
    values: RowValues | None = None
    gap: Gap | None = None
    """What is known to keep the row from counting as compared."""
    base_is_broken: bool = False
    """It is established that the case does not work on the base."""
    paired: bool = False
    has_stand_in: bool = False
    """Earlier commits stand in for the base, which could have been measured."""
    awaits_base: bool = False
    """The base may have a value of its own, and no later commit shows what that is."""
    is_mean: bool = False
    base_again: float | None = None
    """The base's latest value, if it was measured more than once."""


@dataclass(frozen=True)
class Sides:
    """The base and the head on one testbed, with the gating rules and the history that apply."""

    testbed: str | None
    base: CommitResults
    head: CommitResults
    base_environment: Environment = field(default_factory=dict)
    head_environment: Environment = field(default_factory=dict)
    run_rules: Sequence[Sequence[Rule]] = ()
    project_rules: Sequence[Rule] = ()
    head_rules: Sequence[Sequence[Rule]] = ()
    history: History = field(default_factory=dict)
    attempts: Mapping[CaseKey, Attempts] = field(default_factory=dict)
    has_stand_in: bool = False
    may_lack_shards: bool = True
    paired: bool = False
    measured_alone: Sequence[Case] = ()
    """For pairs, the cases in the base's own runs."""
    untouched_by_base: Collection[CaseKey] = ()
    _platforms: dict[int, tuple[str, list[str]]] = field(default_factory=dict)
    _all_on_platform: dict[tuple[int, str], bool] = field(default_factory=dict)

    def platform(self, key: CaseKey) -> tuple[str, list[str]]:
        """The `platform_key` of a case's base, and the parts in which the head's platform differs."""
        base = self.base.cases.get(key)
        environment = base.environment if base else self.base_environment
        if id(environment) not in self._platforms:
            differences = platform_differences(environment, self.head_environment)
            self._platforms[id(environment)] = platform_key(environment), differences
        return self._platforms[id(environment)]

    def values(self, key: CaseKey, metric: str, base: MetricLooks | None, head: MetricLooks) -> RowValues:
        """Join one metric's looks with its series' history."""
        past = self.history.get(SeriesKey(self.testbed, *key, metric, head.unit, head.better), NO_PAST)
        platform, value = self.platform(key)[0], base.value if base else math.nan
        # The series of a table mostly share one list of platforms.
        if (asked := (id(past.platforms), platform)) not in self._all_on_platform:
            self._all_on_platform[asked] = past.platforms.count(platform) == len(past.platforms)
        if self._all_on_platform[asked]:
            return RowValues(past.values_then(value), base, head)
        return RowValues(past_on(platform, past.followed_by(value, platform)), base, head)

    @cached_property
    def earlier_metrics(self) -> Mapping[CaseKey, dict[str, SeriesKey]]:
        """Each case's series by metric, as of the last commit before the base at which it worked."""
        newest: dict[CaseKey, dict[int, dict[str, SeriesKey]]] = defaultdict(lambda: defaultdict(dict))
        for series, past in self.history.items():
            last = int(np.flatnonzero(~np.isnan(past.values))[-1])
            newest[series.benchmark, series.params][last][series.metric] = series
        return {key: by_point[max(by_point)] for key, by_point in newest.items()}

    def usual_cases(self) -> Iterator[CaseKey]:
        """The cases that neither side has, though most of the last commits before the base did."""
        for series, past in self.history.items():
            key = series.benchmark, series.params
            is_absent = key not in self.base.cases and key not in self.head.cases
            if is_absent and past.is_expected:
                yield key

    def has_moved(self, key: CaseKey) -> bool:
        """Whether more than the change lies between a case's sides, such as an upgrade or other commits."""
        base, head = self.base.cases.get(key), self.head.cases[key]
        if base is None or self.has_stand_in or self.platform(key)[1]:
            return True
        return libraries_of(base.environment) != libraries_of(head.environment)

    def failures(self, key: CaseKey) -> FailureHistory:
        return FailureHistory(self.attempts.get(key, Attempts()), self.base.cases.get(key))
