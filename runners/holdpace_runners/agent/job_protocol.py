"""What the agent tells a job's process, and what comes back."""

import shlex
import shutil
from pathlib import Path

from pydantic import BaseModel

from holdpace.api.jobs import Assignment, Ending, Finding
from holdpace.errors import HoldpaceError
from holdpace.schema import Run


class PermanentError(HoldpaceError):
    """Another attempt would end the same way."""


class RetryableError(HoldpaceError):
    """The agent's own trouble. Another attempt may well work."""


class AgentSetup(BaseModel):
    """The operator's choices."""

    device: str
    repository: str | None = None
    wrapper: list[str] = []
    passed: list[str] = []
    max_pairs: int = 12
    budget_seconds: float = 1800
    cache_bytes: int = 50 << 30


class JobOrder(BaseModel):
    """`folder` is this job's alone while it runs. `git_variables` may hold the agent's git credentials."""

    job: Assignment
    setup: AgentSetup
    folder: Path
    git_variables: dict[str, str]


class JobResult(BaseModel):
    ending: Ending
    run: Run | None = None
    finding: Finding | None = None
    error: str | None = None


def wrapper_words(command: str | None) -> list[str]:
    try:
        words = shlex.split(command or "")
    except ValueError as error:
        raise HoldpaceError(f"--wrapper: {str(error).lower()}") from None
    if command is None:
        return []
    if not words or not (program := shutil.which(words[0])):
        raise HoldpaceError(f"--wrapper: there is no program {words[0] if words else ''!r}")
    return [str(Path(program).absolute()), *words[1:]]
