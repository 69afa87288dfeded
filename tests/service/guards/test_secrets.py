"""Secrets stay in, and the service calls only the addresses that an administrator gave it."""

import logging

import pytest
from structlog.testing import capture_logs

from tests.service.guards.routes import QUERY, routes_of
from tests.service.guards.stock import (
    CHANNEL_SECRET,
    FORGE_TOKEN,
    LEASE,
    PASSWORD,
    REPOSITORY,
    SECRETS,
    answer_as_a_forge,
    forge_access,
    stock,
)
from tests.support.browser import secret_of
from tests.support.forges.serving import Reply
from tests.support.runs import BASE, HEAD, result, run


def test_no_secret_comes_back_out(sqlite_api, mock, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    api, echoing, heard = sqlite_api, [], []

    def answer(request):
        """In the end it fails, and repeats what it was sent."""
        heard.append(f"{request.path} {request.headers} {request.body}")
        return Reply(400, {"message": heard[-1]}) if echoing else answer_as_a_forge(request)

    with capture_logs() as logs:
        stocked = stock(api, mock(answer), public=True)
        job, told = f"jobs/{stocked.numbers['jobs']}", f"cannot fetch {REPOSITORY}"
        failed = run(
            HEAD, [result("a", "setup_error", message=told, base={"status": "crash"})], base_commit=BASE
        )
        report = {"lease": LEASE, "ending": "failed", "error": told, "log": told, "run": failed}
        assert "cannot fetch https://git.invalid/" in stocked.call("POST", f"{job}/report", report)["error"]
        echoing.append(True)
        api.work()
        root, admin = f"/api/v1/projects/{stocked.name}", stocked.tokens["admin"]
        access, channel = forge_access(stocked.mock_url), f"{stocked.mock_url}/{CHANNEL_SECRET}"
        answers = [
            api.http.post(f"{root}/channels/chat/test", headers=admin),
            api.http.put(f"{root}/channels/chat", json={"webhook": f"{channel} "}, headers=admin),
            api.http.put(f"{root}/forge", json=access, headers=admin),
            api.http.put(f"{root}/forge", json=access | {"token": f"{FORGE_TOKEN} "}, headers=admin),
        ]
        assert all(each.is_client_error for each in answers)
        shown = [f"{each.headers} {each.text}" for each in answers]
        # One sees the most of all, and the other the most without the repository's URL.
        for who, headers in ((role, stocked.tokens[role]) for role in ("admin", "upload")):
            for route in (each for each in routes_of(api.app) if each.method == "GET"):
                for query in [QUERY] + [QUERY | {"format": "csv"}] * route.path.endswith(
                    ("export", "compare")
                ):
                    each = route.call(api.http, stocked, headers=headers, params=query)
                    text = f"{route} {who} {each.headers} {each.text}"
                    if who == "admin" and route.path.endswith("/whoami"):
                        assert PASSWORD in text
                        text = text.replace(PASSWORD, "")
                    shown.append(text)
    assert all(secret in "".join(heard) for secret in SECRETS if secret != PASSWORD), "they were in use"
    assert logs
    assert caplog.text
    for text in (*shown, repr(logs), caplog.text, *capsys.readouterr()):
        for secret in (*SECRETS, *map(secret_of, stocked.tokens.values())):
            assert secret not in text, text[:2000]


@pytest.mark.parametrize("status", [302, 307])
def test_no_redirect_is_followed(sqlite_api, mock, status):
    api, called, followed = sqlite_api, [], []
    elsewhere = mock(lambda request: followed.append(request) or Reply(200, []))
    moved = mock(lambda request: called.append(request) or Reply(status, b"", {"Location": elsewhere}))
    calls = [("PUT", "forge", forge_access(moved) | {"kind": kind}) for kind in ("gitea", "github", "gitlab")]
    calls += [("PUT", "channels/chat", {"webhook": moved}), ("POST", "channels/chat/test", None)]

    def answers(role):
        headers = api.token(role)
        return [
            api.http.request(how, f"{api.root}/{path}", json=body, headers=headers)
            for how, path, body in calls
        ]

    assert ({each.status_code for each in answers("runner")}, called) == ({403}, [])
    assert sum("redirects are not followed" in each.text for each in answers("admin")) == 4
    assert (len(called), followed) == (4, [])
