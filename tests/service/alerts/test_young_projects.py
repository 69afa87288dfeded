"""What a new project meets first: few runs, reverts and tidying."""

import pytest

from tests.support.alerts import GOOD, SLOW, states
from tests.support.history import sha, store
from tests.support.housekeeping import edit
from tests.support.runs import run


@pytest.mark.parametrize(("runs", "noise", "rate"), [(4, 0, 900), (5, 0.003, 900), (5, 0.02, 700)])
def test_a_young_project_is_alerted_by_the_third_slow_run(branch, runs, noise, rate):
    branch.grow(runs, GOOD, noise=noise)
    branch.grow(3, GOOD | {"resnet": rate}, noise=noise)
    assert states(branch) == [(sha(runs), "new")]


def test_a_reverted_commit_that_lands_again_is_a_new_alert(branch):
    for commits, levels in ((12, GOOD), (3, SLOW), (3, GOOD), (3, SLOW)):
        branch.grow(commits, levels)
    assert states(branch) == [(sha(12), "fixed"), (sha(18), "new")]


@pytest.mark.parametrize("searched", [True, False])
def test_a_revert_that_no_scan_saw_leaves_the_blame_with_the_relapse(api, branch, searched):
    runs = [branch.run(n, SLOW if 12 <= n < 20 or n >= 28 else GOOD) for n in range(32)]
    for part in (runs[:20], runs[20:]) if searched else (runs,):
        store(api, *part)
        api.work()
    assert states(branch) == [(sha(12), "fixed")] * searched + [(sha(28), "new")]


@pytest.mark.parametrize("apart", [1, 3])
def test_a_second_regression_right_after_the_first_has_its_own_alert(branch, apart):
    branch.grow(12, GOOD)
    branch.grow(apart, SLOW)
    for _ in range(3):
        branch.grow(1, GOOD | {"resnet": 600})
    assert states(branch) == [(sha(12), "new"), (sha(12 + apart), "new")]
    assert [alert["worst"]["after"] for alert in branch.alerts()] == pytest.approx([900, 600], rel=0.01)


@pytest.mark.parametrize(("status", "commits"), [("wrong_output", 1), ("compile_error", 1), ("crash", 2)])
def test_a_failure_that_no_machine_explains_does_not_wait(branch, status, commits):
    branch.grow(3, GOOD)
    for _ in range(commits):
        assert states(branch) == []
        branch.grow(1, GOOD | {"bert": status})
    assert states(branch) == [(sha(3), "new")]


def test_a_new_driver_on_the_same_commit_blames_nobody(api, branch):
    branch.grow(10, GOOD, environment={"driver": "6"})
    store(api, branch.run(9, SLOW, environment={"driver": "7"}) | {"id": "again"})
    branch.grow(2, SLOW, environment={"driver": "7"})
    alert = branch.only_alert()
    assert (alert["good"], alert["bad"]) == (sha(9), sha(9))
    assert "no commit is blamed" in alert["next_step"]


def test_shards_and_looks_in_any_order_make_one_alert(api, branch):
    runs = [
        branch.run(n, {name: 100 if n < 8 else 70}, max_looks=2) | {"id": f"{n}-{name}-{look}"}
        for n in range(11)
        for name in GOOD
        for look in range(2)
    ]
    branch._random.shuffle(runs)
    for start in range(0, len(runs), 6):
        store(api, *runs[start : start + 6])
        api.work()
    alert = branch.only_alert()
    assert (alert["good"], alert["bad"], alert["row_count"]) == (sha(7), sha(8), 3)


@pytest.mark.parametrize("level", [900, "crash"])
def test_excluding_the_runs_behind_an_alert_closes_it_and_hides_no_later_one(api, branch, level):
    bad = GOOD | {"resnet": level}
    branch.grow(12, GOOD)
    branch.grow(3, bad)
    for number in (12, 13, 14):
        assert states(branch) == [(sha(12), "new")]
        edit(api, "exclude", run=f"gpu-{number}", reason="the fan had failed")
    api.work()
    assert states(branch) == [(sha(12), "noise")]
    branch.grow(3, bad)
    assert states(branch) == [(sha(12), "noise"), (sha(15), "new")]


def test_what_a_mute_held_back_is_alerted_once_it_is_lifted(api, branch):
    branch.grow(12, GOOD)
    edit(api, "mute", match="resnet", reason="flaky", until="2999-01-01T00:00:00Z")
    branch.grow(3, SLOW)
    assert states(branch) == []
    edit(api, "unmute", match="resnet")
    api.work()
    assert states(branch) == [(sha(12), "new")]


def test_a_merge_of_two_names_shows_the_step_between_them(api, branch):
    branch.grow(12, {"resnet": 1000})
    branch.grow(3, {"resnet50": 900})
    edit(api, "rename", benchmark="resnet", to="resnet50", merge=True)
    api.work()
    assert states(branch) == [(sha(12), "new")]


def test_excluding_a_slow_run_of_the_base_settles_the_verdict(api):
    api.post(run("aaaaaa", {"resnet": 700}, id="hot"))
    api.post(run("aaaaaa", {"resnet": 1000}))
    api.post(run("bbbbbb", {"resnet": 700}, branch="topic", pull_request=7, base_commit="aaaaaa"))
    api.work()
    assert api.get("pulls/7")["pushes"][0]["standing"] == "incomplete"
    edit(api, "exclude", run="hot", reason="the fan had failed")
    api.work()
    assert api.get("pulls/7")["pushes"][0]["standing"] == "fail"
