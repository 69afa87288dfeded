"""Runs and jobs that belong to no branch, under the two names that release 0.1.0 stored."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select, text

from holdpace.git import NO_BRANCH
from holdpace_service.projects.store import require_project
from holdpace_service.runs.tables import runs
from holdpace_service.runs.writes import trim_old_runs
from holdpace_service.storage.migrate import newest_revision, upgrade
from tests.support.agents import ScriptedAgent
from tests.support.databases import on_sqlite
from tests.support.runs import BASE, HEAD, result, run

OLD_NAME = "(no branch)"


def uploaded(name, branch, **more):
    # The same key and value elsewhere in a run are the user's own, and must stay.
    results = [result("resnet", 0.1 + 0.2, log="dropped by trimming")]
    return run(HEAD, results) | {"id": name, "branch": branch, "environment": {"branch": OLD_NAME}} | more


def admin(api, path, body=None):
    response = api.http.post(f"{api.root}/{path}", json=body, headers=api.token("admin"))
    assert response.is_success, response.text
    return response.json()


def set_default_branch(api, name):
    with api.database.writing() as connection:
        connection.execute(text("UPDATE projects SET default_branch = :name"), {"name": name})


def migrate_from_revision_9(api):
    """Revision 10 changed no table, so the rows of today's code can stand for those of revision 9."""
    with api.database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9'"))
        upgrade(connection, "10")
        connection.execute(text("UPDATE alembic_version SET version_num = :now"), {"now": newest_revision()})


def in_history(api):
    with api.database.reading() as connection:
        return list(connection.scalars(select(runs.c.name).where(runs.c.in_history)))


def test_the_migration_leaves_one_name_and_every_run_can_be_sent_again(api, monkeypatch):
    trimmed, whole = uploaded("trimmed", OLD_NAME), uploaded("whole é", OLD_NAME)
    of_a_pull, detached = uploaded("pull", OLD_NAME, pull_request=7), uploaded("detached", NO_BRANCH)
    with monkeypatch.context() as release:
        release.setattr("holdpace_service.runs.writes.branch_to_store", lambda branch, project: branch)
        release.setattr("holdpace_service.jobs.routes.NO_BRANCH", OLD_NAME)
        api.post(trimmed)
        with api.database.reading() as connection:
            project = require_project(connection, "engine")
        assert sum(trim_old_runs(api.database, project, datetime.now(UTC) + timedelta(1), 10)) == 1
        for each in (whole, of_a_pull, detached):
            api.post(each)
        api.work()
        [job] = admin(api, "jobs", {"base": BASE, "head": HEAD, "only": [f'"branch":"{OLD_NAME}"']})["jobs"]
    sent = (trimmed, whole, of_a_pull, detached)
    before = [api.get(f"runs/{each['id']}") for each in sent]
    assert [each["branch"] for each in (*before[:3], job["work"])] == [OLD_NAME] * 4
    assert api.get("pulls/7")["pushes"][0]["branch"] == OLD_NAME

    migrate_from_revision_9(api)

    assert [api.get(f"runs/{each['id']}") for each in sent] == [
        each | {"branch": NO_BRANCH} for each in before
    ]
    assert api.get(f"jobs/{job['id']}")["work"] == job["work"] | {"branch": NO_BRANCH}
    assert api.get("pulls/7")["pushes"][0]["branch"] == NO_BRANCH
    with api.database.reading() as connection:
        assert set(connection.scalars(select(runs.c.branch))) == {NO_BRANCH}
    for each in (*sent, *before):
        for branch in (OLD_NAME, NO_BRANCH):
            api.post(each | {"branch": branch}, 200)
    api.post(trimmed | {"branch": "main"}, 409)
    agent = ScriptedAgent(api)
    agent.claim()
    assert api.get(f"runs/{agent.finish({'resnet': 1.0})['run']}")["branch"] == NO_BRANCH
    assert in_history(api) == []


@on_sqlite
def test_an_old_export_is_imported_under_the_one_name(api):
    line = json.dumps(uploaded("job-1-0123abcd", OLD_NAME))
    answers = [api.http.post(f"{api.root}/import", content=line, headers=api.headers) for _ in range(2)]
    assert [answer.json()["stored"] for answer in answers] == [[True], [False]]
    assert api.get("runs/job-1-0123abcd")["branch"] == NO_BRANCH
    assert in_history(api) == []


@pytest.mark.parametrize(("default", "other"), [(NO_BRANCH, OLD_NAME), (OLD_NAME, NO_BRANCH)])
def test_a_default_branch_with_either_name_keeps_its_history_and_gains_no_other_run(api, default, other):
    set_default_branch(api, default)
    api.post(uploaded("own", default))
    api.post(uploaded("other", other))
    admin(api, "jobs", {"base": BASE, "head": HEAD})
    migrate_from_revision_9(api)
    agent = ScriptedAgent(api)
    agent.claim()
    of_job = agent.finish({"resnet": 1.0})["run"]
    assert [api.get(f"runs/{name}")["branch"] for name in ("own", "other", of_job)] == [default, other, other]
    assert in_history(api) == ["own"]
