"""Lining up the cases of base and head as rows, up to the point where numbers must be judged.

A row whose outcome needs no statistics, such as `broken`, `missing` or `new`, gets it here.
"""

import json
from collections.abc import Callable, Collection, Iterator
from typing import Any

from holdpace.comparison.commit_results import CaseLooks, MetricLooks
from holdpace.comparison.environments import platform_key
from holdpace.comparison.failure_history import Attempts
from holdpace.comparison.gaps import Gap
from holdpace.comparison.omitted_metrics import NOT_KEPT, unguarded_metrics
from holdpace.comparison.outputs import output_change, output_checked, output_rows
from holdpace.comparison.printed_failures import with_printed_failures
from holdpace.comparison.rows import Draft, RowValues, Sides
from holdpace.comparison.rules import TableRules
from holdpace.comparison.server_gaps import unmeasured_times, with_bottleneck
from holdpace.comparison.table import Outcome, Row
from holdpace.schema import SCRIPT, Case, CaseKey, Rule

# Arguments of `Row`. The keys "values", "gap" and "base_is_broken" are those of its `Draft` instead.
_Fields = dict[str, Any]
# As `Row(**fields)`, without copying the fields twice on the way.
_make_row: Callable[[_Fields], Row] = Row.__pydantic_validator__.validate_python


def draft_rows(sides: Sides) -> Iterator[Draft]:
    """The rows of every case that either side has or declares."""
    base, head = sides.base, sides.head
    cases: dict[CaseKey, Case] = {key: looks.result for key, looks in head.cases.items()}
    cases |= {key: looks.result for key, looks in base.cases.items() if key not in cases}
    for declared in (head.declared, base.declared):
        cases |= {key: case for key, case in (declared or {}).items() if key not in cases}
    if head.declared is None and base.declared is None:
        # The same shard may be late on both sides.
        cases |= {case.key: case for case in sides.measured_alone if case.key not in cases}
        usual = (key for key in sides.usual_cases() if key not in cases) if sides.may_lack_shards else ()
        cases |= {key: Case(benchmark=key[0], params=json.loads(key[1])) for key in usual}
    table_rules = TableRules(sides.run_rules, sides.project_rules, sides.head_rules)
    for key, case in cases.items():
        if key in head.left_out:
            continue
        old, new = base.cases.get(key), head.cases.get(key)
        rules = table_rules.of(case)
        identity = {
            "benchmark": case.benchmark,
            "params": case.params,
            "testbed": sides.testbed,
            "base_status": old.result.status if old else "skipped" if key in base.left_out else None,
            "head_status": new.result.status if new else None,
            "output_checked": output_checked(old.results if old else [], new.results) if new else None,
            "output_change": output_change(new.results) if new else None,
        }
        rows = _case_rows(sides, key, old, new)
        if new and new.metrics and (new.has_printed_failures or (old and old.has_printed_failures)):
            attempts, other_platform = sides.attempts.get(key, Attempts()), bool(sides.platform(key)[1])
            rows = with_printed_failures(
                rows, old, new, attempts, moved=sides.has_moved(key), other_platform=other_platform
            )
        is_kept = head.declares(key) is not False
        for fields in with_bottleneck(rows, old, new) if is_kept else rows:
            own = fields.pop("values", None), fields.pop("gap", None), fields.pop("base_is_broken", False)
            row = _make_row(identity | fields)
            rule = rules.for_metric(row.metric, row.gated)
            if rule.gated is not None:
                row.gated, row.remeasure = rule.gated, row.remeasure and rule.gated
            yield Draft(row, rule, key, *own)
        for metric in unguarded_metrics(rules, new, known=old.metrics if old else ()) if new else ():
            row = Row(**identity, metric=metric, outcome="missing", message=NOT_KEPT)
            yield Draft(row, Rule(), key, gap=Gap.OMITTED_METRIC)
        for metric in unmeasured_times(rules, old, new) if new and is_kept else ():
            row = Row(**identity, metric=metric, outcome="missing", message="the load did not give it")
            yield Draft(row, Rule(), key, gap=Gap.UNMEASURED_TIME)


def _case_rows(
    sides: Sides, key: CaseKey, base: CaseLooks | None, head: CaseLooks | None
) -> Iterator[_Fields]:
    """The rows of one case: one if it failed in the head, and otherwise one for each metric."""
    old = base.metrics if base else {}
    new = head.metrics if head else {}
    base_failed = base is not None and base.result.failed
    absent: Outcome = "removed" if not new and sides.head.declares(key) is False else "missing"
    message = head.result.message if head and not new else None

    if head and (failed := _failed_head(sides, key, head)):
        # Whatever another look found about its output, this failure is not that.
        yield failed | _headline("base", old) | {"output_change": None}
        return
    if head:
        has_past = not (old or sides.base.declares(key) is False) and key in sides.earlier_metrics
        yield from output_rows(
            base.results if base else [], head.results, paired=sides.paired, has_past=has_past
        )
    if new and not old:
        yield from _without_base(sides, key, base, new)
    elif (
        base_failed and not head and key[0] == SCRIPT and sides.head.measured and not sides.head.declares(key)
    ):
        # A log without a crash has no such result.
        yield {"outcome": "fixed", "base_is_broken": True}
    elif base_failed:
        yield {"outcome": absent, "message": message}
    elif old:
        for name, metric in (old | new).items():
            fields = {"metric": name, "message": message, **_shared_fields(old.get(name), new.get(name))}
            if name not in new:
                yield fields | {"outcome": absent}
            elif name in old:
                yield fields | _both_measured(old[name], sides.values(key, name, old[name], metric))
            else:
                yield fields | _metric_without_base(sides, key, name, metric)
        if new and base and base.has_printed_failures and not base.is_repeated:
            yield from _lost_metrics(sides, key, old | new, "the base's one launch failed in part")
        elif new and sides.may_lack_shards and sides.head.declared is None and sides.base.declared is None:
            earlier = sides.earlier_metrics.get(key, {})
            due = {name for name, series in earlier.items() if sides.history[series].is_expected}
            known = {*old, *new, *(earlier.keys() - due)}
            yield from _lost_metrics(sides, key, known, "its shard may be late on both sides")
    elif head is None and sides.head.declares(key):
        yield {"outcome": "missing", "message": "the head's suite has this case, but no result has arrived"}
    elif head is None and base is None and absent == "missing":
        message = "the base or the commits before it have this case, but no result has arrived"
        yield {"outcome": "missing", "message": message}
    elif head and base is None and key in sides.earlier_metrics:
        yield {"outcome": "missing", "message": message}


def _failed_head(sides: Sides, key: CaseKey, head: CaseLooks) -> _Fields | None:
    """The row of a case that failed in any look of the head. None if it did not, or if that was a flake."""
    failure = head.failure
    if failure is None:
        return None
    platform, other_platform = platform_key(head.environment), bool(sides.platform(key)[1])
    blame = sides.failures(key).blame(
        head, platform, moved=sides.has_moved(key), other_platform=other_platform
    )
    if blame is None:
        return None
    return {
        "outcome": blame.outcome,
        "gap": blame.gap,
        "base_is_broken": blame.outcome == "still_broken",
        "head_status": failure.status,
        "message": failure.message,
        "remeasure": blame.gap is Gap.FLAKY,
    }


def _without_base(
    sides: Sides, key: CaseKey, base: CaseLooks | None, metrics: dict[str, MetricLooks]
) -> Iterator[_Fields]:
    """The rows of a case for which the base has no value. The commits before it stand in, for every metric.

    So neither a base that failed nor one that was partly measured lets a slowdown pass as fixed or new.
    """
    failed = base is not None and base.result.failed
    is_new = not failed and sides.base.declares(key) is False
    every = {} if is_new else sides.earlier_metrics.get(key, {})
    earlier = {name: series for name, series in every.items() if sides.history[series].gated}
    cause = f"the base failed ({base.result.status})" if base and failed else "not measured on the base"
    failures = sides.failures(key) if failed else None
    # Whoever measures pairs can launch the base again, and so must show more than one failure.
    is_broken = bool(failures and (failures.is_broken or (failures.has_never_worked and not sides.paired)))
    for name, metric in metrics.items():
        fields = {"metric": name, **_shared_fields(None, metric), "gated": metric.gated or name in earlier}
        values = sides.values(key, name, None, metric)
        if not is_new and len(values.points):
            message = f"{cause}; compared with the commits before it"
            yield fields | {
                "outcome": "unsure",
                "message": message,
                "values": values,
                "base_is_broken": is_broken,
            }
        elif name in earlier and earlier[name][-2:] != (metric.unit, metric.better):
            yield fields | {"outcome": "incomparable", "message": cause, "gap": Gap.OTHER_UNIT}
        elif name in earlier and not failed:
            yield fields | {"outcome": "incomparable", "message": cause, "gap": Gap.OTHER_PLATFORM}
        elif failed and (name in earlier or not earlier):
            # It has never worked on this platform, so there is no speed to compare with.
            gap_of_base = None if is_broken else Gap.BASE_FAILED
            yield fields | {"outcome": "fixed", "gap": gap_of_base, "base_is_broken": is_broken}
        elif base is None and not earlier and sides.base.declares(key):
            message = "the base's suite has this case, but no result has arrived"
            if key in sides.base.left_out:
                message = "the base's run left this case out, and no commit before it has a result"
            yield fields | {"outcome": "incomparable", "message": message, "gap": Gap.BASE_MISSING}
        else:
            yield fields | {"outcome": "new"}
    yield from _lost_metrics(sides, key, metrics, cause) if every else ()


def _lost_metrics(sides: Sides, key: CaseKey, known: Collection[str], cause: str) -> Iterator[_Fields]:
    """The rows of the metrics that the commits before the base have, and neither side does."""
    for name, series in sides.earlier_metrics.get(key, {}).items():
        if name not in known:
            past = sides.history[series]
            fields = {"metric": name, "unit": series.unit, "better": series.better, "gated": past.gated}
            yield fields | {
                "base": past.last,
                "outcome": "missing",
                "message": f"{cause}; the commits before it have this metric",
            }


def _metric_without_base(sides: Sides, key: CaseKey, name: str, metric: MetricLooks) -> _Fields:
    """The row of a metric that the base's result lacks. It is new unless it was lost or failed there."""
    values, before = sides.values(key, name, None, metric), sides.earlier_metrics.get(key, {}).get(name)
    fields = {"gated": metric.gated or bool(before and sides.history[before].gated), "base_status": "skipped"}
    if len(values.points) and (before or sides.base.cases[key].has_printed_failures):
        message = "not measured on the base; compared with the commits before it"
        return fields | {"outcome": "unsure", "message": message, "values": values}
    if before and before[-2:] != (metric.unit, metric.better):
        return fields | {
            "outcome": "incomparable",
            "message": "not measured on the base",
            "gap": Gap.OTHER_UNIT,
        }
    return {"outcome": "new"}


def _headline(side: str, metrics: dict[str, MetricLooks]) -> _Fields:
    """The working side's first gated value, to show beside a failure."""
    metric = next((metric for metric in metrics.values() if metric.gated), None)
    return {side: metric.value, "unit": metric.unit} if metric else {}


def _shared_fields(base: MetricLooks | None, head: MetricLooks | None) -> _Fields:
    """The fields of a metric's row that do not depend on its outcome. At least one side has the metric."""
    shown = head or base
    assert shown
    return {
        "unit": shown.unit,
        "better": shown.better,
        # Either side gates, so that a change cannot switch off the gate that it would fail.
        "gated": shown.gated or (base or shown).gated,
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
    return {"outcome": "incomparable", "message": message, "gap": Gap.OTHER_UNIT}
