"""An admin's forms: what they change, and what comes back when they are refused."""

import html
import re

import pytest

from tests.service.guards.stock import CHANNEL_SECRET, FORGE_TOKEN, SECRETS, answer_as_a_forge, forge_access
from tests.support.browser import text_of
from tests.support.databases import on_sqlite

SETTINGS = "/projects/engine/settings"
pytestmark = [on_sqlite, pytest.mark.usefixtures("own_ports")]


@pytest.fixture
def forge_url(mock):
    return mock(answer_as_a_forge)


def test_a_token_is_shown_once_and_can_be_revoked(api, admin):
    made = admin.submit(SETTINGS, label="nightly", role="runner")
    [secret] = set(re.findall("holdpace_[0-9a-f]{48}", made.text))
    api.headers = {"Authorization": f"Bearer {secret}"}
    assert api.get("whoami")["role"] == "runner"
    page = admin.get(SETTINGS)
    assert secret not in page.text
    admin.submit(SETTINGS, do="revoke", id=re.search(r"nightly runner Token (\d+)", text_of(page))[1])
    api.get("whoami", 401)


def test_rules_and_testbeds_are_added_and_removed(api, admin):
    rules, testbeds = f"{SETTINGS}/rules", f"{SETTINGS}/testbeds"
    admin.submit(rules, match="llama*", min_effect="2.5%", sensitivity="5", require_base="no")
    assert "A row must be able to detect 5%. An ancestor of the base is enough" in admin.get(rules).text
    admin.submit(rules, match="bert", gated="no")
    assert [(rule["min_effect"], rule["gated"]) for rule in api.get("rules")["rules"]] == [
        (0.025, None),
        (None, False),
    ]
    first = html.unescape(re.search('name="rule" value="([^"]*)"', admin.get(rules).text)[1])
    for _ in range(2):
        admin.submit(rules, do="remove", rule=first)
    assert [rule["match"] for rule in api.get("rules")["rules"]] == ["bert"]

    admin.submit(testbeds, name="a")
    admin.submit(testbeds, name="b", advisory="yes", uploaded="yes")
    assert "at least one must be required" in text_of(admin.submit(testbeds, do="remove", name="a"))
    assert api.get("testbeds")["testbeds"][1] == {"name": "b", "required": False, "uploaded": True}
    admin.submit(testbeds, do="remove", name="b")
    assert [each["name"] for each in api.get("testbeds")["testbeds"]] == ["a"]


def test_a_forge_and_a_channel_come_and_go_and_show_no_secret(admin, forge_url):
    def send(page, **fields):
        answer = admin.submit(f"{SETTINGS}/{page}", **fields)
        assert answer.status_code == 303, text_of(answer)
        shown = admin.get(answer.headers["location"])
        assert not any(secret in shown.text for secret in SECRETS)
        return text_of(shown)

    assert re.search("Connected to team/engine.*nothing is stuck", send("forge", **forge_access(forge_url)))
    assert "No forge is connected" in send("forge", do="disconnect")
    assert "Webhook on 127.0.0.1" in send(
        "notifications", name="chat", webhook=f"{forge_url}/{CHANNEL_SECRET}"
    )
    tested = admin.submit(f"{SETTINGS}/notifications", do="test", name="chat")
    assert "The test message was sent to chat" in text_of(tested)
    send("notifications", name="chat", webhook=f"{forge_url}/wrong")
    assert "404" in text_of(admin.submit(f"{SETTINGS}/notifications", do="test", name="chat"))
    assert "nobody is notified" in send("notifications", do="remove", name="chat")


def test_a_refused_form_comes_back_with_all_but_its_secrets(admin, forge_url):
    forge = forge_access(forge_url)
    for page, fields, kept, message in (
        ("", {"label": "nightly", "role": "root"}, "label", "Role: must be"),
        ("/forge", forge | {"repository": "engine"}, "repository", "Repository:"),
        ("/forge", forge | {"app_id": "x", "private_key": FORGE_TOKEN}, "app_id", "App id:"),
        ("/forge", forge | {"private_key": FORGE_TOKEN}, "url", "GitHub App needs both"),
        ("/testbeds", {"name": "a", "advisory": "yes"}, "name", "at least one must be required"),
        ("/rules", {"match": "bert", "threshold": "nan"}, "threshold", "must be a percentage"),
        ("/rules", {"match": "bert"}, "match", "would change nothing"),
        ("/rules", {"match": "bert", "gated": "no", "reason": "\0"}, "match", "NUL"),
        ("/notifications", {"name": "chat", "webhook": CHANNEL_SECRET}, "name", "Webhook: must be"),
    ):
        answer = admin.submit(SETTINGS + page, **fields)
        assert answer.status_code == 422
        assert message in text_of(answer)
        assert f'name="{kept}" value="{fields[kept]}"' in answer.text
        assert not any(secret in answer.text for secret in SECRETS)
