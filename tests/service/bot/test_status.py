"""The check stays true while targets, testbeds, mutes and baselines change under a head."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.agents import ScriptedAgent
from tests.support.databases import on_sqlite
from tests.support.housekeeping import edit
from tests.support.runs import run

pytestmark = on_sqlite
UPLOADED = {"name": "gpu", "uploaded": True}


def upload(bot, head, rate, base):
    bot.api.post(run(head, {"resnet": rate}, branch="topic", pull_request=bot.number, base_commit=base))
    bot.settle()


def test_a_fork_takes_no_pass_along_to_another_target_or_pull_request(bot):
    bot.declare("gpu")
    bot.stage.push("old", {})
    head = bot.open(fork=True)
    bot.retarget("old")
    bot.say("/holdpace run")
    bot.measure({"resnet": 1.0})
    assert bot.stage.check(head) == "success"

    second = bot.stage.open_pull_request("topic", fork=True)
    bot.settle()
    assert bot.stage.check(head) == "pending"
    assert "also the head of [pull request 2]" in bot.comment.body
    bot.stage.close(second)
    bot.settle()
    assert (bot.stage.check(head), "also the head" in bot.comment.body) == ("success", False)

    bot.retarget("main")
    assert bot.stage.check(head) == "pending"


def test_of_two_pull_requests_with_one_head_the_worse_decides_but_no_unapproved_one(bot):
    bot.stage.push("old", {})
    head = bot.open()
    bot.measure({"resnet": 1.0})
    second = bot.stage.open_pull_request("topic")
    bot.stage.pulls[second].fork = True
    bot.stage.retarget(second, "old")
    bot.settle()
    assert bot.stage.check(head) == "success"
    bot.stage.comment(second, "/holdpace run")
    bot.settle()
    bot.measure({"resnet": 0.8})
    assert (bot.stage.check(head), "also the head" in bot.comment.body) == ("failure", True)


def test_uploads_count_for_their_own_target_and_against_the_base_once_it_has_a_run(bot):
    bot.declare(UPLOADED)
    bot.api.post(run("aaaaaa", {"resnet": 100}, rules=[{"require_base": False}]))
    head = bot.open()
    bot.api.post(run(head, {"resnet": 100}, pull_request=1, base_commit="bbbbbb", base_ancestors=["aaaaaa"]))
    bot.settle()
    assert bot.stage.check(head) == "success"
    bot.api.post(run("bbbbbb", {"resnet": 200}))
    bot.stage.kill()
    bot.poll()
    assert bot.api.get("pulls/1")["pushes"][0]["standing"] == "fail"
    bot.stage.start()

    bot.stage.push("old", {})
    bot.stage.retarget(1, "old")
    bot.poll()
    assert bot.stage.check(head) == "pending"
    upload(bot, head, 100, "aaaaaa")
    assert bot.stage.check(head) == "success"


def test_a_stand_in_decides_nothing_for_a_pull_request_into_another_branch(bot):
    bot.declare(UPLOADED)
    bot.api.post(run("aaaaaa", {"resnet": 100}))
    head = bot.open()
    bot.stage.push("parent", {})
    bot.retarget("parent")
    bot.api.post(run(head, {"resnet": 100}, pull_request=1, base_commit="bbbbbb", base_ancestors=["aaaaaa"]))
    bot.settle()
    [push, *_] = bot.api.get("pulls/1")["pushes"]
    assert push["summary"].startswith("Incomplete: the base is off the default branch")


@pytest.mark.parametrize("first", [[], ["gpu"]])
def test_a_testbed_that_is_handed_to_own_ci_leaves_no_job_to_wait_for(bot, first):
    bot.declare(*first)
    head = bot.open()
    bot.declare(UPLOADED)
    bot.api.post(run("aaaaaa", {"resnet": 100}))
    upload(bot, head, 100, "aaaaaa")
    assert (bot.stage.check(head), bot.agent.claim()) == ("success", None)


def test_a_removed_testbed_holds_up_nothing(bot):
    bot.declare("gpu", "gone")
    head = bot.open()
    bot.measure({"resnet": 0.8})
    bot.declare("gpu")
    assert "gone" not in bot.comment.body
    bot.say("/holdpace accept it is worth it")
    assert bot.stage.check(head) == "success"


def test_a_pass_that_rests_on_a_mute_ends_with_it(bot, monkeypatch):
    until = datetime.now(UTC) + timedelta(hours=1)
    head = bot.open()
    bot.agent.measure({"resnet": 1.0, "bert": 0.8})
    edit(bot.api, "mute", match="bert", until=until.isoformat(), reason="flaky")
    bot.settle()
    assert bot.stage.check(head) == "success"
    monkeypatch.setattr("holdpace_service.comparisons.selection.muted", lambda *_: [])
    bot.stage.kill()
    bot.poll()
    assert bot.api.get("pulls/1")["pushes"][0]["standing"] == "fail"


def test_a_later_job_gets_the_target_as_it_is_then(bot):
    bot.open(fork=True)
    tip = bot.push("main")
    bot.say("/holdpace run")
    assert bot.agent.claim()["work"]["base"] == tip


def test_retrying_an_overtaken_job_brings_no_old_result_back(bot):
    bot.open()
    bot.measure({"resnet": 1.0, "bert": 1.0})
    bot.say("/holdpace run resnet\n/holdpace cancel\n/holdpace run")
    last = bot.measure({"resnet": 1.0, "bert": 0.8})["id"]
    assert f"job {last}" in bot.call("POST", f"jobs/{last - 1}/retry", status=409)["detail"]


def test_a_job_for_any_agent_says_so_and_is_retried_where_it_failed(bot, monkeypatch):
    monkeypatch.setattr("holdpace_service.jobs.fleet._ONLINE_FOR", timedelta())
    bot.open()
    assert "holdpace testbed set NAME --uploaded" in bot.comment.body
    failed = bot.agent.claim()["id"]
    bot.agent.report("failed", error="no such commit")
    bot.call("POST", f"jobs/{failed}/retry")
    assert ScriptedAgent(bot.api, "other").claim() is None
    assert bot.agent.claim()


def test_a_merge_queue_does_not_trust_what_stands_on_a_forks_commit(bot):
    for branch, fork in [("theirs", True), ("ours", False)]:
        bot.open(branch, fork)
        group = bot.stage.enqueue_for_merge(bot.number)
    bot.poll()
    [job] = [job for job in bot.api.get("jobs")["jobs"] if job["work"]["head"] == group]
    assert not job["work"]["trusted"]


def test_an_idle_poll_costs_the_same_whatever_the_targets(bot):
    def calls():
        bot.settle()
        bot.poll()
        bot.stage.requests.clear()
        bot.poll()
        return len(bot.stage.requests)

    bot.open()
    few = calls()
    for name in "ab":
        bot.stage.push(name, {})
        bot.stage.retarget(bot.stage.open_pull_request("topic"), name)
    assert calls() == few
