"""Judging a push: from the testbeds' results to the one standing that the check and the comment show."""

from datetime import UTC, datetime

from sqlalchemy import Connection, case, func, or_, update

from holdpace.api.pulls import Acceptance, Flagged, Push, Standing
from holdpace.comparison.caveats import STAND_IN_CAVEAT, STAND_INS_CAVEAT, caveats
from holdpace.comparison.gaps import Gap
from holdpace.comparison.verdict import counts, left_out_text
from holdpace.text import count
from holdpace_service.bot import doubts, withdrawal
from holdpace_service.bot.acceptances import covers, still_holds
from holdpace_service.bot.comment import write_report
from holdpace_service.bot.pushes import cancel_unwanted, judge_soon, lock_pushes, measure
from holdpace_service.bot.store import FLAGGED, find_pushes, heads_of
from holdpace_service.bot.tables import pushes
from holdpace_service.bot.testbed_results import (
    TestbedResult,
    gather_results,
    lacks_due_cases,
    unmeasured_cases,
)
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.store import Task, enqueue
from holdpace_service.outbox.worker import Context
from holdpace_service.projects.store import Project
from holdpace_service.settings import ServiceSettings
from holdpace_service.storage.database import Database
from holdpace_service.web.addresses import Addresses

# A push has the first of these that a required testbed has. So nothing is final while one is still due.
_STANDING_PRECEDENCE: tuple[Standing, ...] = (
    "unapproved",
    "running",
    "queued",
    "fail",
    "incomplete",
    "cancelled",
    "pass",
)
# Limits the re-judging without a forge, where no pull request is ever known to be closed.
_JUDGED_AGAIN = 200
# An acceptance is for the rows that were shown when it came, even if it came during this judgement.
_KEEP_ACCEPTED = {
    "accepted_cases": case(
        (pushes.c.accepted_at.is_not(None), func.coalesce(pushes.c.accepted_cases, pushes.c.flagged))
    )
}


def judge_push(context: Context, task: Task) -> float | None:
    """Work out a push's standing and report, store them, and have the check and the comment sent."""
    project, push_id = task.project, int(task.subject)
    this = pushes.c.id == push_id, pushes.c.imported_at.is_(None)
    with context.database.reading() as connection:
        seen_doubts = doubts.count_doubts(connection, project, push_id)
        if not (to_judge := find_pushes(connection, project, *this)):
            return None
        [push] = to_judge
        results = gather_results(connection, project, push, context.settings)
        required = [each for each in results if each.required]
        push.flagged = _flagged(required)
        found = {each.standing for each in required}
        push.standing = next(
            (standing for standing in _STANDING_PRECEDENCE if standing in found), "incomplete"
        )
        lacks_cases = lacks_due_cases(connection, project, results)
        if push.standing == "pass" and lacks_cases:
            push.standing = "incomplete"
        only_rows_block = all(each.standing == "pass" or _flagged([each]) for each in required)
        if push.in_merge_queue and push.flagged and only_rows_block:
            push.acceptance = _accepted_before(connection, project, push)
    comparisons = [each.comparison for each in required if each.comparison]
    if (
        push.standing != "pass"
        and push.acceptance
        and still_holds(push.acceptance, push.flagged, comparisons)
    ):
        push.standing = "accepted"
    push.summary = _summary(push, results, lacks_cases)
    report = write_report(push, results, Addresses(context.settings.public_url, project.name))
    flagged = FLAGGED.dump_json(push.flagged).decode()
    with context.database.writing() as connection:
        is_up_to_date = doubts.settle_doubts(connection, project, push_id, seen_doubts)
        if push.standing in withdrawal.GREEN:
            if withdrawal.is_withheld(connection, project, push):
                push.standing, push.summary, report = "incomplete", withdrawal.SUMMARY, withdrawal.REPORT
            elif not is_up_to_date or doubts.is_unread(connection, project, push):
                return doubts.GRACE_SECONDS
            elif push.is_current and (left := _seconds_to_end_of_mute(results)) is not None:
                enqueue(
                    connection, project, TaskKind.withdraw_pass, task.subject, left + doubts.GRACE_SECONDS
                )
        judged = {"standing": push.standing, "summary": push.summary, "flagged": flagged, "report": report}
        if not connection.execute(update(pushes).where(*this).values(judged | _KEEP_ACCEPTED)).rowcount:
            return None  # An import brought its verdict meanwhile.
        enqueue(connection, project, TaskKind.send_check, push.head)
        sharing = find_pushes(connection, project, pushes.c.head == push.head, pushes.c.is_current)
        for number in sorted({str(each.number) for each in (push, *sharing) if not each.in_merge_queue}):
            enqueue(connection, project, TaskKind.send_comment, number)
    return _seconds_to_next_judgement(push, results, context.settings) if push.is_current else None


def judge_open_pushes(context: Context, task: Task) -> None:
    """Judge the current pushes again, after a change to the testbeds, rules or mutes."""
    # Apart, so that it holds even if the rest hangs.
    with context.database.writing() as connection:
        doubts.doubt(connection, task.project)
    with context.database.writing() as connection:
        lock_pushes(connection, task.project)
        for index, push in enumerate(find_pushes(connection, task.project, pushes.c.is_current)):
            if push.ref:
                cancel_unwanted(connection, task.project, push)
                measure(connection, task.project, push, "untried")
            if push.ref or index < _JUDGED_AGAIN:
                judge_soon(connection, task.project, push)


def judge_pushes_awaiting_base(database: Database, project: Project) -> None:
    """Have the pushes judged that wait for a base or passed without it: other commits decide those."""
    signs = Gap.LATE_BASE.reason, STAND_IN_CAVEAT, STAND_INS_CAVEAT
    waits = pushes.c.standing.in_(["incomplete", "pass"]), or_(*map(pushes.c.summary.contains, signs))
    with database.reading() as connection:
        waiting = find_pushes(connection, project, pushes.c.is_current, *waits)
    if waiting:
        with database.writing() as connection:
            for push in waiting:
                judge_soon(connection, project, push)


def _seconds_to_next_judgement(
    push: Push, results: list[TestbedResult], settings: ServiceSettings
) -> float | None:
    """Choose when to judge a push again, or None for never.

    No event announces the end of a mute, a run of a stand-in, or the end of the wait for an upload.
    """
    is_recent = (datetime.now(UTC) - push.seen_at).total_seconds() < 2 * settings.queue_timeout_seconds
    depends_on_uploads = any(
        each.standing in ("queued", "incomplete") or (each.comparison and each.comparison.baselines)
        for each in results
        if not each.job
    )
    if is_recent and depends_on_uploads:
        return settings.poll_seconds
    return _seconds_to_end_of_mute(results)


def _seconds_to_end_of_mute(results: list[TestbedResult]) -> float | None:
    rows = (row for each in results if each.comparison for row in each.comparison.rows)
    ends = [row.muted.until for row in rows if row.muted and row.muted.until]
    return (min(ends) - datetime.now(UTC)).total_seconds() if ends else None


def _flagged(results: list[TestbedResult]) -> list[Flagged]:
    """List the rows, and the geometric means, that keep the verdicts from pass."""
    comparisons = [each.comparison for each in results if each.comparison]
    rows = [row for each in comparisons for row in (*each.rows, *each.means)]
    # Where the mean waits for another look, every row does, and the mean stands for them.
    return [
        Flagged(
            **dict(row),
            fingerprint=row.output_change.fingerprint if row.output_change and not row.metric else None,
        )
        for row in rows
        if row.blocks and not (row.remeasure and row.outcome == "unchanged")
    ]


def _accepted_before(connection: Connection, project: Project, push: Push) -> Acceptance | None:
    """Find the pull request's acceptance, if it covers all that is flagged in the merge queue."""
    heads = heads_of(connection, project, push.number) if push.number else []
    acceptance = heads[0].acceptance if heads else None
    return acceptance if acceptance and covers(acceptance, push.flagged) else None


def _summary(push: Push, results: list[TestbedResult], lacks_cases: bool) -> str:
    """Write the check's one-line summary. It holds no users' text, which a status line cannot quote."""
    standing, required = push.standing, [each for each in results if each.required]
    if push.ignored and standing == "pass" and not any(each.comparison for each in required):
        return f"Pass: only ignored paths changed; {count(push.ignored.benchmarks, 'benchmark')} left out"
    without_result = len([each for each in required if each.comparison is None and each.standing != "pass"])
    if standing in ("queued", "running"):
        state = "Measuring" if standing == "running" else "Queued"
        if len(required) <= 1:
            return state
        return f"{state}: {len(required) - without_result} of {count(len(required), 'testbed')} done"
    if standing == "unapproved":
        return "Waiting for a maintainer to approve this commit"
    comparisons = [each.comparison for each in required if each.comparison]
    rows = [row for each in comparisons for row in each.rows]
    means = [mean for each in comparisons for mean in each.means]
    reasons = [each.reason for each in comparisons if each.reason and standing == "incomplete"]
    if standing == "incomplete" and lacks_cases:
        reasons.append(
            "cases that are due run only on other testbeds: start an agent there, then measure again"
        )
    left_out = sum(sum(each.left_out.values()) for each in comparisons)
    unmeasured = len(unmeasured_cases(results))
    parts = [
        *([f"no result from {count(without_result, 'testbed')}"] if without_result else []),
        *reasons[:1],
        *counts(rows, means, named=False),
        *caveats(rows, means, named=False),
        *([STAND_IN_CAVEAT] if any(each.baselines for each in comparisons) else []),
        *([left_out_text(left_out)] if left_out else []),
        *([f"{count(unmeasured, 'due case')} measured on no testbed"] if unmeasured else []),
    ]
    return f"{standing.capitalize()}: {'; '.join(parts) or 'nothing was measured'}"
