"""Opening the database, with its tables brought up to date."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.exc import DBAPIError

from holdpace.errors import HoldpaceError
from holdpace.text import one_line
from holdpace_service.resources import resource_folder
from holdpace_service.storage.database import Database, DatabaseSettings, take_turn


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
    """In one transaction and under a lock, so that processes may start at the same moment."""
    config = Config()
    config.set_main_option("script_location", str(resource_folder("migrations")).replace("%", "%%"))
    with database.writing() as connection:
        take_turn(connection, b"migr", 0)
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise HoldpaceError(
                f"the database {database} was written by a newer holdpace or by another program: {error}"
            ) from error
