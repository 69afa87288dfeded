"""What each testbed has to say about a push."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, select

from holdpace.api.jobs import Job
from holdpace.api.pulls import Push, Standing
from holdpace.comparison import Comparison
from holdpace.schema import UploadedRun
from holdpace_service.bot.pushes import latest_by_testbed, needs_approval, watcher_of
from holdpace_service.bot.store import find_pushes
from holdpace_service.bot.tables import pushes
from holdpace_service.comparisons.selection import Selection, base_of, compare_stored
from holdpace_service.jobs.fleet import gets_jobs, list_testbeds
from holdpace_service.jobs.queue import watched_jobs
from holdpace_service.jobs.reports import made_by_jobs
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import resolve_commit
from holdpace_service.runs.store import runs_of_commit
from holdpace_service.runs.tables import runs
from holdpace_service.settings import ServiceSettings


@dataclass(frozen=True)
class Evidence:
    """`testbed` is None while any agent may take the job. `job` is the latest, whatever came of it."""

    testbed: str | None
    required: bool
    standing: Standing
    job: Job | None = None
    comparison: Comparison | None = None
    selection: Selection | None = None


def gather(connection: Connection, project: Project, push: Push, settings: ServiceSettings) -> list[Evidence]:
    """Where a project names no testbeds, all that report are required. Elsewhere a stranger is advisory."""
    declared = {testbed.name: testbed for testbed in list_testbeds(connection, project)}
    jobs = watched_jobs(connection, project, watcher_of(push))
    latest = {
        name: job
        for name, job in latest_by_testbed(jobs).items()
        if gets_jobs(name, declared.values()) or (job.run and name not in declared)
    }
    commit = resolve_commit(connection, project, push.head, "head")
    of_head = runs_of_commit(connection, project, commit, None)
    counting, uploads = {run.id for run in of_head}, _uploads(connection, project, push, of_head)
    # Without a forge there is no `ref`, and there are no jobs.
    awaits_jobs = push.ref is not None and not declared and not jobs
    names: list[str | None] = [*declared, *latest, *[None] * awaits_jobs, *uploads]

    def of(name: str | None) -> Evidence:
        testbed = declared.get(name or "")
        required = testbed.required if testbed else not declared
        job = latest.get(name)
        if job and not job.ended:
            return Evidence(name, required, "running" if job.state == "running" else "queued", job)
        selection = None
        results = (each.run for each in reversed(jobs) if each.testbed == name and each.run in counting)
        if job and (run := next(results, None)):
            selection = Selection(head_run=run)
        elif name in uploads and not job and not (push.ref and testbed and not testbed.uploaded):
            selection = Selection(base=base_of(uploads[name]), head=push.head, testbed=name)
        if selection:
            comparison = compare_stored(connection, project, selection)
            return Evidence(name, required, comparison.verdict, job, comparison, selection)
        return Evidence(
            name, required, _without_results(push, job, bool(testbed and testbed.uploaded), settings), job
        )

    return [of(name) for name in dict.fromkeys(names)]


def _without_results(push: Push, job: Job | None, is_uploaded: bool, settings: ServiceSettings) -> Standing:
    if job:
        return "cancelled" if job.state == "cancelled" else "incomplete"
    if not push.is_current:
        return "cancelled"
    if is_uploaded:
        waited = datetime.now(UTC) - push.seen_at
        return "queued" if waited < timedelta(seconds=settings.queue_timeout_seconds) else "incomplete"
    return "unapproved" if needs_approval(push) else "incomplete"


def _uploads(
    connection: Connection, project: Project, push: Push, of_head: list[UploadedRun]
) -> dict[str | None, list[UploadedRun]]:
    """By testbed, the runs of the head that the project's own CI made for this push."""
    others = made_by_jobs(connection, project, [run.id for run in of_head])
    same_head = pushes.c.number == push.number, pushes.c.head == push.head, pushes.c.ref.is_not(None)
    if find_pushes(connection, project, *same_head, pushes.c.id < push.id):
        # What came before was measured for another target branch.
        early = runs.c.pull_request == push.number, runs.c.received_at < push.seen_at
        others.update(connection.scalars(select(runs.c.name).where(runs.c.project_id == project.id, *early)))
    found: dict[str | None, list[UploadedRun]] = {}
    for run in (run for run in of_head if run.id not in others):
        of_its_branch = run.pull_request is None and run.branch == push.branch and not push.from_fork
        if push.in_merge_queue or run.pull_request == push.number or of_its_branch:
            found.setdefault(run.testbed, []).append(run)
    return found
