"""What the commands and the agent make of a service that is busy or in trouble."""

import pytest
import stamina

from holdpace import client
from holdpace.api.jobs import Agents
from holdpace.errors import HoldpaceError
from holdpace_runners.agent.loop import agent_client
from tests.support.forges.serving import Reply, serving

pytestmark = pytest.mark.server


@pytest.fixture
def replies(monkeypatch):
    """The service gives these in turn, and the last for ever."""
    given = []
    with (
        serving(lambda _: given.pop(0) if given[1:] else given[0]) as url,
        stamina.set_testing(True, attempts=5),
    ):
        for name, value in {"URL": url, "TOKEN": "made-up", "PROJECT": "engine"}.items():
            monkeypatch.setenv(f"HOLDPACE_{name}", value)
        yield given


@pytest.mark.parametrize("status", [429, 503, 507])
def test_the_services_cause_is_shown(replies, status):
    replies.append(Reply(status, {"detail": "the disk is full"}))
    words = f"answered {status}: the disk is full$"
    with pytest.raises(HoldpaceError, match=words):
        client.Client.from_environment().get("agents", Agents)
    with pytest.raises(HoldpaceError, match=words):
        list(client.Client.from_environment().download("export"))
    with pytest.raises(client.UnreachableError, match=words):
        agent_client().get("agents", Agents)


def test_a_proxys_page_is_not_shown(replies):
    replies.append(Reply(502, b"<html>Bad Gateway</html>"))
    with pytest.raises(HoldpaceError, match=r"answered 502$"):
        client.Client.from_environment().get("agents", Agents)
    with pytest.raises(client.UnreachableError, match=r"answered 502$"):
        agent_client().get("agents", Agents)
