"""A real PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.loopback import free_port
from tests.support.needs import lacking

# PostgreSQL refuses to run as root.
OWNER = "nobody" if os.geteuid() == 0 else None


def postgres_programs():
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    if not any(found):
        lacking("PostgreSQL's initdb")
    return Path(next(filter(None, found))).resolve().parent


class Postgres:
    def __init__(self, folder, user):
        self.folder, self.port = Path(folder), free_port()
        self.url = f"postgresql://{user}@127.0.0.1:{self.port}"

    def call(self, program, *arguments, check=True):
        command = [postgres_programs() / program, "--pgdata", self.folder / "data", *arguments]
        return subprocess.run(command, user=OWNER, cwd=self.folder, check=check, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c timezone=Pacific/Auckland"
        self.call("pg_ctl", "start", "--wait", "--log", self.folder / "log", "--options", options)

    def stop(self, mode="immediate"):
        """`immediate` is a crash: the next start replays the write-ahead log."""
        self.call("pg_ctl", "stop", "--wait", f"--mode={mode}", check=False)

    @property
    def pid(self):
        return int((self.folder / "data/postmaster.pid").read_text().partition("\n")[0])


@contextmanager
def own_postgres(user="tests", password=None):
    """For a test that stops it, or needs a password."""
    with tempfile.TemporaryDirectory(prefix="holdpace-postgres-") as folder:
        if OWNER:
            shutil.chown(folder, OWNER)
        server, access = Postgres(folder, user), ["--auth=trust"]
        if password:
            Path(folder, "password").write_text(password)
            access = ["--auth=scram-sha-256", f"--pwfile={folder}/password"]
        server.call("initdb", f"--username={user}", *access, "--encoding=UTF8", "--no-locale", "--no-sync")
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def postgres_server():
    with own_postgres() as server:
        yield server.url
