import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
from sqlalchemy import update

from holdpace_service.bot import pushes
from holdpace_service.bot.status import judge_open_pushes
from holdpace_service.bot.sync import read_pull_request
from holdpace_service.forges.api import RefusedError
from holdpace_service.forges.github import GitHub
from holdpace_service.outbox.tables import outbox
from holdpace_service.outbox.worker import Context
from holdpace_service.projects.store import find_project
from tests.support.agents import ScriptedAgent
from tests.support.databases import on_postgresql, on_sqlite
from tests.support.runs import run
from tests.support.waiting import eventually

on_every_forge = pytest.mark.parametrize(
    ("forge_kind", "database_url"),
    [("github-app", "postgresql"), ("gitlab", "sqlite")],
    indirect=["database_url"],
)


@on_every_forge
def test_one_comment_and_one_check_follow_the_pushes(bot):
    slow = bot.open()
    first = bot.comment
    assert (bot.stage.check(slow), "Waiting for results" in first.body) == ("pending", True)

    bot.measure({"resnet": 0.8, "bert": "crash", "llama": 1.0})
    assert bot.stage.check(slow) == "failure"
    body = bot.comment.body
    assert all(
        word in body
        for word in ("1 broken, 1 regressed", "20.00% slower", "/projects/engine/series?benchmark=resnet")
    )
    assert f"holdpace ab {bot.stage.tip()[:12]} {slow[:12]} --only bert --only resnet" in body

    fixed = bot.push()
    assert "regressed" not in bot.comment.body
    bot.measure({"resnet": 1.0})
    assert (bot.stage.check(fixed), bot.stage.check(slow)) == ("success", "failure")
    assert (bot.comment.id, "Pass" in bot.comment.body) == (first.id, True)
    assert [push["standing"] for push in bot.api.get("pulls/1")["pushes"]] == ["pass", "fail"]


@on_sqlite
def test_a_new_push_cancels_the_old_job_and_its_late_result_counts_for_nothing(bot):
    old = bot.open()
    late = ScriptedAgent(bot.api)
    late.claim()
    new = bot.push(force=True)
    bot.measure({"resnet": 0.8})
    late.finish({"resnet": 1.0}, status=409)
    bot.settle()
    assert bot.stage.check(new) == "failure"
    assert bot.stage.check(old) in ("error", "failure")
    assert "1 regressed" in bot.comment.body


@on_every_forge
def test_webhooks_are_signed_and_safe_twice_and_backwards(bot):
    bot.stage.push("topic", {"a": "1"})
    bot.number = bot.stage.open_pull_request("topic")
    head = bot.stage.push("topic", {"a": "2"})
    webhooks = bot.stage.webhooks[::-1]
    forged = type(webhooks[0])(
        {
            name: "0" * 64 if "signature" in name or "token" in name else value
            for name, value in webhooks[0].headers.items()
        },
        webhooks[0].body,
    )
    assert bot.send(forged).status_code == 401
    for webhook in webhooks:
        assert [bot.send(webhook).json()["is_new"] for _ in range(2)] == [True, False]
        bot.api.work(0)
    assert [job["work"]["head"] for job in bot.api.get("jobs", state="queued")["jobs"]] == [head]
    assert head[:12] in bot.comment.body


@on_every_forge
def test_polling_alone_sees_pull_requests_commands_merges_and_tags(bot):
    head = bot.stage.push("topic", {"a": "1"})
    bot.number = bot.stage.open_pull_request("topic")
    bot.poll()
    bot.agent.measure({"resnet": 0.8})
    bot.stage.comment(bot.number, "/holdpace accept it is worth it")
    bot.poll()
    assert bot.stage.check(head) == "success"

    landed = [bot.stage.merge(bot.number), bot.stage.push("main", {}), bot.stage.push("main", {})]
    bot.stage.tag("v1")
    bot.poll()
    bot.poll()
    queued = bot.api.get("jobs", state="queued")["jobs"]
    assert [(job["work"]["kind"], job["work"]["head"]) for job in queued] == [
        ("commit", each) for each in landed[::-1]
    ]
    [pull] = bot.api.get("pulls")["pulls"]
    assert (pull["state"], pull["merge_commit"]) == ("merged", landed[0])
    assert [(tag["name"], tag["commit"]) for tag in bot.api.get("tags")["tags"]] == [("v1", landed[-1])]


@on_every_forge
def test_delivery_survives_a_false_502_an_outage_and_a_deleted_comment(bot):
    bot.stage.fail_after_write()
    head = bot.open()
    bot.poll()
    first = bot.comment

    bot.stage.kill()
    bot.agent.measure({"resnet": 0.8})
    bot.poll()
    assert bot.stage.check(head) == "pending"
    assert any(
        each["subject"] == "outbox" and each["state"] == "problem"
        for each in bot.call("GET", "doctor")["diagnoses"]
    )
    bot.stage.start()
    bot.poll()
    assert (bot.stage.check(head), bot.comment.id, "1 regressed" in bot.comment.body) == (
        "failure",
        first.id,
        True,
    )

    bot.stage.delete_comment(bot.number, first.id)
    bot.stage.comment(bot.number, first.body, by="visitor")
    bot.poll()
    assert "1 regressed" in bot.comment.body
    bot.stage.requests.clear()
    bot.poll()
    assert [request.path for request in bot.stage.requests if request.method != "GET"] == []


@on_sqlite
def test_what_is_refused_for_good_is_given_up_once_the_pull_request_is_closed(bot, monkeypatch):
    def refuse(*_):
        raise RefusedError("the conversation is locked", 403)

    def is_stuck_after_many_tries():
        with bot.api.database.writing() as connection:
            connection.execute(update(outbox).where(outbox.c.failures > 0).values(failures=1000))
        bot.poll()
        return "is locked" in str(bot.call("GET", "doctor"))

    monkeypatch.setattr(GitHub, "create_comment", refuse)
    bot.open()
    assert is_stuck_after_many_tries()
    bot.stage.close(bot.number)
    bot.settle()
    assert not is_stuck_after_many_tries()


@on_postgresql
def test_two_processes_give_a_new_testbed_one_job(bot, monkeypatch):
    bot.open()
    bot.call("PUT", "testbeds", {"testbeds": [{"name": "gpu"}, {"name": "new"}]})
    both, add_job = threading.Barrier(2), pushes.add_job

    def add_together(*arguments):
        with suppress(threading.BrokenBarrierError):
            both.wait(0.5)
        return add_job(*arguments)

    monkeypatch.setattr(pushes, "add_job", add_together)
    context = Context(bot.api.database, bot.api.app.state.settings)
    with bot.api.database.reading() as connection:
        task = SimpleNamespace(project=find_project(connection, "engine"), subject="1")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda do: do(context, task), [judge_open_pushes, read_pull_request]))
    assert [job["testbed"] for job in bot.api.get("jobs", state="queued")["jobs"]] == ["gpu", "new"]


@on_sqlite
def test_a_rate_limit_is_waited_out(bot):
    head = bot.open()
    bot.agent.measure({"resnet": 1.0})
    bot.stage.rate_limit(1)
    bot.api.work(0)
    eventually(lambda: bot.poll() or bot.stage.check(head) == "success")
    bot.poll()
    assert "Pass" in bot.comment.body


@on_sqlite
def test_all_testbeds_stand_in_the_comment_and_only_required_ones_decide(bot):
    testbeds = [{"name": "gpu"}, {"name": "h100", "required": False}, {"name": "coverage", "uploaded": True}]
    bot.call("PUT", "testbeds", {"testbeds": testbeds})
    head = bot.open()
    bot.measure({"resnet": 0.5}, ScriptedAgent(bot.api, "h100"))
    bot.measure({"resnet": 1.0})
    assert bot.stage.check(head) == "pending"
    assert "waiting for an upload" in bot.comment.body

    bot.api.post(run(bot.stage.tip(), {"lines": 80}, testbed="coverage"))
    bot.api.post(run(head, {"lines": 80}, testbed="coverage", pull_request=1, base_commit=bot.stage.tip()))
    bot.settle()
    assert bot.stage.check(head) == "success"
    assert all(
        name in bot.comment.body for name in ("`gpu` · Pass", "`h100` (advisory) · Fail", "`coverage` · Pass")
    )

    bot.call("PUT", "testbeds", {"testbeds": [{"name": "gpu"}, {"name": "h100"}]})
    bot.settle()
    assert bot.stage.check(head) == "failure"


@on_sqlite
def test_a_job_without_a_result_is_never_green(bot):
    head = bot.open()
    bot.agent.claim()
    bot.agent.report("failed", error="no such commit")
    bot.settle()
    assert bot.stage.check(head) in ("error", "failure")
    assert "`no such commit`" in bot.comment.body


@on_sqlite
def test_closing_cancels_and_reopening_or_coming_back_does_not_measure_twice(bot):
    first = bot.open()
    bot.measure({"resnet": 0.8})
    bot.push()
    bot.stage.close(bot.number)
    bot.settle()
    assert bot.agent.claim() is None

    pull = bot.stage.pulls[bot.number]
    pull.state, pull.head = "open", first
    bot.poll()
    assert bot.agent.claim() is None
    assert "1 regressed" in bot.comment.body


@on_every_forge
def test_the_merge_queue_keeps_an_acceptance_for_those_rows_alone(bot):
    bot.open()
    bot.measure({"resnet": 0.8, "bert": 1.0})
    bot.say("/holdpace accept a needed fix")
    for changes, check in [
        ({"resnet": 0.78, "bert": 1.0}, "success"),
        ({"resnet": 0.8, "bert": 0.8}, "failure"),
        ({"resnet": 0.4, "bert": 1.0}, "failure"),
    ]:
        bot.stage.queue.clear()
        group = bot.stage.enqueue_for_merge(bot.number)
        bot.poll()
        assert bot.stage.check(group) == "pending"
        work = bot.measure(changes)["work"]
        assert (work["head"], work["base"], bot.stage.check(group)) == (group, bot.stage.tip(), check)
        bot.stage.push("main", {})


@on_sqlite
def test_a_forges_secrets_never_come_back(bot):
    access = bot.stage.access.model_dump(exclude_none=True)
    answers = [bot.call("GET", "forge"), bot.call("GET", "doctor"), bot.call("PUT", "forge", access)]
    answers.append(bot.call("PUT", "forge", access | {"token": "not-the-token"}, 422))
    answers.append(bot.call("PUT", "forge", access | {"token": f"{access['token']} "}, 422))
    answers.append(bot.call("DELETE", "forge"))
    assert not any(secret in str(answers) for secret in (access["token"], access["webhook_secret"]))
    bot.call("GET", "forge", status=404)


def test_without_a_forge_the_latest_commit_is_the_head_whenever_its_run_comes(api):
    api.post(run("aaaaaa", {"resnet": 100}))
    for head, rate, hour in [("cccccc", 100, 11), ("bbbbbb", 50, 10)]:
        made = f"2026-01-05T{hour}:00:00Z"
        api.post(
            run(
                head,
                {"resnet": rate},
                branch="topic",
                pull_request=7,
                base_commit="aaaaaa",
                committed_at=made,
            )
        )
        api.work()
    assert [(push["head"], push["standing"]) for push in api.get("pulls/7")["pushes"]] == [
        ("cccccc", "pass"),
        ("bbbbbb", "fail"),
    ]
