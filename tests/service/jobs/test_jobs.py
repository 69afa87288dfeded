from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from holdpace_service.jobs.leases import expire_jobs
from holdpace_service.projects.store import require_project
from tests.support.agents import ScriptedAgent
from tests.support.databases import on_sqlite
from tests.support.runs import BASE, HEAD, result


def call(api, method, path, body=None, status=200, role="admin"):
    response = api.http.request(method, f"{api.root}/{path}", json=body, headers=api.token(role))
    assert response.status_code == status, response.text
    return response.json()


def queue(api, **fields):
    return call(api, "POST", "jobs", {"base": BASE, "head": HEAD} | fields, 201, "upload")["jobs"]


def let_pass(api, **span):
    with api.database.writing() as connection:
        later = datetime.now(UTC) + timedelta(**span)
        expire_jobs(connection, require_project(connection, "engine"), api.app.state.settings, later)


def test_a_job_gives_a_comparison_and_a_repeated_report_changes_nothing(api):
    [job] = queue(api)
    agent = ScriptedAgent(api)
    assert agent.claim()["id"] == agent.claim(again=True)["id"] == job["id"]
    assert agent.beat(progress="pair 2", log="built\0\x1b[31m it")["progress"] == "pair 2"
    assert api.get(f"jobs/{job['id']}/log") == "built  it"
    assert [(each["state"], each["job"]) for each in api.get("agents")["agents"]] == [("working", job["id"])]

    done = agent.finish({"resnet": 0.8})
    assert agent.finish({"resnet": 1.0}) == done
    assert (done["state"], done["attempts"], done["testbed"]) == ("done", 1, "gpu")
    assert api.get("compare", base=BASE, head=HEAD)["verdict"] == "fail"
    assert agent.claim() is None


def test_an_unresponsive_agents_job_moves_on_and_it_cannot_finish(api):
    queue(api)
    first, second = ScriptedAgent(api), ScriptedAgent(api)
    first.claim()
    let_pass(api, seconds=30)
    assert second.claim() is None
    let_pass(api, seconds=61)
    assert second.claim()["attempt"] == 2
    first.beat(409)
    first.finish({"resnet": 0.5}, 409)
    second.finish({"resnet": 1.0})
    assert api.get("compare", base=BASE, head=HEAD)["verdict"] == "pass"


def test_work_survives_an_outage_if_nobody_else_took_the_job(api):
    queue(api)
    agent = ScriptedAgent(api)
    agent.claim()
    let_pass(api, seconds=61)
    assert agent.beat()["state"] == "running"
    let_pass(api, seconds=61)
    assert agent.finish({"resnet": 1.0})["state"] == "done"


def test_every_job_ends(api):
    [killer], [endless], [unwanted] = queue(api), queue(api, testbed="slow"), queue(api, testbed="nobody's")
    agent = ScriptedAgent(api)
    for _ in range(3):
        assert agent.claim()["id"] == killer["id"]
        let_pass(api, seconds=61)
    assert agent.claim() is None
    ScriptedAgent(api, "slow").claim()
    let_pass(api, hours=25)
    ended = {job["id"]: (job["state"], job["error"]) for job in api.get("jobs")["jobs"]}
    assert ended == {
        killer["id"]: ("failed", "its agent stopped responding in the last attempt"),
        endless["id"]: ("failed", "it ran for over 21,600 s"),
        unwanted["id"]: ("failed", "no agent finished it within 86,400 s"),
    }


def test_a_job_that_goes_wrong_lets_others_by_and_a_released_one_loses_no_attempt(api):
    [bad], [good] = queue(api), queue(api)
    agent = ScriptedAgent(api)
    for _ in range(5):
        assert (agent.claim()["id"], agent.job["attempt"]) == (bad["id"], 1)
        agent.report("released")
    agent.beat(409)
    agent.claim()
    assert agent.report("retry", error="cannot fetch")["state"] == "queued"
    assert agent.claim()["id"] == good["id"]


def test_pairs_go_before_back_fill_and_to_their_own_testbed(api):
    testbeds = [
        {"name": "mi250"},
        {"name": "h100", "required": False},
        {"name": "coverage", "uploaded": True},
    ]
    call(api, "PUT", "testbeds", {"testbeds": testbeds})
    queue(api, base=None)
    assert [job["testbed"] for job in queue(api)] == ["mi250", "h100"]
    assert ScriptedAgent(api, "other").claim() is None
    assert ScriptedAgent(api, "h100", unavailable="too hot").claim() is None
    agent = ScriptedAgent(api, "h100")
    assert [agent.claim()["work"]["kind"] for _ in range(2)] == ["pair", "commit"]


@pytest.mark.parametrize("testbeds", [[{"name": "a"}, {"name": "a"}], [{"name": "a", "required": False}]])
def test_testbeds_that_make_no_sense_are_refused(api, testbeds):
    call(api, "PUT", "testbeds", {"testbeds": testbeds}, 422)


def test_the_job_and_not_the_report_says_where_a_run_belongs(api):
    queue(api)
    agent = ScriptedAgent(api)
    agent.claim()
    agent.finish({"resnet": 1.0}, 422, commit="cccccc")
    agent.finish({"resnet": 1.0}, 422, base_commit="cccccc")
    agent.report(status=422)
    unpaired = {"commit": HEAD, "base_commit": BASE, "results": [result("resnet", 5)]}
    agent.report(run=unpaired | {"branch": "main", "testbed": "other", "tags": ["v1"]})
    assert api.get("history", benchmark="resnet") == {"series": []}
    assert api.get("tags") == {"tags": []}

    queue(api, base=None)
    agent.claim()
    agent.report(run={"commit": HEAD, "results": [result("resnet", 7)]})
    assert api.history() == [(HEAD, 7)]


def test_cancelling_stops_the_holder_and_retrying_queues_once(api):
    [job] = queue(api)
    agent = ScriptedAgent(api)
    agent.claim()
    call(api, "POST", f"jobs/{job['id']}/retry", status=409)
    assert call(api, "POST", f"jobs/{job['id']}/cancel")["state"] == "cancelled"
    assert "cancelled by token" in agent.finish({"resnet": 1.0}, 409)["detail"]
    first, second = (call(api, "POST", f"jobs/{job['id']}/retry") for _ in range(2))
    assert first == second
    assert (first["state"], first["work"]) == ("queued", job["work"])


def test_agents_that_ask_at_once_get_different_jobs(api):
    wanted = [queue(api)[0]["id"] for _ in range(12)]
    agents = [ScriptedAgent(api) for _ in range(8)]

    def drain(agent):
        return [job["id"] for job in iter(agent.claim, None)]

    with ThreadPoolExecutor(len(agents)) as pool:
        assert sorted(number for taken in pool.map(drain, agents) for number in taken) == wanted


@on_sqlite
def test_the_commands(command, reach):
    def admin(*arguments):
        return command(*arguments, env=reach(role="admin")).stdout

    admin("testbed", "set", "mi250")
    admin("testbed", "set", "old")
    admin("testbed", "set", "h100", "--advisory")
    admin("testbed", "remove", "old")
    assert admin("testbed", "list") == "mi250\trequired\tagents\nh100\tadvisory\tagents\n"
    assert admin("jobs", "add", HEAD, "--base", BASE).count(f"queued\tpair\t{HEAD}") == 2
    assert admin("jobs", "cancel", 1).startswith("1\tcancelled")
    assert admin("jobs", "retry", 1).startswith("3\tqueued")
    assert [line[:8] for line in admin("jobs", "list").splitlines()] == [
        "3\tqueued",
        "2\tqueued",
        "1\tcancel",
    ]
