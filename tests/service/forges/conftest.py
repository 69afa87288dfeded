import pytest

from holdpace_service.forges import open_forge
from tests.support.forges import STAGES


@pytest.fixture(params=STAGES)
def stage(request):
    with STAGES[request.param]() as stage:
        yield stage


@pytest.fixture
def forge(stage):
    return open_forge(stage.access)
