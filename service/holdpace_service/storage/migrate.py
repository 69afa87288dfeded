"""Opening the database, with its tables brought up to date."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import DBAPIError

from holdpace.errors import HoldpaceError
from holdpace.files import naming
from holdpace.text import one_line
from holdpace_service.resources import resource_folder
from holdpace_service.storage.database import Database, DatabaseSettings, take_turn

VERSION_TABLE = "alembic_version"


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
    with naming(f"the database {database}"), database.writing() as connection:
        upgrade(connection, "head")


def upgrade(connection: Connection, revision: str) -> None:
    """In the caller's writing transaction and under a lock, so that processes may start at one moment."""
    take_turn(connection, b"migr", 0)
    try:
        command.upgrade(_config(connection), revision)
    except CommandError as error:
        raise HoldpaceError(f"it was written by a newer holdpace or by another program: {error}") from error


def revision_of(connection: Connection) -> str | None:
    """Which release's tables the database has."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision


@cache
def newest_revision() -> str | None:
    return ScriptDirectory.from_config(_config()).get_current_head()


def _config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(resource_folder("migrations")).replace("%", "%%"))
    return config
