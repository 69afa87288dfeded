"""A suite of built-in models passes no change to code that it never calls."""

from contextlib import ExitStack

import pytest

from holdpace.git import require_revision
from holdpace_runners.paired.checkouts import Checkouts
from holdpace_runners.paired.sides import SideSetup, Workspace
from holdpace_runners.paired.unmeasured_changes import uncalled_code
from tests.support.commands import commit
from tests.support.suites import shell, suite

MODEL = "[[benchmark]]\nname = 'model'\nmodel = 'gpt2'\n"


def test_a_change_to_code_that_no_case_calls_is_incomplete(compared):
    files = suite("[[benchmark]]\nname = 'gelu'\nmodel = 'gelu'\nparams = { size = 64 }")
    comparison = compared(files | {"engine.py": "1"}, {"engine.py": "2"})
    assert comparison.verdict == "incomplete"
    assert "only built-in models" in comparison.summary


@pytest.mark.parametrize(
    ("change", "is_uncalled"),
    [
        ({"kernel.cu": ""}, True),
        ({"README.md": ""}, False),
        ({"torch/__init__.py": ""}, False),
        ({"kernel.cu": "", **suite(MODEL + "config = { n_layer = 1 }")}, False),
        ({"kernel.cu": "", **suite(MODEL + "weights = 'other'")}, False),
        ({"kernel.cu": "", **suite("build = 'true'", MODEL)}, False),
        ({"kernel.cu": "", **suite(MODEL, shell("own"))}, False),
    ],
)
def test_whatever_can_reach_a_built_in_model_is_measured(repository, tmp_path, cpu, change, is_uncalled):
    revisions = [require_revision(repository, commit(repository, files)) for files in (suite(MODEL), change)]
    with ExitStack() as scope:
        checkouts = Checkouts(repository, scope, tmp_path / "checkouts")
        workspace = Workspace(None, cpu.info, 0, scope, print, checkouts)
        base, head = (workspace.side(revision, SideSetup(), revision) for revision in revisions)
    assert bool(uncalled_code(base, head)) is is_uncalled
