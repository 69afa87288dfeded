"""Lining up the cases of base and head as rows, up to the point where numbers must be judged.

A row whose outcome needs no statistics, such as `broken`, `missing` or `new`, gets it here.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from holdpace.comparison.commit_results import CaseLooks, CommitResults, MetricLooks
from holdpace.comparison.rules import rule_for
from holdpace.comparison.series_history import NO_PAST, Past, past_on
from holdpace.comparison.table import Outcome, Row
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
# Arguments of `Row`. The key "values" holds the row's `RowValues` instead, if it has any.
_Fields = dict[str, Any]


@dataclass(slots=True)
class RowValues:
    """The numbers by which a row is judged."""

    past: Floats
    """The series' history, which ends with the base's value if the base has one."""
    base: MetricLooks | None
    head: MetricLooks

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
    values: RowValues | None = None


@dataclass(frozen=True)
class Sides:
    """The base and the head on one testbed, with the gating rules and the history that apply."""

    testbed: str | None
    base: CommitResults
    head: CommitResults
    rules: Sequence[Rule]
    history: History
    platform: str
    """The `platform_key` to which the history is scaled."""

    def values(self, key: CaseKey, metric: str, base: MetricLooks | None, head: MetricLooks) -> RowValues:
        """Join one metric's looks with its series' history."""
        past = self.history.get(SeriesKey(self.testbed, *key, metric, head.unit, head.better), NO_PAST)
        if base:
            past = past.followed_by(base.value, self.platform)
        return RowValues(past_on(self.platform, past), base, head)


def draft_rows(sides: Sides) -> Iterator[Draft]:
    """The rows of every case that either side has, or that the head's suite declares."""
    base, head = sides.base, sides.head
    cases: dict[CaseKey, Case] = {key: looks.result for key, looks in head.cases.items()}
    cases |= {key: looks.result for key, looks in base.cases.items() if key not in cases}
    cases |= {key: case for key, case in (head.declared or {}).items() if key not in cases}
    for key, case in cases.items():
        old, new, rule = base.cases.get(key), head.cases.get(key), rule_for(case, sides.rules)
        identity = {
            "benchmark": case.benchmark,
            "params": case.params,
            "testbed": sides.testbed,
            "base_status": old.result.status if old else None,
            "head_status": new.result.status if new else None,
        }
        for fields in _case_rows(sides, key, old, new):
            values = fields.pop("values", None)
            row = Row(**identity, **fields)
            if rule.gated is False:
                row.gated = False
            yield Draft(row, rule, values)


def _case_rows(
    sides: Sides, key: CaseKey, base: CaseLooks | None, head: CaseLooks | None
) -> Iterator[_Fields]:
    """The rows of one case: one if it failed on either side, and otherwise one for each metric."""
    old = base.metrics if base else {}
    new = head.metrics if head else {}
    base_failed = base is not None and base.result.failed
    absent: Outcome = "removed" if not new and sides.head.declares(key) is False else "missing"
    message = head.result.message if head and not new else None

    if head and head.result.failed:
        outcome = "still_broken" if base_failed else "broken"
        yield {"outcome": outcome, "message": message, **_headline("base", old)}
    elif base_failed and new:
        yield _fixed(sides, key, new)
    elif base_failed:
        yield {"outcome": absent, "message": message}
    elif old or new:
        for name, metric in (old | new).items():
            fields = {"metric": name, "message": message, **_shared_fields(old.get(name), new.get(name))}
            if name not in new:
                yield fields | {"outcome": absent}
            elif name in old:
                yield fields | _both_measured(old[name], sides.values(key, name, old[name], metric))
            elif old or sides.base.declares(key) is False:
                yield fields | {"outcome": "new"}
            else:
                awaited = base is None and bool(sides.base.declares(key))
                yield fields | _without_base(sides.values(key, name, None, metric), awaited)
    elif head is None and sides.head.declares(key):
        yield {"outcome": "missing", "message": "the head's suite has this case, but no result has arrived"}


def _fixed(sides: Sides, key: CaseKey, metrics: dict[str, MetricLooks]) -> _Fields:
    """The row of a case that works again, which is no excuse for being slower than before it broke."""
    gated = [name for name, metric in metrics.items() if metric.gated]
    name = (gated or list(metrics))[0]
    fields = {"outcome": "fixed", **_headline("head", metrics)}
    values = sides.values(key, name, None, metrics[name])
    if len(values.past):
        fields |= {"metric": name, "better": metrics[name].better, "values": values}
    return fields


def _headline(side: str, metrics: dict[str, MetricLooks]) -> _Fields:
    """The working side's first gated value, to show beside a failure."""
    metric = next((metric for metric in metrics.values() if metric.gated), None)
    return {side: metric.value, "unit": metric.unit} if metric else {}


def _shared_fields(base: MetricLooks | None, head: MetricLooks | None) -> _Fields:
    """The fields of a metric's row that do not depend on its outcome. At least one side has the metric."""
    present = [side for side in (head, base) if side]
    return {
        "unit": present[0].unit,
        "better": present[0].better,
        # Either side gates, so that a change cannot switch off the gate that it would fail.
        "gated": present[0].gated or present[-1].gated,
        "base": base.value if base else None,
        "head": head.value if head else None,
    }


def _both_measured(base: MetricLooks, values: RowValues) -> _Fields:
    """A row to be judged, unless the metric has changed its unit or its direction."""
    head = values.head
    if base.unit != head.unit:
        message = f"the unit changed from {base.unit or 'none'} to {head.unit or 'none'}"
    elif base.better != head.better:
        message = f"{base.better} was better on the base, but {head.better} is better on the head"
    else:
        return {"outcome": "unsure", "values": values}
    return {"outcome": "incomparable", "message": message}


def _without_base(values: RowValues, awaited: bool) -> _Fields:
    """The row of a case that the base lacks. A partly measured base must not let a slowdown pass as new."""
    if len(values.past):
        message = "not measured on the base; compared with the commits before it"
        return {"outcome": "unsure", "message": message, "values": values}
    if awaited:
        return {
            "outcome": "incomparable",
            "message": "the base's suite has this case, but no result has arrived",
        }
    return {"outcome": "new"}
