import pytest

from tests.support.ci import Forge, leave_ci


@pytest.fixture(scope="session")
def forge(tmp_path_factory):
    return Forge.make(tmp_path_factory.mktemp("forge"))


@pytest.fixture
def enter(monkeypatch):
    """Become a CI job with these variables."""

    def entering(variables):
        leave_ci(monkeypatch)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return entering
