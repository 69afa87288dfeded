"""`holdpace bisect` on real repositories, and its search on given rates."""

import json

import pytest

from holdpace_runners.paired.bisection import bisect
from tests.support.commands import commit, git, holdpace
from tests.support.runs import compared

SUITE = "build = 'sh build.sh'\n[[benchmark]]\nname = 'c'\ncommand = ['sh', 'work.sh']"
KINDS = {
    "fast": ("true", "sleep 0.02"),
    "slow": ("true", "sleep 0.25"),
    "fails": ("true", "exit 1"),
    "unbuilt": ("false", ""),
}


def history(folder, kinds):
    return [
        commit(folder, {"holdpace.toml": SUITE, "build.sh": KINDS[kind][0], "work.sh": KINDS[kind][1]}, kind)
        for kind in kinds
    ]


def run_bisect(folder, commits, *options, status=0):
    arguments = ["bisect", commits[0], commits[-1], "--device", "cpu", "--max-pairs", 4, *options]
    return holdpace(*arguments, cwd=folder, status=status).stdout


@pytest.mark.parametrize(
    ("kinds", "culprits"),
    [
        ("fast fast unbuilt fast slow fails slow", [4]),
        ("fast fast unbuilt unbuilt slow slow", [2, 3, 4]),
        ("fast slow unbuilt slow fails fails", [4]),
        ("fast fast fast unbuilt unbuilt", [3]),
    ],
)
def test_the_culprit_is_found_and_unbuildable_commits_widen_it_to_a_range(tmp_path, kinds, culprits):
    commits = history(tmp_path / "repository", kinds.split())
    found = json.loads(run_bisect(tmp_path / "repository", commits, "--format", "json"))
    assert found["culprits"] == [commits[index] for index in culprits]
    assert found["confirmation"]["outcome"] == found["target"]["outcome"]


def test_the_terminal_names_the_commit_and_the_order_of_the_ends_is_checked(tmp_path):
    commits = history(tmp_path / "repository", ["fast", "fails"])
    assert f"Culprit: {commits[1]} fails" in run_bisect(tmp_path / "repository", commits)
    message = holdpace("bisect", commits[1], commits[0], cwd=tmp_path / "repository", status=2).stderr
    assert "must be an ancestor" in message


def search(folder, rates):
    """The search alone, on given rates."""
    commits = list(rates)

    def measure(base, head, *_):
        return compared({"c": rates[base]}, {"c": rates[head]})

    return bisect(folder, commits[0], commits[-1], measure, lambda *_: None)


def test_a_culprit_inside_a_merged_branch_is_found(tmp_path):
    rates = {commit(tmp_path, {}): 100}
    git(tmp_path, "switch", "--create", "topic")
    topic = [commit(tmp_path, {}, f"topic {number}") for number in range(4)]
    git(tmp_path, "switch", "main")
    rates |= dict(zip(topic, [100, 100, 80, 80], strict=True)) | {
        commit(tmp_path, {}, f"main {n}"): 100 for n in range(3)
    }
    git(tmp_path, "merge", "--no-edit", "topic")
    assert search(tmp_path, rates | {git(tmp_path, "rev-parse", "HEAD"): 80}).culprits == [topic[2]]


def test_nobody_is_blamed_for_no_change_or_for_one_that_its_parent_does_not_confirm(tmp_path):
    commits = [commit(tmp_path, {}, str(number)) for number in range(9)]
    unmoved = search(tmp_path, dict.fromkeys(commits, 100))
    assert (unmoved.culprits, unmoved.settled) == ([], True)
    creeping = search(tmp_path, {each: 100 - number for number, each in enumerate(commits)})
    assert (creeping.culprits, len(creeping.suspects), creeping.settled) == ([], 1, False)


def test_a_branch_that_only_lacks_an_earlier_speed_up_is_not_blamed(tmp_path):
    root = commit(tmp_path, {}, "slow")
    rates = {commit(tmp_path, {}, "speed-up"): 100, root: 50}
    git(tmp_path, "switch", "--create", "docs", root)
    rates |= {commit(tmp_path, {}, f"docs {number}"): 50 for number in range(4)}
    git(tmp_path, "switch", "main")
    git(tmp_path, "merge", "--no-edit", "docs")
    rates |= {git(tmp_path, "rev-parse", "HEAD"): 100, (culprit := commit(tmp_path, {})): 50}
    assert search(tmp_path, rates).culprits == [culprit]
    assert not search(tmp_path, rates | {next(iter(rates)): "compile_error"}).settled
