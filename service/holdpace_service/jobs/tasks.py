"""The queue's background task: expiring leases, and forgetting agents that are long gone."""

from datetime import UTC, datetime

from holdpace_service.jobs.fleet import forget_old_agents
from holdpace_service.jobs.leases import expire_jobs
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.store import Task
from holdpace_service.outbox.worker import Context, Handler


def _sweep(context: Context, task: Task) -> float:
    # If this task is late, the service was down. That time does not count against the agents.
    late = (datetime.now(UTC) - task.due_at).total_seconds()
    with context.database.writing() as connection:
        expire_jobs(connection, task.project, context.settings, task.due_at)
        forget_old_agents(connection, task.project)
    lease = context.settings.lease_seconds
    return lease if late > lease / 4 else lease / 4


HANDLERS = {TaskKind.sweep_jobs: Handler(_sweep, recurring=True)}
