"""The cache of checkouts."""

from contextlib import ExitStack

from holdpace_runners.paired import checkouts
from holdpace_runners.paired.checkouts import Checkouts
from tests.support.commands import commit, git


def test_old_checkouts_are_pruned_but_never_one_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(checkouts, "_KEPT", 2)
    commits = [commit(tmp_path / "repository", {"file": str(number)}) for number in range(5)]
    with ExitStack() as long_run:
        folders = [Checkouts(tmp_path / "repository", long_run).get(commits[0], "").folder]
        for each in commits[1:]:
            with ExitStack() as scope:
                folders.append(Checkouts(tmp_path / "repository", scope).get(each, "").folder)
    assert [(folder / "file").read_text() for folder in folders if folder.exists()] == ["0", "3", "4"]


def test_a_commit_on_no_branch_of_a_shallow_clone_is_checked_out(tmp_path):
    for number in range(3):
        commit(tmp_path / "origin", {"file": str(number)})
    git(tmp_path, "clone", "--depth=1", f"file://{tmp_path}/origin", "shallow")
    git(tmp_path / "shallow", "switch", "--detach")
    loose = commit(tmp_path / "shallow", {"file": "loose"})
    git(tmp_path / "shallow", "switch", "main")
    with ExitStack() as scope:
        assert (Checkouts(tmp_path / "shallow", scope).get(loose, "").folder / "file").read_text() == "loose"
