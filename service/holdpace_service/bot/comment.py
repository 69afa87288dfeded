"""A push's report, as Markdown. Users' text stands only in code, and never starts a line."""

from collections.abc import Sequence

from holdpace.api.pulls import Command, Push, Standing
from holdpace.comparison import Row
from holdpace.reports.layout import VERDICT_SYMBOLS
from holdpace.reports.markdown import (
    LONGEST_LINK,
    MAX_BYTES,
    code_block,
    code_span,
    render_markdown,
    table_row,
)
from holdpace.text import count, one_line
from holdpace_service.bot.reproduction import reproduction
from holdpace_service.bot.testbed_results import Evidence
from holdpace_service.web.addresses import Addresses

REFUSED = "Not done:"
_WAITING = "⏳"
_SYMBOLS: dict[str, str] = {"cancelled": "🚫", "unapproved": "🔒", "accepted": "☑️"} | {
    str(verdict): symbol for verdict, symbol in VERDICT_SYMBOLS.items()
}
_ROOM_FOR_COMMANDS = 4500
_LEAST_ROOM_FOR_A_TABLE = 8000
_TESTBEDS_LISTED = 40
_COMMANDS_SHOWN = 2


def write_report(push: Push, evidence: Sequence[Evidence], addresses: Addresses) -> str:
    """Queued and running read the same, which spares the forge an edit."""
    measured = [each for each in evidence if each.comparison]
    stands_alone = len(evidence) == len(measured) == 1 and push.standing == evidence[0].standing
    opening = [] if stands_alone else _opening(push, evidence, addresses)
    closing = _closing(push, evidence, addresses)
    room = MAX_BYTES - _ROOM_FOR_COMMANDS - sum(len(block.encode()) + 2 for block in (*opening, *closing))
    measured.sort(key=lambda each: (each.standing == "pass", not each.required))
    shown = measured[: max(1, room // _LEAST_ROOM_FOR_A_TABLE)]
    tables = []
    for index, each in enumerate(shown):
        table = _table(each, addresses, room // (len(shown) - index), stands_alone)
        # Very long names can overrun a share. The opening still gives every testbed's verdict.
        if (size := len(table.encode()) + 2) <= room:
            tables.append(table)
            room -= size
    return "\n\n".join([*opening, *tables, *closing])


def with_commands(report: str, commands: Sequence[Command]) -> str:
    """A refusal comes first. Under a long report its author would not find it."""
    blocks = [report, _answers(commands)]
    is_refused = bool(commands) and commands[-1].answer.startswith(REFUSED)
    return "\n\n".join(filter(None, reversed(blocks) if is_refused else blocks))


def _answers(commands: Sequence[Command]) -> str:
    lines = (
        f"- {_quote(each.author, 60)} wrote {_quote(f'/holdpace {each.text}')}. {each.answer}"
        for each in commands[-_COMMANDS_SHOWN:]
    )
    return "\n".join(lines)


def write_sharing(deciding: Push, addresses: Addresses) -> str:
    other = "a merge queue"
    if deciding.number and not deciding.in_merge_queue:
        other = f"[pull request {deciding.number}]({addresses.pull_request(deciding.number)})"
    return f"> This commit is also the head of {other}, which decides its check: **{deciding.summary}**."


def _opening(push: Push, evidence: Sequence[Evidence], addresses: Addresses) -> list[str]:
    waiting = push.standing in ("queued", "running")
    blocks = [f"### {_symbol(push.standing)} {'Waiting for results' if waiting else push.summary}"]
    if push.standing == "unapproved":
        return [
            *blocks,
            "This code comes from a fork, and runs only once somebody with write access has read it. "
            f"To approve exactly this commit, comment `/holdpace run {push.head}`.",
        ]
    if push.acceptance and push.standing == "accepted":
        who, why = (
            _quote(push.acceptance.by, 60),
            _quote(push.acceptance.reason, 500),
        )
        blocks.append(f"Accepted for this commit by {who} on {push.acceptance.at:%Y-%m-%d}: {why}")
    rows = [_testbed_row(each, addresses) for each in evidence[:_TESTBEDS_LISTED]]
    if len(evidence) > _TESTBEDS_LISTED:
        rows.append(table_row([f"and {count(len(evidence) - _TESTBEDS_LISTED, 'more testbed')}", ""]))
    blocks.append("\n".join([f"| Testbed | Head `{push.head[:12]}` |", "|:--|:--|", *rows]))
    if waiting and any(each.job and each.testbed is None for each in evidence):
        blocks.append(
            "No agent has asked for work lately. Start `holdpace agent`, or if your own CI measures, "
            "say so with `holdpace testbed set NAME --uploaded`."
        )
    return blocks


def _testbed_row(evidence: Evidence, addresses: Addresses) -> str:
    name = _quote(evidence.testbed, 40) if evidence.testbed else "any"
    job, text = evidence.job, str(evidence.standing)
    if evidence.standing in ("queued", "running"):
        text = "waiting" if job else "waiting for an upload"
    elif job and not evidence.comparison:
        text += f": {_quote(job.error or '', 100)}"
    elif evidence.standing == "incomplete" and not evidence.comparison:
        text += ": not measured"
    link = f" ([job]({addresses.job(job.id)}))" if job else ""
    return table_row(
        [name + ("" if evidence.required else " (advisory)"), f"{_symbol(evidence.standing)} {text}{link}"]
    )


def _table(evidence: Evidence, addresses: Addresses, room: int, stands_alone: bool) -> str:
    comparison, selection, job = evidence.comparison, evidence.selection, evidence.job
    assert comparison
    assert selection

    def history(row: Row) -> str:
        return addresses.series(row.benchmark, row.params, row.metric, row.testbed)

    after = []
    if job and job.state != "done":
        after.append(f"Measuring again gave no result, so the earlier one stands: {_quote(job.error or '')}")
    if command := reproduction(comparison, job.work.ref if job else None):
        after += ["To reproduce it on a machine of this testbed:", code_block(command, "sh")]
    which = {
        "base": selection.base,
        "head": selection.head,
        "testbed": selection.testbed,
        "head_run": selection.head_run,
    }
    if len(link := addresses.page("compare", **which)) <= LONGEST_LINK:
        after.append(f"[Full report]({link})")
    ending = "\n\n".join(after)
    title = (
        ""
        if stands_alone
        else f"{_quote(str(evidence.testbed), 40)}{'' if evidence.required else ' (advisory)'}"
    )
    table = render_markdown(
        comparison, max_bytes=room - len(ending.encode()) - 2, title=title, history=history
    )
    return f"{table}\n{ending}"


def _closing(push: Push, evidence: Sequence[Evidence], addresses: Addresses) -> list[str]:
    parts = [f"[Every push]({addresses.pull_request(push.number)})"] if push.number else []
    if push.standing in ("fail", "incomplete", "cancelled") and push.is_current and not push.in_merge_queue:
        again = "`/holdpace run [pattern]` measures again, and " * any(each.job for each in evidence)
        parts.append(f"With write access, {again}`/holdpace accept REASON` lets this commit pass.")
    return [f"<sub>{' · '.join(parts)}</sub>"] if parts else []


def _symbol(standing: Standing) -> str:
    return _SYMBOLS.get(standing, _WAITING)


def _quote(text: str, max_length: int = 200) -> str:
    return code_span(one_line(text, max_length))
