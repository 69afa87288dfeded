"""What became of each case between base and head, up to the point where numbers must be judged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from holdpace.comparison.combining import Looks, Side, Value
from holdpace.comparison.rules import rule_for
from holdpace.comparison.table import Outcome, Row
from holdpace.schema import Better, Case, CaseKey, Rule


class SeriesKey(NamedTuple):
    testbed: str | None
    benchmark: str
    params: str
    metric: str
    unit: str
    better: Better


# Each series' values before the base, oldest first.
History = Mapping[SeriesKey, Sequence[float]]


@dataclass(frozen=True)
class Evidence:
    """The numbers behind a row. `base` is None where only the base's ancestors were measured."""

    past: Sequence[float]
    base: Value | None
    head: Value


@dataclass
class Draft:
    """A row with `evidence` has yet to get its outcome."""

    row: Row
    rule: Rule
    evidence: Evidence | None = None


@dataclass(frozen=True)
class Sides:
    testbed: str | None
    base: Side
    head: Side
    rules: Sequence[Rule] = ()
    history: History = field(default_factory=dict)


def draft_rows(sides: Sides) -> Iterator[Draft]:
    base, head = sides.base, sides.head
    cases: dict[CaseKey, Case] = {key: looks.deciding for key, looks in head.looks.items()}
    cases |= {key: looks.deciding for key, looks in base.looks.items() if key not in cases}
    cases |= {key: case for key, case in (head.declared or {}).items() if key not in cases}
    for key, case in cases.items():
        old, new, rule = base.looks.get(key), head.looks.get(key), rule_for(case, sides.rules)
        identity = {
            "benchmark": case.benchmark,
            "params": case.params,
            "testbed": sides.testbed,
            "base_status": old.deciding.status if old else None,
            "head_status": new.deciding.status if new else None,
        }
        for fields in _case_rows(sides, key, old, new):
            evidence = fields.pop("evidence", None)
            row = Row(**identity, **fields)
            row.gated &= rule.gated is not False
            yield Draft(row, rule, evidence)


def _case_rows(
    sides: Sides, key: CaseKey, base: Looks | None, head: Looks | None
) -> Iterator[dict[str, Any]]:
    old, new = base.values() if base else {}, head.values() if head else {}
    base_failed = base is not None and base.deciding.failed
    absent: Outcome = "removed" if not new and sides.head.lists(key) is False else "missing"
    message = head.deciding.message if head and not new else None

    if head and head.deciding.failed:
        outcome = "still_broken" if base_failed else "broken"
        yield {"outcome": outcome, "message": message, **_headline("base", old)}
    elif base_failed and new:
        yield {"outcome": "fixed", **_headline("head", new)}
    elif base_failed:
        yield {"outcome": absent, "message": message}
    elif old or new:
        for name, value in (old | new).items():
            past = sides.history.get(SeriesKey(sides.testbed, *key, name, value.unit, value.better), ())
            fields = {"metric": name, "message": message, **_shared_fields(old.get(name), new.get(name))}
            if name not in new:
                yield fields | {"outcome": absent}
            elif name in old:
                yield fields | _both_measured(old[name], value, past)
            else:
                yield fields | _without_base(value, past, sides.base.lists(key) if base is None else False)
    elif head is None and sides.head.lists(key):
        yield {"outcome": "missing", "message": "listed in the head's cases, but no result has arrived"}


def _headline(side: str, values: dict[str, Value]) -> dict[str, Any]:
    """The good side's first gated value, to show beside a failure."""
    value = next((value for value in values.values() if value.gated), None)
    return {side: value.value, "unit": value.unit} if value else {}


def _shared_fields(base: Value | None, head: Value | None) -> dict[str, Any]:
    present = [side for side in (head, base) if side]
    return {
        "unit": present[0].unit,
        "better": present[0].better,
        # Either side gates, so that a change cannot switch off the gate that it would fail.
        "gated": any(side.gated for side in present),
        "base": base.value if base else None,
        "head": head.value if head else None,
    }


def _both_measured(base: Value, head: Value, past: Sequence[float]) -> dict[str, Any]:
    if base.unit != head.unit:
        message = f"the unit changed from {base.unit or 'none'} to {head.unit or 'none'}"
    elif base.better != head.better:
        message = f"the direction changed from {base.better} to {head.better} is better"
    else:
        return {"outcome": "unsure", "evidence": Evidence(past, base, head)}
    return {"outcome": "incomparable", "message": message}


def _without_base(head: Value, past: Sequence[float], base_lists_it: bool | None) -> dict[str, Any]:
    """A base that was only partly measured must not let a slowdown pass as a new case."""
    if past and base_lists_it is not False:
        message = "not measured on the base; compared with the commits before it"
        return {"outcome": "unsure", "message": message, "evidence": Evidence(past, None, head)}
    if base_lists_it:
        return {"outcome": "incomparable", "message": "listed in the base's cases, but no result has arrived"}
    return {"outcome": "new"}
