"""The tasks that turn changes in a testbed's history into alerts. They compute without a write lock."""

from collections.abc import Sequence

from holdpace.api.alerts import AlertRow
from holdpace_service.alerts import store
from holdpace_service.alerts.commit_positions import CommitPositions
from holdpace_service.alerts.grouping import Grouping
from holdpace_service.alerts.notifications.delivery import announce
from holdpace_service.alerts.outlier_probes import confirmed_rows, probe_outliers
from holdpace_service.alerts.scan import Scan, scan_history
from holdpace_service.jobs.fleet import online_testbeds
from holdpace_service.outbox.store import Task, enqueue
from holdpace_service.outbox.worker import Context
from holdpace_service.projects.store import Project
from holdpace_service.storage.database import Database

# If an agent is online, a notification waits for its paired measurement, but no longer than this.
_WAIT_FOR_PAIRS_SECONDS = 1800
_AGAIN_AT_ONCE = 0


def find_alerts(context: Context, task: Task) -> float | None:
    """Scan the history of the testbed that the task names, and open, extend or close alerts."""
    database, project = context.database, task.project
    with database.reading() as connection:
        scan = scan_history(connection, project, task.subject)
    if scan is None:
        return None
    grouping = _group_and_save(database, project, scan, scan.changes, scan.drifts)
    if grouping is None:
        return _AGAIN_AT_ONCE
    probe_outliers(database, project, scan, grouping)
    return None


def read_probe(context: Context, task: Task) -> float | None:
    """Turn an outlier into an alert if its probe confirms it. Otherwise only the probe's job remains."""
    with context.database.reading() as connection:
        rows = confirmed_rows(connection, task.project, task.subject)
        scan = scan_history(connection, task.project, rows[0].testbed) if rows else None
    if scan and _group_and_save(context.database, task.project, scan, rows, []) is None:
        return _AGAIN_AT_ONCE
    return None


def _group_and_save(
    database: Database,
    project: Project,
    scan: Scan,
    changes: Sequence[AlertRow],
    drifts: Sequence[AlertRow],
) -> Grouping | None:
    """Group rows into alerts, save the alerts that changed, and schedule triage and notifications.

    If somebody changed an alert meanwhile, it writes nothing and returns None.
    """
    with database.reading() as connection:
        revision, number = store.revision_of(connection, project), store.next_number(connection, project)
        records = store.records_since(connection, project, scan.since)
        rows = [*changes, *drifts, *scan.suspects, *(row for record in records for row in record.rows)]
        ranges = [*rows, *(record.range for record in records)]
        commits = [commit for between in ranges for commit in (between.good, between.bad)]
        positions = CommitPositions(
            connection, project, [*commits, *(row.recovered for row in rows if row.recovered)]
        )
        online = online_testbeds(connection, project)
    stored = {record.number: record.model_dump_json() for record in records}
    grouping = Grouping(scan, records, positions, number)
    grouping.assign(changes, drifts)
    changed = [record for record in records if stored.get(record.number) != record.model_dump_json()]
    waiting = [record for record in records if record.is_open and record.inquiry == "waiting"]
    if changed or waiting:
        with database.writing() as connection:
            store.lock_alerts(connection, project)
            if store.revision_of(connection, project) != revision:
                return None
            for record in changed:
                store.save_record(connection, project, record, index=record.number in grouping.joined)
            for record in waiting:
                enqueue(connection, project, *record.watcher)
            delay = _WAIT_FOR_PAIRS_SECONDS if scan.testbed in online else 0
            for record in grouping.created:
                if not record.historic:
                    announce(connection, project, record.number, delay)
    return grouping
