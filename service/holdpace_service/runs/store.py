"""Loading stored runs, and trimming old ones."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, RowMapping, select, update

from holdpace.schema import UploadedRun
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit
from holdpace_service.runs.documents import pack_run, read_document, unpack_run
from holdpace_service.runs.renames import read_renames, with_new_names
from holdpace_service.runs.tables import IN_PROJECT, run_documents, runs
from holdpace_service.storage.bulk import Lookup
from holdpace_service.storage.columns import lookup_key

_COUNTING = select(runs.c.id).where(IN_PROJECT, ~runs.c.excluded)
_PARENTS = Lookup(_COUNTING.add_columns(runs.c.parents), runs.c.commit_id)
_DOCUMENTS = Lookup(
    _COUNTING.add_columns(runs.c.testbed, run_documents.c.document).join(run_documents), runs.c.commit_id
)


def trim_run(connection: Connection, project: Project, name: str) -> bool:
    """Drop a run's iterations and logs. False if that was done before, or there is no such run.

    The history and every verdict stay: the samples are kept, and so are the iterations of a paired run,
    which are the blocks that it is judged by. So is the digest: the original can still be sent again.
    """
    mark = update(runs).where(run_named(project, name), ~runs.c.trimmed).values(trimmed=True)
    run_id = connection.scalar(mark.returning(runs.c.id))
    if run_id is None:
        return False
    run = read_document(connection, run_id)
    connection.execute(update(runs).filter_by(id=run_id).values(content_digest=run.digest()))
    is_paired = run.paired
    for side in (side for result in run.results for side in (result, result.base) if side):
        side.log = None
        for metric in () if is_paired else side.metrics:
            metric.iterations = None
    connection.execute(update(run_documents).filter_by(run_id=run_id).values(document=pack_run(run)))
    return True


def find_run(connection: Connection, project: Project, name: str) -> UploadedRun | None:
    """As it was uploaded."""
    document = connection.scalar(select(run_documents.c.document).join(runs).where(run_named(project, name)))
    return unpack_run(document) if document else None


def find_run_to_compare(connection: Connection, project: Project, name: str) -> UploadedRun | None:
    """With its benchmarks under today's names."""
    run = find_run(connection, project, name)
    return run and with_new_names(run, read_renames(connection, project))


def runs_of_commit(
    connection: Connection, project: Project, commit: Commit, testbed: str | None
) -> list[UploadedRun]:
    """Under today's names, without the excluded, and as they arrived, which no sender can choose."""
    rows = sorted(_DOCUMENTS.rows(connection, commit.spellings, project=project.id))
    found = [unpack_run(document) for _, own, document in rows if testbed in (None, own)]
    new_names = read_renames(connection, project) if found else {}
    return [with_new_names(run, new_names) for run in found]


def parents_of(connection: Connection, project: Project, commit: Commit) -> list[str]:
    """As the commit's runs name them, the first parent first."""
    rows = sorted(_PARENTS.rows(connection, commit.spellings, project=project.id))
    return list(dict.fromkeys(parent for _, parents in rows for parent in parents.split()))


def recent_runs(connection: Connection, project: Project, limit: int) -> Sequence[RowMapping]:
    query = select(runs).where(runs.c.project_id == project.id).order_by(runs.c.id.desc()).limit(limit)
    return connection.execute(query).mappings().all()


def run_named(project: Project, name: str) -> ColumnElement[bool]:
    return (runs.c.project_id == project.id) & (runs.c.name_key == lookup_key(name))
