import pytest

from holdpace_service.forges import api, open_forge
from tests.support.forges import STAGES


@pytest.fixture(params=STAGES)
def stage(request, monkeypatch):
    # On a busy machine the real Gitea can wait 20 s for its database. One time-out would fail the next
    # tests too, because the bot then leaves that forge alone for a while.
    monkeypatch.setattr(api._client(), "timeout", 60)
    monkeypatch.setattr(api, "_ANSWER_SECONDS", 60)
    with STAGES[request.param]() as stage:
        yield stage


@pytest.fixture
def forge(stage):
    return open_forge(stage.access)
