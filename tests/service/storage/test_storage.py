"""Opening and migrating the database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from holdpace.errors import HoldpaceError
from holdpace_service.storage.columns import metadata
from holdpace_service.storage.database import Database
from holdpace_service.storage.migrate import migrate, upgrade
from tests.support.commands import holdpace
from tests.support.loopback import free_port
from tests.support.runs import BASE, run


def test_the_migrations_build_exactly_the_tables_of_the_code(api):
    with api.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_stored_runs_get_the_platform_that_new_ones_get(api):
    for card in ("H100", "A100"):
        api.post(run(BASE, {"a": 1}, environment={"gpu": card}))
    keys = text("SELECT platform_key FROM runs ORDER BY id")
    with api.database.writing() as connection:
        today = connection.scalars(keys).all()
        connection.execute(text("UPDATE runs SET platform_key = 'before'"))
        connection.execute(text("UPDATE alembic_version SET version_num = '10'"))
        upgrade(connection, "11")
        assert (connection.scalars(keys).all(), len(set(today))) == (today, 2)


def test_sqlite_uses_its_log_and_commits_durably(tmp_path):
    with (
        closing(Database(f"sqlite:///{tmp_path}/new/folder/a.db")) as database,
        database.reading() as connection,
    ):
        pragmas = [
            connection.scalar(text(f"PRAGMA {name}"))
            for name in ("journal_mode", "synchronous", "foreign_keys")
        ]
    assert pragmas == ["wal", 2, 1]


def test_processes_that_start_at_once_all_migrate(database_url):
    env = {"HOLDPACE_DATABASE_URL": database_url}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: holdpace("project", "create", name, env=env), "abc"))
    assert holdpace("project", "list", env=env).stdout == "".join(
        f"{name}\tprivate\tmain\n" for name in "abc"
    )


def test_a_database_of_a_newer_release_is_refused(database):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(HoldpaceError, match="newer holdpace"):
        migrate(database)


def test_a_database_from_before_the_first_release_is_refused_and_left_alone(database_url):
    with closing(Database(database_url)) as early:
        with early.writing() as connection:
            connection.execute(text("CREATE TABLE alembic_version AS SELECT '1' AS version_num"))
            for table in ("projects", "tokens", "runs"):
                connection.execute(text(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY)"))
        with pytest.raises(HoldpaceError, match=r"before release 0\.1\.0"):
            migrate(early)
        assert len(inspect(early.engine).get_table_names()) == 4


def test_a_current_database_opens_without_alembic_and_without_a_write(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/holdpace.db")) as database:
        migrate(database)
        env = {"HOLDPACE_DATABASE_URL": str(database), "PYTHONPROFILEIMPORTTIME": "1"}
        with database.writing():
            assert "alembic" not in holdpace("project", "list", env=env).stderr


def test_the_default_database_is_in_the_users_data_folder(tmp_path):
    holdpace("project", "create", "engine")
    assert (tmp_path / "data/holdpace/holdpace.db").exists()
    assert "already exists" in holdpace("project", "create", "engine", status=2).stderr
    assert "name: must be 1 to 100 letters" in holdpace("project", "create", "a/b", status=2).stderr
    assert (
        "no project named 'x'"
        in holdpace("token", "create", "--project", "x", "--role", "read", status=2).stderr
    )


def test_a_database_that_cannot_be_used_is_named_without_its_password(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, " * 100)
    for url, words in [
        (f"postgresql://me:s3cret@127.0.0.1:{free_port()}/x", "cannot use the database postgresql"),
        (f"sqlite:///{tmp_path}/notes.txt", "file is not a database"),
        ("postgresql://me:a@s3cret@127.0.0.1/x", "write an @ in the password as %40"),
        ("mysql://me:s3cret@127.0.0.1/x", "must be sqlite:///PATH or postgresql://"),
    ]:
        message = holdpace("project", "list", env={"HOLDPACE_DATABASE_URL": url}, status=2).stderr
        assert words in message
        assert "s3cret" not in message


def test_health_and_the_description_of_the_api(api):
    assert api.http.get("/healthz").json() == {"status": "ok"}
    described = api.http.get("/openapi.json").json()
    upload = described["paths"]["/api/v1/projects/{project}/runs"]["post"]
    name = upload["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    assert sorted(described["components"]["schemas"][name]["required"]) == [
        "branch",
        "commit",
        "id",
        "results",
        "testbed",
    ]
    assert {"200", "201", "409", "413", "422"} <= upload["responses"].keys()
