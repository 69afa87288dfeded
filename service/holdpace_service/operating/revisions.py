"""Which release's tables a database has."""

from functools import cache

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, inspect, text

from holdpace.errors import HoldpaceError
from holdpace_service.resources import resource_folder
from holdpace_service.storage.database import take_turn

VERSION_TABLE = "alembic_version"


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision


@cache
def newest_revision() -> str | None:
    return ScriptDirectory.from_config(_config()).get_current_head()


def upgrade(connection: Connection, revision: str) -> None:
    """Within the caller's writing transaction."""
    take_turn(connection, b"migr", 0)
    try:
        command.upgrade(_config(connection), revision)
    except CommandError as error:
        raise HoldpaceError(f"it was written by a newer holdpace or by another program: {error}") from error


def _config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(resource_folder("migrations")).replace("%", "%%"))
    return config
