"""Opening the database, with its tables brought up to date."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache

from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import DBAPIError

from holdpace.errors import HoldpaceError
from holdpace.files import naming
from holdpace.text import one_line
from holdpace_service.resources import resource_folder
from holdpace_service.storage.database import Database, DatabaseSettings, advisory_lock

VERSION_TABLE = "alembic_version"
# Builds from before the first release gave this id to other tables.
_UNRELEASED = "1"


@contextmanager
def open_database() -> Iterator[Database]:
    """The database that `HOLDPACE_DATABASE_URL` names, migrated."""
    with closing(Database(DatabaseSettings.load().database_url)) as database:
        try:
            migrate(database)
            yield database
        except DBAPIError as error:
            raise HoldpaceError(
                f"cannot use the database {database}: {one_line(str(error.orig), 400)}"
            ) from error


def migrate(database: Database) -> None:
    """Bring the tables up to the newest revision. A current database is only read."""
    with naming(f"the database {database}"):
        with database.reading() as connection:
            if revision_of(connection) == newest_revision():
                return
        with database.writing() as connection:
            upgrade(connection, "head")


def upgrade(connection: Connection, revision: str) -> None:
    """Migrate to a revision in the caller's writing transaction. A lock lets processes start together."""
    # Slow to import, and seldom needed.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    advisory_lock(connection, b"migr", 0)
    if _UNRELEASED in (revision, revision_of(connection)):
        raise HoldpaceError(
            "it was written by a holdpace from before release 0.1.0, or by another program, and cannot be "
            "migrated: name a new database in HOLDPACE_DATABASE_URL, and upload the runs again"
        )
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(resource_folder("migrations")).replace("%", "%%"))
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise HoldpaceError(f"it was written by a newer holdpace or by another program: {error}") from error


def revision_of(connection: Connection) -> str | None:
    """Read the revision of the database's tables. None for an empty database."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision


@cache
def newest_revision() -> str:
    """Find this release's revision from the migrations' names, `v<revision>_<subject>.py`."""
    files = resource_folder("migrations").glob("versions/v*_*.py")
    return str(max(int(file.name[1:].partition("_")[0]) for file in files))
