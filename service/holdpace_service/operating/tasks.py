"""The background task that prunes old data every hour, if a retention period is set."""

import time

from holdpace_service.operating.retention import prune
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.store import Task
from holdpace_service.outbox.worker import Context, Handler

_EVERY_SECONDS = 3600
# A backlog of years is pruned in bursts of this length, with equally long pauses between them.
_BURST_SECONDS = 5


def _prune(context: Context, task: Task) -> float:
    if days := context.settings.retention_days:
        deadline = time.monotonic() + _BURST_SECONDS
        for _ in prune(context.database, task.project, days):
            if time.monotonic() > deadline:
                return _BURST_SECONDS
    return _EVERY_SECONDS


HANDLERS = {TaskKind.prune: Handler(_prune, recurring=True)}
