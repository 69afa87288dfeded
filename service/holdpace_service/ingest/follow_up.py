"""What follows from newly stored runs. It is asked for in the transaction that stores them."""

from collections.abc import Sequence

from sqlalchemy import Connection

from holdpace.schema import UploadedRun
from holdpace_service.history.index import search_history
from holdpace_service.housekeeping.tags import index_tags
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.store import enqueue
from holdpace_service.projects.store import Project


def follow_up(connection: Connection, project: Project, runs: Sequence[UploadedRun]) -> None:
    index_tags(connection, project, runs)
    on_default = (run for run in runs if run.branch == project.default_branch and run.pull_request is None)
    for testbed in sorted({run.testbed for run in on_default if not run.paired}):
        search_history(connection, project, testbed)
    for number in sorted({run.pull_request for run in runs if run.pull_request}):
        enqueue(connection, project, TaskKind.read_pull_request, str(number))
