"""A newest point that stands out is no alert. But an agent can settle it at once."""

from datetime import UTC, datetime, timedelta

import numpy as np
from sqlalchemy import Connection, select

from holdpace.api.alerts import AlertRow
from holdpace.api.jobs import Job
from holdpace.comparison import Row
from holdpace.statistics.robust import median
from holdpace_service.alerts.grouping import Filing
from holdpace_service.alerts.pair_jobs import answers_of, work_for
from holdpace_service.alerts.scan import Survey
from holdpace_service.alerts.store import lock_alerts
from holdpace_service.history.window import read_window
from holdpace_service.jobs.fleet import online_testbeds
from holdpace_service.jobs.queue import UNFINISHED, Priority, Watcher, add_job, watched_jobs
from holdpace_service.jobs.tables import jobs
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import resolve_commit
from holdpace_service.runs.timeline import just_after, position_of
from holdpace_service.storage.columns import lookup_key
from holdpace_service.storage.database import Database

_READER = TaskKind.read_probe
_FRESH_FOR = timedelta(days=14)
# A wide table with heavy tails has a suspect at most commits, and a GPU's time is dear.
_COMMITS_PER_VAIN_JOB = 10


def probe_suspects(database: Database, project: Project, survey: Survey, filing: Filing) -> None:
    """One job for a commit on a testbed, whatever comes of it. One that made no alert earns a pause."""
    testbed, columns = survey.testbed, survey.window.columns
    suspects = [row for row in survey.suspects if row.bad != row.good and not row.environment]
    alerted = {record.range.bad for record in filing.records}
    for bad in sorted({run.commit for run in columns[-2:] if run.time > datetime.now(UTC) - _FRESH_FOR}):
        if not (rows := [row for row in suspects if row.bad == bad and not filing.is_known(row)]):
            continue
        barring = {bad} | {run.commit for run in columns[-_COMMITS_PER_VAIN_JOB:]} - alerted
        with database.writing() as connection:
            lock_alerts(connection, project)
            if _may_probe(connection, project, testbed, barring):
                work = work_for(connection, project, "pair", rows)
                add_job(connection, project, work, testbed, Priority.alert, _watcher(testbed, bad))


def _watcher(testbed: str, commit: str) -> Watcher:
    # Only the first digits, because a commit's id may be lengthened later.
    return Watcher(_READER, lookup_key(testbed, commit[:6]).hex())


def _may_probe(connection: Connection, project: Project, testbed: str, barring: set[str]) -> bool:
    """Not beside another probe, nor after one of these commits."""
    earlier = jobs.c.watcher_subject.in_([_watcher(testbed, commit).subject for commit in barring])
    others = select(jobs.c.id).filter_by(project_id=project.id, testbed=testbed, watcher_kind=_READER)
    return testbed in online_testbeds(connection, project) and not connection.scalar(
        others.where(UNFINISHED | earlier).limit(1)
    )


def borne_out(connection: Connection, project: Project, subject: str) -> list[AlertRow]:
    done = [job for job in watched_jobs(connection, project, Watcher(_READER, subject)) if job.run]
    answers = answers_of(connection, project, done[-1]) if done else {}
    worse = [row for row in answers.values() if row.gated and row.outcome in ("regressed", "broken")]
    return _as_rows(connection, project, done[-1], worse) if worse else []


def _as_rows(connection: Connection, project: Project, job: Job, answers: list[Row]) -> list[AlertRow]:
    """At the history's own level, by which a recovery will be known. Pairs may sit at another."""
    testbed, ends = job.testbed or "", []
    for commit in (job.work.head, job.work.base or ""):
        place = position_of(connection, project, resolve_commit(connection, project, commit, "commit"))
        window = place and read_window(connection, project, testbed, 10, before=just_after(place))
        if not window or not window.columns:
            return []
        ends.append(window)
    (bad, good), past = (each.columns[-1] for each in ends), ends[1]
    levels = {
        each.key[1:4]: median(own[~np.isnan(own)]) for each, own in zip(past.series, past.values, strict=True)
    }
    rows = []
    for answer in answers:
        row = AlertRow(
            **answer.model_dump(
                include={"benchmark", "params", "metric", "unit", "better", "change", "low", "high"}
            ),
            kind="step" if answer.metric else "failure",
            testbed=testbed,
            status=None if answer.metric else answer.head_status,
            good=good.commit,
            good_at=good.time,
            bad=bad.commit,
            bad_at=bad.time,
            surely_good=good.commit,
            surely_bad=bad.commit,
            points=1,
            paired=answer.outcome,
            paired_change=answer.change,
        )
        if answer.metric:
            row.before, row.after = answer.base, answer.head
            if answer.change is not None and (level := levels.get(row.key[1:])):
                row.before, row.after = level, level * (1 + answer.change)
        rows.append(row)
    return rows
