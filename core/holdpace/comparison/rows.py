"""What became of each case between base and head, up to the point where numbers must be judged."""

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
    testbed: str | None
    benchmark: str
    params: str
    metric: str
    unit: str
    better: Better


# Each series' values before the base, oldest first.
History = Mapping[SeriesKey, Past]


@dataclass(slots=True)
class Evidence:
    """The numbers behind a row. `past` ends with the base's value, unless `base` is None: it has none."""

    past: Floats
    base: MetricLooks | None
    head: MetricLooks


@dataclass(slots=True)
class Draft:
    """A row with `evidence` has yet to get its outcome."""

    row: Row
    rule: Rule
    evidence: Evidence | None = None


@dataclass(frozen=True)
class Sides:
    testbed: str | None
    base: CommitResults
    head: CommitResults
    rules: Sequence[Rule]
    history: History
    platform: str

    def evidence(self, key: CaseKey, metric: str, base: MetricLooks | None, head: MetricLooks) -> Evidence:
        past = self.history.get(SeriesKey(self.testbed, *key, metric, head.unit, head.better), NO_PAST)
        if base:
            past = past.then(base.value, self.platform)
        return Evidence(past_on(self.platform, past), base, head)


def draft_rows(sides: Sides) -> Iterator[Draft]:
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
            evidence = fields.pop("evidence", None)
            row = Row(**identity, **fields)
            if rule.gated is False:
                row.gated = False
            yield Draft(row, rule, evidence)


def _case_rows(
    sides: Sides, key: CaseKey, base: CaseLooks | None, head: CaseLooks | None
) -> Iterator[dict[str, Any]]:
    old, new = base.metrics if base else {}, head.metrics if head else {}
    base_failed = base is not None and base.result.failed
    absent: Outcome = "removed" if not new and sides.head.declares(key) is False else "missing"
    message = head.result.message if head and not new else None

    if head and head.result.failed:
        outcome = "still_broken" if base_failed else "broken"
        yield {"outcome": outcome, "message": message, **_headline("base", old)}
    elif base_failed and new:
        name, value = next(
            ((name, value) for name, value in new.items() if value.gated), next(iter(new.items()))
        )
        evidence = sides.evidence(key, name, None, value)
        # Working again is no excuse for being slower than before it broke.
        against_the_past = (
            {"metric": name, "better": value.better, "evidence": evidence} if len(evidence.past) else {}
        )
        yield {"outcome": "fixed", **_headline("head", new), **against_the_past}
    elif base_failed:
        yield {"outcome": absent, "message": message}
    elif old or new:
        for name, value in (old | new).items():
            fields = {"metric": name, "message": message, **_shared_fields(old.get(name), new.get(name))}
            if name not in new:
                yield fields | {"outcome": absent}
            elif name in old:
                yield fields | _both_measured(old[name], sides.evidence(key, name, old[name], value))
            elif old or sides.base.declares(key) is False:
                yield fields | {"outcome": "new"}
            else:
                awaited = base is None and bool(sides.base.declares(key))
                yield fields | _without_base(sides.evidence(key, name, None, value), awaited)
    elif head is None and sides.head.declares(key):
        yield {"outcome": "missing", "message": "listed in the head's cases, but no result has arrived"}


def _headline(side: str, values: dict[str, MetricLooks]) -> dict[str, Any]:
    """The good side's first gated value, to show beside a failure."""
    value = next((value for value in values.values() if value.gated), None)
    return {side: value.value, "unit": value.unit} if value else {}


def _shared_fields(base: MetricLooks | None, head: MetricLooks | None) -> dict[str, Any]:
    present = list(filter(None, (head, base)))
    return {
        "unit": present[0].unit,
        "better": present[0].better,
        # Either side gates, so that a change cannot switch off the gate that it would fail.
        "gated": present[0].gated or present[-1].gated,
        "base": base.value if base else None,
        "head": head.value if head else None,
    }


def _both_measured(base: MetricLooks, evidence: Evidence) -> dict[str, Any]:
    head = evidence.head
    if base.unit != head.unit:
        message = f"the unit changed from {base.unit or 'none'} to {head.unit or 'none'}"
    elif base.better != head.better:
        message = f"the direction changed from {base.better} to {head.better} is better"
    else:
        return {"outcome": "unsure", "evidence": evidence}
    return {"outcome": "incomparable", "message": message}


def _without_base(evidence: Evidence, awaited: bool) -> dict[str, Any]:
    """A base that was only partly measured must not let a slowdown pass as a new case."""
    if len(evidence.past):
        message = "not measured on the base; compared with the commits before it"
        return {"outcome": "unsure", "message": message, "evidence": evidence}
    if awaited:
        return {"outcome": "incomparable", "message": "listed in the base's cases, but no result has arrived"}
    return {"outcome": "new"}
