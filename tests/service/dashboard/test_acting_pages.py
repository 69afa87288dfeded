"""Alerts, pull requests, the fleet and housekeeping, as their pages show and change them."""

import html
import re

import pytest

from holdpace_service.bot.store import heads_of, update_push
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.store import enqueue
from holdpace_service.outbox.tables import outbox
from holdpace_service.projects.store import require_project
from tests.support.alerts import Branch
from tests.support.browser import Visitor, text_of
from tests.support.databases import on_sqlite
from tests.support.history import sha
from tests.support.runs import BASE, HEAD, run

HOME = "/projects/engine"


@pytest.fixture
def branch(api):
    """Alert 1 is for resnet, at commit 12. Alert 2 is for bert, at commit 20."""
    branch = Branch(api)
    branch.grow(12, {"resnet": 700, "bert": 100})
    branch.grow(8, {"resnet": 560, "bert": 100})
    branch.grow(8, {"resnet": 560, "bert": 50}, environment={"driver": "new"})
    return branch


def link(answer, text):
    return html.unescape(re.search(f'href="([^"]*)"[^>]*>{text}<', answer.text)[1])


def test_an_alert_from_the_overview_to_the_release_report(api, admin, branch):
    def listed(path="/alerts", **query):
        return re.findall(r"Alert (\d) ·", text_of(admin.get(HOME + path, params=query)))

    assert listed("") == listed() == ["2", "1"]
    assert listed("/series", benchmark="resnet") == ["1"]
    page = admin.get(f"{HOME}/alerts/1")
    assert f"Last good {sha(11)[:10]}" in text_of(page)
    assert f"holdpace ab {sha(11)[:12]} {sha(12)[:12]} --only resnet" in text_of(page)
    assert set(re.findall(r'class="split" d="M([\d.]+)', page.text)) == {f"{100 * 11.5 / 27:.1f}"}
    assert "The environment changed at the same point" not in page.text
    assert "The environment changed at the same point" in admin.get(f"{HOME}/alerts/2").text

    refused = admin.submit(f"{HOME}/alerts/2", reason="exact | rounding")
    assert (refused.status_code, "State: is required" in text_of(refused)) == (422, True)
    assert 'value="exact | rounding"' in refused.text
    assert admin.submit(f"{HOME}/alerts/2", state="accepted", reason="exact | rounding").status_code == 303
    assert (listed(), listed(state="open"), listed(state="accepted")) == (["1", "2"], ["1"], ["2"])
    assert '>1<span class="visually-hidden"> open' in admin.get(f"{HOME}/runs").text

    for name, number in (("v1", 0), ("v2", 19), ("v3", 27)):
        branch.call("POST", "housekeeping", {"action": "tag", "name": name, "commit": sha(number)})
    assert "No regression was accepted" in text_of(admin.get(f"{HOME}/compare?base=v1&head=v2"))
    assert re.search(
        r"bert got .* slower : exact \| rounding", text_of(admin.get(f"{HOME}/compare?base=v1&head=v3"))
    )
    assert r"`exact \| rounding` |" in admin.get(f"{HOME}/compare?base=v1&head=v3&format=markdown").text


@on_sqlite
def test_each_edit_is_made_shown_and_undone_through_the_links(api, admin, branch):
    def follow(page, text, **more):
        address = link(admin.get(page), text)
        filled = dict(re.findall(r'type="text" name="(\w+)" value="([^"]*)"', admin.get(address).text))
        answer = admin.submit(address, **filled | more)
        assert (answer.status_code, answer.headers.get("location")) == (303, page), answer.text
        return text_of(admin.get(page))

    series, ledger = f"{HOME}/series?benchmark=resnet", f"{HOME}/housekeeping"
    assert re.search("Muted by .* UTC: flaky", follow(series, "Mute", days="7", reason="flaky"))
    assert "No active edits" in follow(ledger, "Unmute")
    assert ": hot fan" in follow(f"{HOME}/runs/gpu-3", "Exclude", reason="hot fan")
    assert "No active edits" in follow(ledger, "Include")
    assert "Archived by" in follow(series, "Archive", reason="gone")
    assert "resnet" in text_of(admin.get(f"{HOME}?show=archived")).partition("Archived 1")[2]
    assert "No active edits" in follow(ledger, "Unarchive")
    assert "resnet50 got" in follow(f"{HOME}/alerts/1", "Rename", to="resnet50")
    assert "Renamed 'resnet50' to 'resnet'" in follow(ledger, "Rename back")
    assert (
        len(api.get("housekeeping/record")["entries"])
        == admin.get(f"{ledger}?show=record").text.count("<li>")
        == 8
    )

    merge = {"benchmark": "resnet", "to": "bert"}
    address = f"{ledger}/edit?action=rename&next=//elsewhere.invalid"
    refused = admin.submit(address, **merge)
    assert (refused.status_code, 'value="bert"' in refused.text) == (422, True)
    assert admin.submit(address, **merge, merge="yes").headers["location"] == HOME


def test_a_pull_request_shows_its_worst_testbed_and_every_push(api, admin):
    def push(head, rates):
        for testbed, rate in rates.items():
            api.post(
                run(head, {"resnet": rate}, testbed=testbed, branch="work", pull_request=7, base_commit=BASE)
            )
        api.work()

    for testbed in ("a", "b"):
        api.post(run(BASE, {"resnet": 700}, testbed=testbed, branch="release"))
    push("cccccc", {"a": 700, "b": 700})
    push(HEAD, {"a": 700, "b": 350})
    assert re.search("Upload your first run.*#7 work Fail: 1 regressed", text_of(admin.get(HOME)))
    assert "#7 work Fail" in text_of(admin.get(f"{HOME}/pulls"))
    page = admin.get(f"{HOME}/pulls/7")
    assert re.search(
        r"Fail: 1 regressed.* b shown here.*50.00% slower.*bbbbbb Fail.*cccccc Pass", text_of(page)
    )
    assert "50.00% slower" in text_of(admin.get(link(page, "Open as a comparison")))
    other = text_of(admin.get(f"{HOME}/pulls/7?testbed=a"))
    assert ("Fail: 1 regressed" in other, "50.00% slower" in other) == (True, False)
    assert re.search("an earlier push.* Pass: 2", text_of(admin.get(f"{HOME}/pulls/7{link(page, 'cccccc')}")))
    assert admin.get(f"{HOME}/pulls/7?push=99").status_code == 404

    with api.database.writing() as connection:
        latest = heads_of(connection, require_project(connection, "engine"), 7)[0]
        why = {"accepted_by": "maintainer", "accepted_reason": "worth it", "accepted_at": latest.seen_at}
        update_push(connection, latest, **why)
    assert "Accepted by maintainer , just now : worth it" in text_of(admin.get(f"{HOME}/pulls/7"))


def test_the_fleet_orders_its_jobs_and_shows_what_is_stuck(api, admin):
    def call(path, body):
        return api.http.post(f"{api.root}/{path}", json=body, headers=api.token("admin")).json()

    def listed(**query):
        return re.findall(r">Job (\d+)</a><span", admin.get(f"{HOME}/fleet", params=query).text)

    call("jobs", {"head": BASE, "testbed": "gpu"})
    for number, testbed in enumerate(("gpu", "gpu", "other")):
        call("jobs", {"head": sha(number), "base": BASE, "testbed": testbed})
    call("jobs/claim", {"agent": "one", "testbed": "gpu", "device": "a card", "lease": "0" * 32})
    call("jobs/2/heartbeat", {"lease": "0" * 32, "progress": "pair 3 of 12", "log": "building"})
    assert (listed(), listed(state="queued", testbed="gpu")) == (["2", "3", "4", "1"], ["3", "1"])
    assert re.search("other no agent available 1 queued.*pair 3 of 12", text_of(admin.get(f"{HOME}/fleet")))
    assert "building" in text_of(admin.get(f"{HOME}/jobs/2"))
    assert admin.submit(f"{HOME}/jobs/2/retry").status_code == 409
    assert admin.submit(f"{HOME}/jobs/2/cancel").headers["location"] == f"{HOME}/jobs/2"
    assert admin.submit(f"{HOME}/jobs/2/retry").headers["location"] == f"{HOME}/jobs/5"
    assert listed() == ["3", "4", "5", "1", "2"]

    with api.database.writing() as connection:
        enqueue(connection, require_project(connection, "engine"), TaskKind.send_comment, "7")
        connection.execute(outbox.update().values(failures=3, error="the forge is away"))
    assert "Send comment 7 the forge is away" in text_of(admin.get(f"{HOME}/fleet"))
    reader = text_of(Visitor(api.app).get(f"{HOME}/fleet", headers=api.token("read")))
    assert ("failed 3 times" in reader, "the forge is away" in reader) == (True, False)
