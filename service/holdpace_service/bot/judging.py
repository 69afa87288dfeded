"""From the testbeds' evidence to one standing, which the check and the comment then carry."""

from collections import Counter
from typing import get_args

from sqlalchemy import Connection, func

from holdpace.comparison import Outcome
from holdpace.pulls import Acceptance, Flagged, Push, Standing
from holdpace.text import count
from holdpace_service.bot.evidence import Evidence, gather
from holdpace_service.bot.pushes import judge_soon, measure
from holdpace_service.bot.records import FLAGGED, find_pushes, heads_of, update_push
from holdpace_service.bot.tables import pushes
from holdpace_service.bot.wording import write_report
from holdpace_service.outbox.store import Task, enqueue
from holdpace_service.outbox.worker import Context
from holdpace_service.projects.store import Project
from holdpace_service.web.addresses import Addresses

# Nothing is final while a required testbed is still to be heard.
_FIRST_THAT_HOLDS: tuple[Standing, ...] = (
    "unapproved",
    "running",
    "queued",
    "fail",
    "incomplete",
    "cancelled",
    "pass",
)
# Without a forge, no pull request is ever known to be closed.
_JUDGED_AGAIN = 200
_BLOCKING = ("broken", "regressed", "missing", "incomparable")


def judge_push(context: Context, task: Task) -> None:
    project = task.project
    with context.database.reading() as connection:
        [push] = find_pushes(connection, project, pushes.c.id == int(task.subject))
        evidence = gather(connection, project, push, context.settings)
        required = [each for each in evidence if each.required]
        push.flagged = _flagged(required)
        found = {each.standing for each in required}
        push.standing = next((standing for standing in _FIRST_THAT_HOLDS if standing in found), "incomplete")
        if push.in_merge_queue and push.flagged and all(each.comparison for each in required):
            push.acceptance = _accepted_before(connection, project, push)
    if push.acceptance and push.standing != "pass":
        push.standing = "accepted"
    push.summary = _summary(push.standing, required)
    report = write_report(push, evidence, Addresses(context.settings.public_url, project.name))
    flagged = FLAGGED.dump_json(push.flagged).decode()
    with context.database.writing() as connection:
        update_push(
            connection, push, standing=push.standing, summary=push.summary, flagged=flagged, report=report
        )
        if push.acceptance:
            update_push(connection, push, accepted_cases=func.coalesce(pushes.c.accepted_cases, flagged))
        enqueue(connection, project, "send_check", push.head)
        if not push.in_merge_queue:
            enqueue(connection, project, "send_comment", str(push.number))


def judge_open_pushes(context: Context, task: Task) -> None:
    """After a change to what gates them."""
    with context.database.writing() as connection:
        for push in find_pushes(connection, task.project, pushes.c.is_current)[:_JUDGED_AGAIN]:
            if push.ref:
                measure(connection, task.project, push, "untried")
            judge_soon(connection, task.project, push)


def _flagged(evidence: list[Evidence]) -> list[Flagged]:
    rows = (row for each in evidence if each.comparison for row in each.comparison.rows)
    return [Flagged(**dict(row)) for row in rows if row.gated and row.outcome in _BLOCKING]


def _accepted_before(connection: Connection, project: Project, push: Push) -> Acceptance | None:
    """What was accepted on a pull request must not stop it again in the merge queue. Anything else does."""
    heads = heads_of(connection, project, push.number) if push.number else []
    acceptance = heads[0].acceptance if heads else None
    known = {(row.key, row.outcome) for row in acceptance.rows} if acceptance else set()
    return acceptance if all((row.key, row.outcome) in known for row in push.flagged) else None


def _summary(standing: Standing, required: list[Evidence]) -> str:
    """It holds no users' text, because a status line has no way to quote any."""
    tally = Counter(
        row.outcome for each in required if each.comparison for row in each.comparison.rows if row.gated
    )
    counts = ", ".join(
        f"{tally[name]:,} {name.replace('_', ' ')}" for name in get_args(Outcome) if tally[name]
    )
    silent = sum(each.comparison is None for each in required)
    if standing in ("queued", "running"):
        done = (
            f"{len(required) - silent} of {count(len(required), 'testbed')} done" if len(required) > 1 else ""
        )
        return ": ".join(filter(None, ("Measuring" if standing == "running" else "Queued", done)))
    if standing == "unapproved":
        return "Waiting for a maintainer to approve this commit"
    gaps = f"no result from {count(silent, 'testbed')}" if silent else ""
    return f"{standing.capitalize()}: {'; '.join(filter(None, (gaps, counts))) or 'nothing was measured'}"
