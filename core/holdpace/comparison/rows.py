"""The rows of one testbed: what became of each case between base and head."""

from collections.abc import Iterator
from typing import Any

from holdpace.comparison.combining import Looks, Side, Value
from holdpace.comparison.table import Outcome, Row
from holdpace.comparison.threshold import judge_by_threshold, relative_change
from holdpace.schema import Case, CaseKey


def testbed_rows(testbed: str | None, base: Side, head: Side) -> Iterator[Row]:
    cases: dict[CaseKey, Case] = {key: looks.deciding for key, looks in head.looks.items()}
    cases |= {key: looks.deciding for key, looks in base.looks.items() if key not in cases}
    cases |= {key: case for key, case in (head.declared or {}).items() if key not in cases}
    for key, case in cases.items():
        old, new = base.looks.get(key), head.looks.get(key)
        identity = {
            "benchmark": case.benchmark,
            "params": case.params,
            "testbed": testbed,
            "base_status": old.deciding.status if old else None,
            "head_status": new.deciding.status if new else None,
        }
        declared = None if head.declared is None else key in head.declared
        for fields in _case_rows(old, new, declared):
            yield Row(**identity, **fields)


def _case_rows(base: Looks | None, head: Looks | None, declared: bool | None) -> Iterator[dict[str, Any]]:
    """`declared` is whether the head's `cases` lists this case, or None if it has no such list."""
    old, new = base.values() if base else {}, head.values() if head else {}
    base_failed = base is not None and base.deciding.failed
    absent: Outcome = "removed" if head is None and declared is False else "missing"
    message = head.deciding.message if head and not new else None

    if head and head.deciding.failed:
        outcome = "still_broken" if base_failed else "broken"
        yield {"outcome": outcome, "message": message, **_headline("base", old)}
    elif base_failed and new:
        yield {"outcome": "fixed", **_headline("head", new)}
    elif base_failed:
        yield {"outcome": absent, "message": message}
    elif old or new:
        for name in new | old:
            fields = _metric_fields(old.get(name), new.get(name), absent)
            yield {"metric": name, "message": message, **fields}
    elif head is None and declared:
        yield {"outcome": "missing", "message": "listed in the head's cases, but no result has arrived"}


def _headline(side: str, values: dict[str, Value]) -> dict[str, Any]:
    """The good side's first gated value, to show beside a failure."""
    value = next((value for value in values.values() if value.gated), None)
    return {side: value.value, "unit": value.unit} if value else {}


def _metric_fields(base: Value | None, head: Value | None, absent: Outcome) -> dict[str, Any]:
    sides = [side for side in (head, base) if side]
    fields = {
        "unit": sides[0].unit,
        "better": sides[0].better,
        # Either side gates, so that a change cannot switch off the gate that it would fail.
        "gated": any(side.gated for side in sides),
        "base": base.value if base else None,
        "head": head.value if head else None,
    }
    if head is None:
        return fields | {"outcome": absent}
    if base is None:
        return fields | {"outcome": "new"}
    if base.unit != head.unit:
        message = f"the unit changed from {base.unit or 'none'} to {head.unit or 'none'}"
        return fields | {"outcome": "incomparable", "message": message}
    if base.better != head.better:
        message = f"the direction changed from {base.better} to {head.better} is better"
        return fields | {"outcome": "incomparable", "message": message}
    outcome = judge_by_threshold(base.value, head.value, head.better)
    return fields | {"outcome": outcome, "change": relative_change(base.value, head.value)}
