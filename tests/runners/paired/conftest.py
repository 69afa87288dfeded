from contextlib import ExitStack

import pytest

from holdpace.git import require_revision
from holdpace_runners.paired.bisection import commit_comparer
from holdpace_runners.paired.checkouts import Checkouts
from holdpace_runners.paired.experiment import StoppingRule
from holdpace_runners.paired.sides import Workspace
from tests.support.commands import commit


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "repository"


@pytest.fixture
def compared(repository, tmp_path, cpu):
    """Commits the base's files and then the head's, of which None deletes one, and compares them in pairs."""

    def compare(base_files, head_files):
        base = commit(repository, base_files)
        for name in (name for name, text in head_files.items() if text is None):
            (repository / name).unlink()
        head = commit(repository, {name: text for name, text in head_files.items() if text is not None})
        with ExitStack() as scope:
            checkouts = Checkouts(repository, scope, tmp_path / "checkouts")
            workspace = Workspace(None, cpu.info, 0, scope, print, checkouts)
            comparer = commit_comparer(
                workspace,
                require_revision(repository, head),
                [],
                StoppingRule(6, 600),
                lambda experiment, _: experiment.measure(lambda *_: None),
            )
            return comparer(base, head, None, 0)

    return compare
