"""Each testbed's result for a push, from its jobs or from the project's own uploads."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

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
from holdpace_service.runs.listing import run_names_received_before
from holdpace_service.runs.store import runs_of_commit
from holdpace_service.settings import ServiceSettings


@dataclass(frozen=True)
class TestbedResult:
    """What one testbed says about a push.

    `testbed` is None while any agent may take the job. `job` is the latest one, however it ended.
    """

    testbed: str | None
    required: bool
    standing: Standing
    job: Job | None = None
    comparison: Comparison | None = None
    selection: Selection | None = None


def gather_results(
    connection: Connection, project: Project, push: Push, settings: ServiceSettings
) -> list[TestbedResult]:
    """Collect a push's result on each testbed that was declared, got a job or uploaded a run.

    If the project declares no testbeds, all are required. Otherwise an undeclared one is advisory.
    """
    declared = {testbed.name: testbed for testbed in list_testbeds(connection, project)}
    jobs = watched_jobs(connection, project, watcher_of(push))
    latest = {
        name: job
        for name, job in latest_by_testbed(jobs).items()
        if gets_jobs(name, declared.values()) or (job.run and name not in declared)
    }
    commit = resolve_commit(connection, project, push.head, "head")
    of_head = runs_of_commit(connection, project, commit, None)
    not_excluded = {run.id for run in of_head}
    uploads = _uploads(connection, project, push, of_head)
    # Without a forge there is no `ref`, and there are no jobs.
    any_testbed = [None] if push.ref is not None and not declared and not jobs else []
    names: list[str | None] = [*declared, *latest, *any_testbed, *uploads]

    def result_on(name: str | None) -> TestbedResult:
        testbed = declared.get(name or "")
        required = testbed.required if testbed else not declared
        job = latest.get(name)
        if job and not job.ended:
            return TestbedResult(name, required, "running" if job.state == "running" else "queued", job)
        selection = None
        job_runs = (each.run for each in reversed(jobs) if each.testbed == name and each.run in not_excluded)
        if job and (run := next(job_runs, None)):
            selection = Selection(head_run=run)
        elif name in uploads and not job and not (push.ref and testbed and not testbed.uploaded):
            selection = Selection(base=base_of(uploads[name]), head=push.head, testbed=name)
        if selection:
            comparison = compare_stored(connection, project, selection)
            return TestbedResult(name, required, comparison.verdict, job, comparison, selection)
        is_uploaded = testbed is not None and testbed.uploaded
        return TestbedResult(name, required, _without_results(push, job, is_uploaded, settings), job)

    return [result_on(name) for name in dict.fromkeys(names)]


def _without_results(push: Push, job: Job | None, is_uploaded: bool, settings: ServiceSettings) -> Standing:
    """Choose the standing of a testbed that has no run to compare."""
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
    """Group by testbed the runs of the head that the project's own CI made for this push."""
    others = made_by_jobs(connection, project, [run.id for run in of_head])
    same_head = pushes.c.number == push.number, pushes.c.head == push.head, pushes.c.ref.is_not(None)
    if push.number and find_pushes(connection, project, *same_head, pushes.c.id < push.id):
        # What came before was measured for another target branch.
        others.update(run_names_received_before(connection, project, push.number, push.seen_at))
    found: dict[str | None, list[UploadedRun]] = {}
    for run in (run for run in of_head if run.id not in others):
        of_its_branch = run.pull_request is None and run.branch == push.branch and not push.from_fork
        if push.in_merge_queue or run.pull_request == push.number or of_its_branch:
            found.setdefault(run.testbed, []).append(run)
    return found
