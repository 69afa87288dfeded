"""The search that follows each change to a testbed's history. It holds no write lock while it computes."""

from collections.abc import Sequence

from sqlalchemy import Connection

from holdpace.api.alerts import AlertRow
from holdpace_service.alerts import store
from holdpace_service.alerts.commit_positions import Places
from holdpace_service.alerts.grouping import Filing
from holdpace_service.alerts.notifications.delivery import announce
from holdpace_service.alerts.outlier_probes import borne_out, probe_suspects
from holdpace_service.alerts.scan import Survey, take_survey
from holdpace_service.jobs.fleet import online_testbeds
from holdpace_service.outbox.store import Task, enqueue
from holdpace_service.outbox.worker import Context
from holdpace_service.projects.store import Project
from holdpace_service.storage.database import Database

# With an agent at hand a notification waits for its answer, but no longer than this.
_PATIENCE_SECONDS = 1800


def find_alerts(context: Context, task: Task) -> float | None:
    database, project = context.database, task.project
    with database.reading() as connection:
        survey = take_survey(connection, project, task.subject)
    filing = survey and _file(database, project, survey, survey.changes, survey.drifts)
    if survey and filing:
        probe_suspects(database, project, survey, filing)
    return 0 if survey and not filing else None


def read_probe(context: Context, task: Task) -> float | None:
    """A suspect that pairs bear out becomes an alert. Any other leaves no trace but its job."""
    with context.database.reading() as connection:
        rows = borne_out(connection, task.project, task.subject)
        survey = take_survey(connection, task.project, rows[0].testbed) if rows else None
    return 0 if survey and not _file(context.database, task.project, survey, rows, []) else None


def _file(
    database: Database,
    project: Project,
    survey: Survey,
    changes: Sequence[AlertRow],
    drifts: Sequence[AlertRow],
) -> Filing | None:
    """None if somebody changed an alert meanwhile, so that nothing was written."""
    with database.reading() as connection:
        revision, number = store.revision_of(connection, project), store.next_number(connection, project)
        records = store.records_since(connection, project, survey.since)
        rows = [*changes, *drifts, *survey.suspects, *(row for record in records for row in record.rows)]
        commits = [
            each
            for between in (*rows, *(each.range for each in records))
            for each in (between.good, between.bad)
        ]
        places = Places(connection, project, [*commits, *(row.recovered for row in rows if row.recovered)])
        at_hand = online_testbeds(connection, project)
    stored = {record.number: record.model_dump_json() for record in records}
    filing = Filing(survey, records, places, number)
    filing.file(changes, drifts)
    changed = [record for record in records if stored.get(record.number) != record.model_dump_json()]
    waiting = [record for record in records if record.is_open and record.inquiry == "waiting"]
    if changed or waiting:
        with database.writing() as connection:
            store.lock_alerts(connection, project)
            if store.revision_of(connection, project) != revision:
                return None
            for record in changed:
                store.save_record(connection, project, record, index=record.number in filing.joined)
            for record in waiting:
                enqueue(connection, project, *record.watcher)
            _announce(connection, project, filing, survey.testbed in at_hand)
    return filing


def _announce(connection: Connection, project: Project, filing: Filing, agent_at_hand: bool) -> None:
    for record in filing.created:
        if not record.historic:
            announce(connection, project, record.number, _PATIENCE_SECONDS * agent_at_hand)
