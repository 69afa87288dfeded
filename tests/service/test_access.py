import base64

import pytest

from holdpace_service.auth.tables import tokens
from tests.support.commands import holdpace
from tests.support.runs import BASE, run

QUERY = {"base": BASE, "head": BASE, "benchmark": "resnet"}


def reading_paths(api):
    """Every route that names a project, so that a new one cannot be left open."""
    from holdpace_service.dashboard.routes import router as pages

    described = [path for path, methods in api.app.openapi()["paths"].items() if "get" in methods]
    shown = [route.path_format for route in pages.routes if "GET" in route.methods]
    paths = [path for path in described + shown if "{project}" in path]
    assert len(paths) >= 5
    return [path.replace("{id}", "one") for path in paths]


@pytest.mark.parametrize("public", [False, True])
def test_who_may_read(api, public):
    own = {role: api.token(role, "target", public=public) for role in ("read", "upload", "runner", "admin")}
    api.http.post(
        "/api/v1/projects/target/runs", json=run(BASE, {"resnet": 1}, id="one"), headers=own["upload"]
    )
    for path in reading_paths(api):

        def status(headers, project="target", path=path):
            return api.http.get(path.format(project=project), params=QUERY, headers=headers).status_code

        assert [status(headers) for headers in own.values()] == [200] * 4, path
        assert [status({}), status(api.headers)] == ([200, 200] if public else [401, 403]), path
        assert status({"Authorization": "Bearer holdpace_made_up"}) == 401
        assert status({}, "absent") == 401, "a private project and no project must look the same"
    assert ("target" in api.http.get("/").text) == public


def test_who_may_upload(api):
    def status(headers):
        return api.http.post("/api/v1/projects/open/runs", json=run(BASE, {}), headers=headers).status_code

    roles = [api.token(role, "open", public=True) for role in ("read", "upload", "runner", "admin")]
    assert [status(headers) for headers in (*roles, {}, api.headers)] == [403, 201, 201, 201, 401, 403]


def test_projects_do_not_see_each_others_runs(api):
    api.post(run(BASE, {"resnet": 1}, id="one"))
    api.root, api.headers = "/api/v1/projects/other", api.token("upload", "other")
    api.get("runs/one", 404)
    assert api.get("history", benchmark="resnet") == {"series": []}
    assert api.get("compare", base=BASE, head=BASE)["rows"] == []
    api.post(run(BASE, {"resnet": 2}, id="one"))


def test_a_token_as_a_password_opens_nothing(api):
    secret = api.headers["Authorization"].split()[1]
    basic = {"Authorization": "Basic " + base64.b64encode(f"me:{secret}".encode()).decode()}
    assert api.http.get("/projects/engine", headers=basic).status_code == 401
    assert api.http.post(f"{api.root}/runs", json=run(BASE, {}), headers=basic).status_code == 401


def test_a_token_is_stored_hashed_and_can_be_revoked(api, database_url):
    env = {"HOLDPACE_DATABASE_URL": database_url}
    printed = holdpace(
        "token", "create", "--project", "engine", "--role", "read", "--label", "ci", env=env
    ).stdout
    [secret] = printed.splitlines()
    with api.database.reading() as connection:
        assert secret[-20:] not in repr(connection.execute(tokens.select()).all())
    api.headers, first = {"Authorization": f"Bearer {secret}"}, api.headers
    api.get("history", benchmark="resnet")

    holdpace("token", "revoke", "--project", "engine", secret, env=env)
    api.get("history", 401, benchmark="resnet")
    assert holdpace("token", "list", "--project", "engine", env=env).stdout.endswith("\trevoked\tci\n")
    api.headers = first
    api.get("history", benchmark="resnet")
    holdpace("token", "revoke", "--project", "engine", 1, env=env)
    api.get("history", 401, benchmark="resnet")
