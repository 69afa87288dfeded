"""Reading the deployment files with their own tools, which `.ci/install-validators` installs."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.support.commands import REPOSITORY
from tests.support.needs import lacking

# Read now: each test gets a cache folder of its own.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "holdpace-ci")


def tool(name):
    path = os.pathsep.join([*map(str, _CACHE.glob("validators-*/bin")), os.environ["PATH"]])
    return shutil.which(name, path=path) or lacking(f"{name}, from .ci/install-validators")


def call(name, *arguments, env=None):
    """The exit status, and all that it printed."""
    done = subprocess.run(
        [tool(name), *arguments], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    return done.returncode, done.stdout


def compose_config(folder, variables):
    """With a `.env` file as the docs write it."""
    (folder / ".env").write_text("".join(f"{name}='{value}'\n" for name, value in variables.items()))
    files = ["--file", REPOSITORY / "docker-compose.yml", "--project-directory", folder]
    env = {"HOME": str(folder), "DOCKER_HOST": f"unix://{folder}/no-engine"}
    return call("docker-compose", *files, "--profile", "*", "config", "--format", "json", env=env)


def compose_services(folder, variables):
    status, printed = compose_config(folder, variables)
    assert status == 0, printed
    # What Compose prints is a Compose file again, so it doubles each dollar sign.
    return json.loads(printed.replace("$$", "$"))["services"]


def instruction(dockerfile, name):
    """The last of that name, which is the one that counts."""
    argument = re.findall(rf"^{name} (.*)", (REPOSITORY / dockerfile).read_text(), re.MULTILINE)[-1]
    return json.loads(argument[argument.index("[") :]) if argument.endswith("]") else argument
