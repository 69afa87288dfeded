from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from holdpace.errors import HoldpaceError
from holdpace_service.jobs.tables import jobs
from holdpace_service.operating.retention import prune
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.store import enqueue
from holdpace_service.projects.store import find_project
from holdpace_service.runs.tables import runs
from holdpace_service.settings import ServiceSettings
from tests.support.agents import ScriptedAgent
from tests.support.runs import BASE, HEAD, metric, result, run


def measured(name, commit, rate):
    rates = metric(rate, rate + 1, iterations=[[rate - 1, rate + 1], [rate, rate + 2]])
    return run(commit, [result("resnet", rates, log="printed")], id=name)


def paired(name):
    """Two launches, whose verdict rests on their blocks."""

    def side(rate):
        blocks = [[rate + 0.1 * ((block * rate + launch) % 7) for block in range(12)] for launch in range(2)]
        return metric(rate, rate, iterations=blocks)

    row = result("resnet", side(80), log="printed", base={"metrics": [side(100)], "log": "printed"})
    return run("dddddd", [row], id=name, base_commit="cccccc")


def add_trace_and_job(api, name):
    api.http.put(f"{api.root}/trace?run={name}", json=[], headers=api.headers).raise_for_status()
    api.http.post(f"{api.root}/jobs", json={"base": BASE, "head": HEAD}, headers=api.headers)
    agent = ScriptedAgent(api)
    agent.claim()
    return agent.report("failed", error="no", log="built")["id"]


def age_everything(api, days=31):
    then = datetime.now(UTC) - timedelta(days=days)
    with api.database.writing() as connection:
        connection.execute(update(runs).values(received_at=then))
        connection.execute(update(jobs).values(ended_at=then))


def project_of(api):
    with api.database.reading() as connection:
        return find_project(connection, "engine")


def has_iterations(api, name):
    return "iterations" in api.get(f"runs/{name}")["results"][0]["metrics"][0]


def test_old_bulk_goes_and_the_history_and_verdicts_stay(api):
    old = [measured(f"old-{number}", f"{number:06x}", 100 + number % 3) for number in range(25)]
    for body in (*old, paired("paired")):
        api.post(body)
    old_job = add_trace_and_job(api, "old-0")
    age_everything(api)
    api.post(measured("new", HEAD, 50) | {"measured_at": "2001-01-01T00:00:00Z"})
    new_job = add_trace_and_job(api, "new")

    def judged():
        pairs = [("000000", "000018"), ("000018", HEAD), ("cccccc", "dddddd")]
        return api.history(), [api.get("compare", base=base, head=head) for base, head in pairs]

    before, new = judged(), api.get("runs/new")
    assert list(prune(api.database, project_of(api), 32)) == []
    assert list(prune(api.database, project_of(api), 30))[-2:] == [("traces", 1), ("job logs", 1)]
    assert list(prune(api.database, project_of(api), 30)) == []

    assert judged() == before
    for body in old:
        [stored] = api.get(f"runs/{body['id']}")["results"]
        assert not {"log", "iterations"} & {*stored, *stored["metrics"][0]}
    assert has_iterations(api, "paired")
    assert "printed" not in str(api.get("runs/paired"))
    assert api.get("runs/new") == new
    api.get("trace", 404, run="old-0")
    api.get("trace", run="new")
    assert [api.get(f"jobs/{number}/log") for number in (old_job, new_job)] == ["", "built"]
    api.post(old[0], 200)


def test_the_service_prunes_only_if_it_is_told_to(sqlite_api):
    api = sqlite_api
    api.post(measured("old", BASE, 100))
    age_everything(api, days=9000)
    for days in (None, 30):
        api.app.state.settings = ServiceSettings(retention_days=days)
        with api.database.writing() as connection:
            enqueue(connection, project_of(api), TaskKind.prune)
        api.work()
        assert has_iterations(api, "old") == (days is None)


def test_the_command_needs_a_number_of_days(sqlite_api, database_command):
    sqlite_api.post(measured("old", BASE, 100))
    age_everything(sqlite_api)
    with pytest.raises(HoldpaceError, match="HOLDPACE_RETENTION_DAYS"):
        database_command("prune", on=sqlite_api.database)
    pruned = database_command("prune", "--days", 30, on=sqlite_api.database)
    assert pruned == "pruned runs: 1, traces: 0, job logs: 0\n"
