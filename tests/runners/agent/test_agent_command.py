"""`holdpace agent` as a process, against the real service."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import commit
from tests.support.forges.serving import Reply, serving
from tests.support.processes import ids_in, state_of, until_gone
from tests.support.suites import printing, shell, suite
from tests.support.waiting import eventually


def hanging(ids):
    """A suite whose case hangs, after writing down its id and that of a daemon that it starts."""
    return suite(shell("hangs", f"setsid sleep 600 & echo $! $$ >> {ids}; exec sleep 600"))


def waiting_for_go(folder):
    """A suite whose case writes down its id, and ends once the file `go` exists."""
    return suite(shell("waits", f"echo $$ >> {folder}/ids; until [ -e {folder}/go ]; do sleep 0.02; done"))


def test_a_queued_pair_gets_its_verdict_and_its_code_gets_no_secret(fleet, repository, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOY_PASSWORD", "sesame")
    monkeypatch.setenv("TEAM_FLAG", "passed")
    agent = "$(cut -d' ' -f4 /proc/$PPID/stat)"
    build = (
        f'build = "cat /proc/$$/environ /proc/$PPID/environ /proc/{agent}/environ >> {tmp_path}/seen; true"'
    )
    base, head = (commit(repository, suite(build, printing("work")) | {"cost": cost}) for cost in "12")
    job = fleet.queue(head[:8], base[:8])
    fleet.finish(fleet.start("--once", "--pass-env", "TEAM_FLAG"))

    assert fleet.get(f"/jobs/{job}")["state"] == "done"
    comparison = fleet.get("/compare", base=base, head=head)
    assert (comparison["verdict"], comparison["testbeds"]) == ("fail", ["rig"])
    assert f"Building {head[:12]}" in fleet.http.get(f"/jobs/{job}/log").text
    seen = (tmp_path / "seen").read_text()
    assert "TEAM_FLAG=passed" in seen
    assert "sesame" not in seen
    assert fleet.tokens["runner"] not in seen


def test_a_report_outlasts_an_outage_and_a_restart(fleet, repository, tmp_path):
    job = fleet.queue(commit(repository, waiting_for_go(tmp_path)))
    agent = fleet.start("--once")
    ids_in(tmp_path / "ids", 1)
    eventually(lambda: fleet.get(f"/jobs/{job}")["progress"].startswith("Measuring"), 120)
    fleet.unreachable = True
    (tmp_path / "go").touch()
    assert "A report waits" in fleet.finish(agent, status=3)

    fleet.unreachable = False
    assert "There is no job" in fleet.finish(fleet.start("--once"))
    assert fleet.get(f"/jobs/{job}")["attempts"] == 1
    assert len(fleet.get("/history", benchmark="waits")["series"][0]["points"]) == 1
    assert not list(Path(os.environ["XDG_DATA_HOME"]).rglob("*.json"))


def test_a_cancelled_job_stops_and_sigterm_hands_the_next_one_back(fleet, repository, tmp_path):
    head = commit(repository, hanging(tmp_path / "ids"))
    cancelled, _ = fleet.queue(head), fleet.queue(head)
    agent = fleet.start()
    ids_in(tmp_path / "ids", 2)
    fleet.http.post(f"/jobs/{cancelled}/cancel")
    ids = ids_in(tmp_path / "ids", 4)
    assert [state_of(each) is not None for each in ids] == [False, False, True, True]
    agent.terminate()
    fleet.finish(agent)
    assert not any(map(state_of, ids))
    assert [(job["state"], job["attempts"]) for job in fleet.get("/jobs")["jobs"]] == [
        ("queued", 0),
        ("cancelled", 1),
    ]


def test_two_agents_share_a_device_and_a_killed_one_leaves_nothing_on_it(fleet, repository, tmp_path):
    fleet.queue(commit(repository, hanging(tmp_path / "ids")))
    first = fleet.start("--once", "--name", "first")
    ids = ids_in(tmp_path / "ids", 2)
    alone = " && ".join(f"! kill -0 {each}" for each in ids)
    job = fleet.queue(commit(repository, suite(shell("alone", alone))))
    second = fleet.start("--once", "--name", "second")
    eventually(
        lambda: any(
            "another agent" in (each["unavailable"] or "") for each in fleet.get("/agents")["agents"]
        ),
        120,
    )
    assert fleet.get(f"/jobs/{job}")["state"] == "queued"

    first.kill()
    until_gone(ids)
    fleet.finish(second)
    [result] = fleet.get(f"/runs/{fleet.get(f'/jobs/{job}')['run']}")["results"]
    assert result["status"] == "ok"


def test_an_unhealthy_agent_takes_no_job_and_says_why(fleet, repository):
    job = fleet.queue(commit(repository, suite(shell("work"))))
    assert "Taking no job: the wrapper must run" in fleet.finish(
        fleet.start("--once", "--wrapper", "false"), 3
    )
    assert fleet.get("/agents")["agents"][0]["state"] == "unavailable"
    assert fleet.get(f"/jobs/{job}")["attempts"] == 0


@pytest.mark.parametrize(("name", "value"), [("TOKEN", "wrong"), ("PROJECT", "nowhere")])
def test_a_wrong_token_or_project_ends_even_an_agent_that_would_stay(fleet, monkeypatch, name, value):
    monkeypatch.setenv(f"HOLDPACE_{name}", value)
    assert "with the role runner" in fleet.finish(fleet.start(), status=2)


def test_an_agent_for_one_job_waits_out_a_rate_limit(fleet, monkeypatch):
    impatient = (
        "from holdpace_runners.agent import loop; loop._CLAIM_WAIT_SECONDS = loop._POLL_SECONDS = 0;"
        "from holdpace.cli.main import main; main()"
    )
    replies = [Reply(429, {"detail": "too many"}), Reply(200, {"job": None})]
    with serving(lambda _: replies.pop(0)) as url:
        monkeypatch.setenv("HOLDPACE_URL", url)
        command = [sys.executable, "-c", impatient, "agent", "--once", "--device", "cpu"]
        said = fleet.finish(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    assert "answered 429: too many" in said
    assert "There is no job" in said
