"""Tokens: how they are stored and revoked, and that each opens only its own project."""

import base64

from holdpace_service.auth.tables import tokens
from tests.support.commands import holdpace
from tests.support.runs import BASE, run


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
