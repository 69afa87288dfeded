"""The guards on the agent's git: which credentials it has, no prompts, and no hooks."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from holdpace.credentials import without_credentials
from holdpace.git import GitError, run_git
from holdpace_runners.agent.env_allowlist import NETWORK_VARIABLES
from holdpace_runners.agent.job_protocol import RetryableError

# git runs no program that a repository names, leaves nothing running, and gives up on a stalled transfer.
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.autoDetach=false",
    "maintenance.auto=false",
    "protocol.ext.allow=never",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=300",
)


@dataclass(frozen=True)
class AgentGit:
    """A git command with a fixed environment. Call it with a folder and git's arguments."""

    variables: Mapping[str, str]
    timeout: float = 3600

    def anonymous(self, empty_home: Path) -> Self:
        """The same git without any configuration, helper, key or netrc file."""
        kept = {
            name: value
            for name, value in self.variables.items()
            if name in ("PATH", "GIT_EXEC_PATH", "GIT_SSL_CAINFO") or NETWORK_VARIABLES.fullmatch(name)
        }
        return type(self)(kept | {"HOME": str(empty_home), "GIT_CONFIG_NOSYSTEM": "1"}, self.timeout)

    def with_variables(self, **variables: str) -> Self:
        return type(self)({**self.variables, **variables}, self.timeout)

    def with_setting(self, key: str, value: str) -> Self:
        """The same git with one more setting. It goes in a variable, as anybody can read a command line."""
        index = int(self.variables.get("GIT_CONFIG_COUNT") or 0)
        setting = {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return self.with_variables(GIT_CONFIG_COUNT=str(index + 1), **setting)

    def __call__(self, folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
        """Run git. A failure is retryable, as it is most often the network's."""
        try:
            return run_git(
                folder,
                *arguments,
                variables=self.variables,
                settings=_SETTINGS,
                stdin=stdin,
                unattended_timeout=self.timeout,
            )
        except GitError as error:
            raise RetryableError(str(error)) from error


def split_credentials(git: AgentGit, address: str) -> tuple[AgentGit, str]:
    """Split an address into a git that knows its credentials, and the address without them for logs."""
    if os.path.exists(address):  # noqa: PTH110 (it answers False for an address that no path could be)
        return git, str(Path(address).absolute())
    found = re.match(r"https?://[^/]*/", address, re.IGNORECASE)
    if found and (site := without_credentials(found[0])) != found[0]:
        return git.with_setting(f"url.{found[0]}.insteadOf", site), site + address[found.end() :]
    return git, address
