"""Running git against other machines, with the agent's credentials or with none, and never with a prompt."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from holdpace.credentials import without_credentials
from holdpace.text import one_line
from holdpace_runners.agent.env_allowlist import NETWORK
from holdpace_runners.agent.job_protocol import RetryableError
from holdpace_runners.process.reaper import signal_group

_NEVER_ASKING = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "SSH_ASKPASS_REQUIRE": "never"}
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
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
class Git:
    variables: Mapping[str, str]
    timeout: float = 3600

    def anonymous(self, empty_home: Path) -> Self:
        """Without any configuration, helper, key or netrc file."""
        kept = {
            name: value
            for name, value in self.variables.items()
            if name in ("PATH", "GIT_EXEC_PATH", "GIT_SSL_CAINFO") or NETWORK.fullmatch(name)
        }
        return type(self)(kept | {"HOME": str(empty_home), "GIT_CONFIG_NOSYSTEM": "1"}, self.timeout)

    def with_variables(self, **variables: str) -> Self:
        return type(self)({**self.variables, **variables}, self.timeout)

    def with_setting(self, key: str, value: str) -> Self:
        """As a variable, because anybody can read a command line."""
        at = int(self.variables.get("GIT_CONFIG_COUNT") or 0)
        setting = {f"GIT_CONFIG_KEY_{at}": key, f"GIT_CONFIG_VALUE_{at}": value}
        return self.with_variables(GIT_CONFIG_COUNT=str(at + 1), **setting)

    def __call__(self, folder: Path, *arguments: str, given: bytes = b"") -> bytes:
        variables = {name: value for name, value in self.variables.items() if name not in _LOCATIONS}
        try:
            # In a session of its own, ssh has no terminal to ask on.
            process = subprocess.Popen(
                ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments],
                cwd=folder,
                env=variables | _NEVER_ASKING,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise RetryableError(f"cannot run git: {error}") from error
        try:
            output, complaint = process.communicate(given, self.timeout)
        except subprocess.TimeoutExpired:
            signal_group(process.pid, signal.SIGKILL)
            process.wait()
            raise RetryableError(f"git {arguments[0]}: not finished after {self.timeout:g} s") from None
        if process.returncode:
            cause = without_credentials(complaint.decode(errors="replace").strip())
            raise RetryableError(f"git {arguments[0]}: {one_line(cause, 600)}")
        return output


def reaching(git: Git, address: str) -> tuple[Git, str]:
    """The address without a password, fit for a log or a checkout, and a git that puts it back."""
    if os.path.exists(address):  # noqa: PTH110 (it answers False for an address that no path could be)
        return git, str(Path(address).absolute())
    found = re.match(r"https?://[^/]*/", address, re.IGNORECASE)
    if found and (site := without_credentials(found[0])) != found[0]:
        return git.with_setting(f"url.{found[0]}.insteadOf", site), site + address[found.end() :]
    return git, address
