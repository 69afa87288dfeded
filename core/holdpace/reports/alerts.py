"""Alerts as text."""

from textwrap import fill

from holdpace.api.alerts import Alert, AlertDetail, AlertRow
from holdpace.comparison.table import quoted
from holdpace.percentages import change_text, interval_text
from holdpace.reports.numbers import in_one_unit
from holdpace.text import count, one_line

_WIDTH = 80


def location_text(alert: Alert) -> str:
    if len(alert.culprits) == 1:
        return f"commit {alert.culprits[0][:12]}" + f", pull request {alert.pull_request}" * bool(
            alert.pull_request
        )
    if alert.culprits:
        return (
            f"one of {len(alert.culprits):,} commits, {alert.culprits[0][:12]} to {alert.culprits[-1][:12]}"
        )
    return f"{alert.good[:12]}..{alert.bad[:12]}" + f", give or take {count(alert.doubt, 'commit')}" * bool(
        alert.doubt
    )


def row_text(row: AlertRow) -> str:
    """Users' text stands in JSON quotes."""
    if row.kind == "failure":
        parts = [f"{row.status} at {count(row.points, 'commit')}"]
    else:
        unit, (before, after) = in_one_unit(row.unit or "", row.before, row.after)
        change = change_text(row.change, row.unit, row.better)
        if row.low is not None:
            change += f" ({interval_text(row.low, row.high, row.unit, row.better)})"
        name = quoted(f"{row.metric} [{unit}]" if unit else row.metric)
        parts = [
            f"{name} {before} to {after}",
            change,
            count(row.points, "point"),
        ]
    if row.paired:
        size = (
            "" if row.paired_change is None else f" ({change_text(row.paired_change, row.unit, row.better)})"
        )
        parts.append(f"in pairs {row.paired.replace('_', ' ')}{size}")
    if row.recovered:
        parts.append(f"recovered by {row.recovered[:12]}")
    return ", ".join(parts)


def summary_text(alert: Alert) -> str:
    where = f"{location_text(alert)}, {alert.bad_at:%Y-%m-%d}" + ", environment changed" * bool(
        alert.environment
    )
    return "\n".join(
        [_hanging(f"{alert.number:<5} {alert.state:<10}", alert.title), _hanging(" " * 16, where)]
    )


def detail_text(alert: AlertDetail, most_rows: int | None) -> str:
    facts = {"Where": location_text(alert), "Environment": alert.environment, "Next": alert.next_step}
    lines = [_hanging(f"Alert {alert.number} ({alert.state}): ", alert.title), ""]
    lines += [_hanging(f"{name:<13}", text) for name, text in facts.items() if text]
    lines.append("")
    shown = alert.rows[:most_rows]
    for row in shown:
        lines += [_hanging("", f"{row.label} on {row.testbed}"), _hanging("    ", row_text(row))]
    if left := len(alert.rows) - len(shown):
        lines.append(f"and {count(left, 'more row')}; --all shows them")
    lines.append("")
    for event in alert.events:
        lead = f"{event.at:%Y-%m-%d %H:%M}  {event.state or '':<10}"
        lines.append(_hanging(lead, f"{event.by}: {event.reason}" if event.by else event.reason))
    return "\n".join(lines)


def _hanging(lead: str, text: str) -> str:
    return fill(
        one_line(text, 2000),
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
    )
