import pytest

from holdpace_runners.devices import open_device
from tests.support.hip_double import install_doubles
from tests.support.needs import gpu_kind


@pytest.fixture(scope="session")
def cpu():
    return open_device("cpu")


@pytest.fixture(scope="session")
def gpu(pytestconfig):
    return open_device(gpu_kind(pytestconfig))


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def rocm_doubles(tmp_path_factory):
    return install_doubles(tmp_path_factory.mktemp("rocm").resolve())
