import pytest

from holdpace_service.bot.commands import commands_in
from holdpace_service.forges.base import ForgeError
from holdpace_service.forges.github import GitHub
from tests.support.agents import ScriptedAgent
from tests.support.databases import on_sqlite
from tests.support.runs import run


@pytest.mark.parametrize(
    ("body", "commands"),
    [
        (
            "Thanks!\r\n/holdpace run resnet* batch=1\r\n /Holdpace  cancel ",
            ["run resnet* batch=1", "cancel"],
        ),
        ("> /holdpace accept no\nTry /holdpace run\n`/holdpace run`\n    /holdpace run\n/holdpacerun", []),
        ("````\n```\n/holdpace accept no\n````\n/holdpace", [""]),
    ],
)
def test_what_counts_as_a_command(body, commands):
    assert list(commands_in(body)) == commands


@pytest.mark.parametrize("forge_kind", ["gitlab"])
@on_sqlite
def test_accepting_needs_write_access_a_verdict_and_a_reason_and_holds_for_one_commit(bot):
    head = bot.open()
    bot.say("/holdpace accept early")
    assert "no verdict yet" in bot.comment.body.partition("###")[0]
    bot.measure({"resnet": 0.8})
    bot.say("/holdpace accept please", by="visitor")
    bot.say("/holdpace accept")
    assert (bot.stage.check(head), "give a reason" in bot.comment.body) == ("failure", True)

    bot.say("/holdpace accept the price of correct rounding")
    assert bot.stage.check(head) == "success"
    assert all(
        text in bot.comment.body
        for text in ("`maintainer`", "`the price of correct rounding`", "20.00% slower")
    )
    acceptance = bot.api.get("pulls/1")["pushes"][0]["acceptance"]
    assert (acceptance["by"], [row["benchmark"] for row in acceptance["rows"]]) == ("maintainer", ["resnet"])

    later = bot.push()
    bot.measure({"resnet": 0.8})
    assert bot.stage.check(later) == "failure"


@on_sqlite
def test_a_command_from_before_a_push_does_not_reach_that_push(bot):
    bot.open()
    bot.measure({"resnet": 0.8})
    bot.stage.comment(bot.number, "/holdpace cancel\n/holdpace accept fine")
    head = bot.push()
    assert bot.stage.check(head) == "pending"
    assert "it may mean an earlier commit" in bot.comment.body


def test_running_again_replaces_the_verdict_and_a_pattern_only_its_own_cases(bot):
    head = bot.open()
    bot.measure({"resnet": "timeout", "bert": 0.8})
    bot.say("/holdpace run resnet")
    assert bot.stage.check(head) == "pending"
    assert bot.measure({"resnet": 1.0})["work"]["only"] == ["resnet"]
    assert "Fail: 1 regressed, 1 unchanged" in bot.comment.body

    bot.say("/holdpace run")
    bot.say("/holdpace cancel")
    assert (bot.stage.check(head), "the earlier one stands" in bot.comment.body) == ("failure", True)
    bot.say("/holdpace run")
    bot.measure({"resnet": 1.0, "bert": 1.0})
    assert bot.stage.check(head) == "success"
    assert bot.api.get("compare", head=head)["verdict"] == "pass"
    assert bot.comment.body.count("This replaces the run of [job ") == 2
    assert "which failed: 1 broken, 1 regressed." in bot.comment.body


@on_sqlite
@pytest.mark.parametrize(("value", "check"), [(1, "success"), ("wrong_output", "failure")])
def test_an_upload_beside_a_job_is_left_out_with_a_note_unless_it_failed(bot, value, check):
    head = bot.open()
    testbed = bot.measure({"resnet": 1.0})["testbed"]
    bot.api.post(run(head, {"resnet": value}, testbed=testbed, branch="topic", pull_request=bot.number))
    bot.poll()
    assert (bot.stage.check(head), "Left out 1 uploaded run" in bot.comment.body) == (check, value == 1)


@pytest.mark.parametrize("forge_kind", ["github-token", "gitlab"])
@on_sqlite
def test_a_fork_runs_only_once_that_exact_commit_is_approved(bot):
    first = bot.open("main", fork=True)
    bot.say("/holdpace run", by="visitor")
    assert (bot.agent.claim(), bot.stage.check(first)) == (None, "pending")
    assert f"`/holdpace run {first}`" in bot.comment.body
    bot.say("/holdpace run")
    assert ScriptedAgent(bot.api, takes_forks=False).claim() is None
    work = bot.measure({"resnet": 1.0})["work"]
    assert (work["head"], work["trusted"], bot.stage.check(first)) == (first, False, "success")
    assert bot.api.get("history", benchmark="resnet") == {"series": []}

    second = bot.push("main", fork=True)
    for command in ("run", f"run {first}", f"run {first[:7]}", "accept fine", f"run {'f' * 40}"):
        bot.say(f"/holdpace {command}")
        assert (bot.agent.claim(), bot.stage.check(second)) == (None, "pending"), command
    bot.say(f"/holdpace run {second[:10]}")
    assert bot.agent.claim()["work"] == work | {"head": second}


@on_sqlite
def test_a_commit_that_the_bot_never_saw_is_not_taken_for_a_pattern(bot):
    head = bot.stage.push("topic", {}, fork=True)
    bot.number = bot.stage.open_pull_request("topic", fork=True)
    # The fork may have had another head with the same first digits.
    bot.say(f"/holdpace run {head[:7]}")
    bot.say("/holdpace run 0123abc")
    assert bot.agent.claim() is None
    bot.say(f"/holdpace run `{head[:7]}`")
    assert bot.agent.claim()["work"]["only"] == []


@on_sqlite
def test_measuring_again_withdraws_an_acceptance(bot):
    head = bot.open()
    bot.say("/holdpace cancel\n/holdpace accept it only changes the docs")
    assert bot.stage.check(head) == "success"
    bot.say("/holdpace run")
    bot.measure({"resnet": 0.8})
    assert bot.stage.check(head) == "failure"


@on_sqlite
def test_a_push_is_followed_while_nobody_can_tell_who_may_write(bot, monkeypatch):
    def refuse(*_):
        raise ForgeError("only an administrator may ask")

    bot.open()
    monkeypatch.setattr(GitHub, "may_write", refuse)
    bot.say("/holdpace run", by="visitor")
    head = bot.stage.push("topic", {})
    bot.poll()
    assert bot.stage.check(head) == "pending"
    assert "only an administrator" in str(bot.call("GET", "doctor"))
