"""Rate limits, in one process and over several."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import event, select

from holdpace.limits import Limits
from holdpace_service.auth import sliding_window
from holdpace_service.auth.sliding_window import MinuteCounts
from holdpace_service.auth.tables import request_counts
from tests.support.browser import Visitor
from tests.support.waiting import eventually

WRONG = {"Authorization": "Bearer holdpace_made_up"}


class Clock:
    now = 1_800_000_030.5

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(sliding_window, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(sliding_window, "_PAUSE_AFTER_A_FAULT_SECONDS", 0)
    return Clock()


def settle(*processes):
    eventually(lambda: not any(process.is_sharing for process in processes), 60)


def limited(api, clock, **limits):
    api.app.state.limits, api.app.state.counts = Limits(**limits), MinuteCounts(api.database, clock)
    return api


def test_the_whole_limit_passes_at_once_and_no_more(sqlite_api, clock):
    counts, limit = MinuteCounts(sqlite_api.database, clock), Limits().max_requests
    with ThreadPoolExecutor(8) as pool:
        waits = list(pool.map(lambda _: counts.take("token", limit), range(6100)))
    assert (waits.count(0), waits.count(60)) == (6000, 100)
    clock.now += 59
    assert counts.take("token", limit) == 1, "the turn of a minute frees nothing"
    clock.now += 1
    assert not any(counts.take("token", limit) for _ in range(6000))
    settle(counts)


def test_the_limit_can_be_kept_up(sqlite_api, clock):
    counts = MinuteCounts(sqlite_api.database, clock)
    for _ in range(400):
        clock.now += 0.5
        assert counts.take("token", 120) == 0
    clock.now -= 3600
    assert counts.take("token", 120) == 0, "a clock that is set back bars nobody"
    settle(counts)


def test_processes_share_one_limit_with_few_writes(database, clock):
    processes, commits, passed = [MinuteCounts(database, clock) for _ in range(3)], [], 0
    event.listen(database.engine, "commit", commits.append)
    for number in range(9000):
        wait = processes[number % 3].take("token", 6000)
        assert number >= 6000 or not wait
        passed += not wait
        settle(*processes)
    assert 6000 <= passed <= 6000 + 2 * 100 * 3
    assert len(commits) <= passed / 100

    clock.now += 200
    processes[0].take("another", 1)
    settle(*processes)
    with database.reading() as connection:
        assert connection.scalars(select(request_counts.c.subject)).all() == ["another"]


def test_a_token_is_limited_on_the_api_and_on_pages(sqlite_api, clock):
    api = limited(sqlite_api, clock, max_requests=4)
    browser = Visitor(api.app)
    browser.sign_in(api.headers)
    assert [browser.get("/projects/engine").status_code for _ in range(2)] == [200, 200]
    api.get("whoami")
    clock.now += 20
    for answer in (api.http.get(f"{api.root}/whoami", headers=api.headers), browser.get("/projects/engine")):
        assert (answer.status_code, answer.headers["Retry-After"]) == (429, "40")
        assert "HOLDPACE_MAX_REQUESTS" in answer.text
    assert api.http.get(f"{api.root}/whoami", headers=api.token("read")).status_code == 200
    clock.now += 40
    api.get("whoami")


def test_failures_block_only_failures_from_their_address(sqlite_api, clock):
    api = limited(sqlite_api, clock, max_failed_tokens=2, max_failed_sign_ins=3)

    def status(address, headers=WRONG):
        return TestClient(api.app, client=(address, 1)).get(f"{api.root}/whoami", headers=headers).status_code

    assert [status(address) for address in ("192.0.2.1", "::ffff:192.0.2.1", "192.0.2.1")] == [401, 401, 429]
    assert [status(f"2001:db8::{host}") for host in "123"] == [401, 401, 429]
    assert [status("192.0.2.2"), status("192.0.2.1", api.headers), status("192.0.2.1", {})] == [401, 200, 401]
    browser = Visitor(api.app)
    assert [browser.sign_in(WRONG).status_code for _ in range(4)] == [401, 401, 401, 429]
    assert browser.sign_in(api.headers).status_code == 303


def test_reads_and_the_limit_go_on_while_the_database_takes_no_writes(api, clock):
    limited(api, clock, max_requests=6)
    with api.database.writing() as connection:
        if not api.database.is_sqlite:
            connection.exec_driver_sql("LOCK TABLE request_counts")
        for _ in range(3):
            api.get("whoami")
    settle(api.app.state.counts)

    @event.listens_for(api.database.engine, "begin")
    def read_only(connection):
        statement = "PRAGMA query_only = ON" if api.database.is_sqlite else "SET TRANSACTION READ ONLY"
        connection.connection.cursor().execute(statement)

    for _ in range(3):
        api.get("whoami")
        settle(api.app.state.counts)
    api.get("whoami", 429)
    with api.database.reading() as connection:
        assert connection.scalar(select(request_counts.c.counts)).endswith(" 3]]"), "the writes did fail"
