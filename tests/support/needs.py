"""What a test may need of the machine. Only a GPU and MIGraphX may be absent in CI."""

import os

import pytest

from holdpace_runners.devices import find_device


def lacking(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def gpu_kind(config):
    kind = find_device(config.getoption("--gpu") or "auto").kind
    if kind == "cpu":
        pytest.skip("needs a GPU")
    return kind
