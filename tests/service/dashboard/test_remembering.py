from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

from holdpace_service.comparisons import selection
from holdpace_service.dashboard import remembering
from tests.support.runs import BASE, HEAD, run


def test_a_comparison_is_used_again_only_while_all_behind_it_is_unchanged(api, monkeypatch):
    judge, clock = Mock(wraps=remembering.compare_stored), Mock()
    clock.now.return_value = now = datetime.now(UTC)
    monkeypatch.setattr(remembering, "compare_stored", judge)
    monkeypatch.setattr(remembering, "datetime", clock)
    monkeypatch.setattr(selection, "datetime", clock)
    admin = api.token("admin")

    def verdict():
        query = {"base": BASE, "head": HEAD}
        judge.reset_mock()
        for _ in range(2):
            shown = api.http.get("/projects/engine/compare", params=query | {"format": "json"}, headers=admin)
            assert shown.json() == api.get("compare", **query)
        assert judge.call_count == 1
        return shown.json()["verdict"]

    def edit(**change):
        answer = api.http.post(f"{api.root}/housekeeping", json=change | {"reason": "noisy"}, headers=admin)
        assert answer.is_success, answer.text

    api.post(run(BASE, {"steady": 100, "slower": 100}))
    assert verdict() == "incomplete"
    api.post(run(HEAD, {"steady": 100, "slower": 50}, id="head"))
    assert verdict() == "fail"
    edit(action="mute", match="slower", until=(now + timedelta(minutes=5)).isoformat())
    assert verdict() == "pass"
    clock.now.return_value = now + timedelta(minutes=6)
    assert verdict() == "fail"
    edit(action="exclude", run="head")
    assert verdict() == "incomplete"
