"""The real service, in a process of its own."""

import os
import subprocess
from contextlib import contextmanager

from tests.support.commands import HOLDPACE, holdpace


@contextmanager
def serving(database_url, command=HOLDPACE, cwd=None):
    env = os.environ | {"HOLDPACE_DATABASE_URL": database_url}
    with subprocess.Popen(
        [*command, "serve", "--port", "0"], env=env, cwd=cwd, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:"), "the service did not start"
            yield url
        finally:
            server.terminate()


def new_project(database_url, url, *options):
    """The environment in which the commands reach a new project."""
    env = {"HOLDPACE_DATABASE_URL": database_url}
    holdpace("project", "create", "engine", *options, env=env)
    token = holdpace("token", "create", "--project", "engine", "--role", "upload", env=env).stdout
    return {"HOLDPACE_URL": url, "HOLDPACE_TOKEN": token.removesuffix("\n"), "HOLDPACE_PROJECT": "engine"}
