"""Saying where a run belongs before it is uploaded."""

from holdpace.errors import HoldpaceError
from holdpace.limits import Limits, check_run_limits
from holdpace.schema import Run, UploadedRun, same_commit
from holdpace.validation import validate


def place(run: Run, **fields: object) -> Run:
    """The run with the given fields in place of its own. A field that is None changes nothing."""
    given = {name: value for name, value in fields.items() if value is not None}
    check_run_limits(given, Limits.load())
    placed = validate(Run, dict(run) | given)
    if run.commit and placed.commit and not same_commit(run.commit, placed.commit):
        # These described the other commit.
        placed.parents, placed.ancestors, placed.committed_at = [], [], None
        if "base_commit" not in given and not run.paired:
            placed.base_commit, placed.base_ancestors = None, []
    if run.base_commit and placed.base_commit and not run.base_commit.startswith(placed.base_commit):
        placed.base_ancestors = []
    return placed


def for_upload(run: Run) -> UploadedRun:
    """A run without an id is named by its content, so that uploading it twice stores it once."""
    if lacking := [name for name in ("commit", "branch", "testbed") if getattr(run, name) is None]:
        flags = " and ".join(f"--{name}" for name in lacking)
        raise HoldpaceError(f"the service needs the run's {' and '.join(lacking)}: give {flags}")
    return validate(UploadedRun, dict(run) | {"id": run.id or run.digest().hex()[:24]})
