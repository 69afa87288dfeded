from datetime import UTC, datetime, timedelta

from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import delete, text, update

from holdpace_service.jobs.tables import jobs
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.store import enqueue
from holdpace_service.outbox.tables import outbox
from holdpace_service.projects.store import find_project
from holdpace_service.settings import ServiceSettings
from tests.support.agents import ScriptedAgent
from tests.support.runs import BASE, HEAD, run


def scrape(api):
    families = text_string_to_metric_families(api.http.get("/metrics").text)
    return {
        (sample.name.removeprefix("holdpace_"), *map(sample.labels.get, sorted(sample.labels))): sample.value
        for family in families
        for sample in family.samples
    }


def test_requests_are_counted_by_template_and_no_name_shows(sqlite_api):
    api = sqlite_api
    for name in ("engine-1", "engine-2"):
        api.post(run(BASE, {"resnet": 1}, id=name))
        api.get(f"runs/{name}")
        api.http.get(f"/{name}")
    api.http.get("/projects/engine")
    api.http.request("ENGINE", "/engine")
    found, root = scrape(api), "/api/v1/projects/{project}"
    assert {key[1:]: value for key, value in found.items() if key[0] == "requests_total"} == {
        ("POST", f"{root}/runs", "201"): 2,
        ("GET", f"{root}/runs/{{id:path}}", "200"): 2,
        ("GET", "/projects/{project}", "401"): 1,
        ("GET", "other", "404"): 2,
        ("other", "other", "404"): 1,
    }
    assert found["request_duration_seconds_count", "POST", f"{root}/runs"] == 2
    assert "engine" not in api.http.get("/metrics").text.lower()


def test_the_depth_and_age_of_the_queue_and_the_outbox(api):
    for head in (HEAD, "cccccc", "dddddd"):
        api.http.post(f"{api.root}/jobs", json={"base": BASE, "head": head}, headers=api.headers)
    ScriptedAgent(api).claim()
    with api.database.writing() as connection:
        connection.execute(update(jobs).values(created_at=datetime.now(UTC) - timedelta(hours=1)))
        connection.execute(delete(outbox))
        for subject, delay in (("late", -7200), ("due", 0), ("failed", 7200)):
            enqueue(connection, find_project(connection, "engine"), TaskKind.notify, subject, delay)
        connection.execute(update(outbox).filter_by(subject="failed").values(failures=1))
    found = {key[0]: value for key, value in scrape(api).items()}
    names = ("database_up", "jobs_queued", "jobs_running", "outbox_due", "outbox_failing")
    assert [found[name] for name in names] == [1, 2, 1, 2, 1]
    assert [found[f"{name}_seconds"] // 3600 for name in ("jobs_oldest_queued", "outbox_oldest_due")] == [
        1,
        2,
    ]


def test_a_metrics_token_closes_them_to_all_others(sqlite_api):
    api = sqlite_api
    api.app.state.settings = ServiceSettings(metrics_token="s3cret")
    for headers in ({}, api.token("admin"), {"Authorization": b"Bearer \xff"}):
        assert "token" in api.http.get("/metrics", headers=headers).json()["detail"]
    assert api.http.get("/metrics", headers={"Authorization": "Bearer s3cret"}).status_code == 200


def test_a_process_is_not_ready_once_a_later_release_has_migrated_the_database(api):
    assert api.http.get("/readyz").json() == {"status": "ready"}
    with api.database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert (api.http.get("/readyz").status_code, api.http.get("/healthz").status_code) == (503, 200)
