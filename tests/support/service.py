"""The real service, in a process of its own."""

import os
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.support.commands import HOLDPACE, holdpace


class Service:
    """Started again, it listens where it did before. `log` is a file for its standard error."""

    def __init__(self, database_url, command=HOLDPACE, cwd=None, env=None, log=None):
        self._command, self._cwd, self._log = command, cwd, log
        self._env = os.environ | {"HOLDPACE_DATABASE_URL": database_url} | (env or {})
        self.process = self.url = None

    def start(self):
        port = self.url.rpartition(":")[2] if self.url else "0"
        command = [*self._command, "serve", "--port", port]
        self.process = subprocess.Popen(
            command, env=self._env, cwd=self._cwd, stdout=subprocess.PIPE, stderr=self._log, text=True
        )
        with self.process.stdout as output:
            self.url = output.readline().strip()
        assert self.url.startswith("http://127.0.0.1:"), "the service did not start"

    def stop(self):
        """Its exit status."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def serving(database_url, command=HOLDPACE, cwd=None, env=None):
    with Service(database_url, command, cwd, env) as service:
        yield service.url


def eventually(condition, seconds=90):
    """What `condition` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {seconds} s in vain")
        time.sleep(0.02)
    return found


def new_project(database_url, url, *options):
    """The environment in which the commands reach a new project."""
    env = {"HOLDPACE_DATABASE_URL": database_url}
    holdpace("project", "create", "engine", *options, env=env)
    token = holdpace("token", "create", "--project", "engine", "--role", "upload", env=env).stdout
    return {"HOLDPACE_URL": url, "HOLDPACE_TOKEN": token.removesuffix("\n"), "HOLDPACE_PROJECT": "engine"}
