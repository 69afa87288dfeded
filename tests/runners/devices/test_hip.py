"""The HIP back end and the real hip-python, over a double of AMD's runtime."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from holdpace_runners.agent.locks import device_label

IMPORTS = """
import contextlib, ctypes, json, os, sys
from holdpace_runners.devices import find_device, open_device, use_torch_runtime
from holdpace_runners.devices.hip_runtime import loaded_runtimes, require_one_runtime
"""


def run(doubles, script, rocm="rocm-6", **variables):
    env = {name: value for name, value in os.environ.items() if name != "GPU_MAX_HW_QUEUES"} | {
        "ROCM_PATH": str(doubles / rocm),
        "LD_LIBRARY_PATH": str(doubles / rocm / "lib"),
        "PYTHONPATH": os.pathsep.join([str(doubles / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]),
    }
    command = [sys.executable, "-c", IMPORTS + script]
    return subprocess.run(command, env=env | variables, capture_output=True, text=True)


def test_a_partition_of_an_mi300(rocm_doubles):
    script = """
device = open_device("hip")
with contextlib.ExitStack() as scope:
    device.create_event(scope, timing=True), device.create_event(scope)
info = device.info
print(json.dumps([info.pci_address, info.cache_bytes, device.ticks_per_second, loaded_runtimes()]))
assert "GPU_MAX_HW_QUEUES" not in os.environ
"""
    done = run(rocm_doubles, script)
    assert done.stderr == "hardware queues: 8\nevent flags: 0x20000000\nevent flags: 0x2\n"
    runtime = str(rocm_doubles / "rocm-6/lib/libamdhip64.so")
    assert json.loads(done.stdout) == ["0001:0c:00.2", 256 << 20, 25e6, [runtime]]


@pytest.mark.parametrize(
    ("first", "rocm"),
    [
        ("use_torch_runtime(); assert 'torch' in sys.modules", "rocm-6"),
        ("import torch", "rocm-6"),
        ("", "not-installed"),
    ],
)
def test_a_process_with_pytorch_has_only_pytorchs_runtime(rocm_doubles, first, rocm):
    script = f"""
{first}
find_device("hip")
import torch
print(json.dumps([loaded_runtimes(), os.environ["ROCM_PATH"]]))
"""
    done = run(rocm_doubles, script, rocm, GPU_MAX_HW_QUEUES="2")
    assert done.stderr == "hardware queues: 2\n"
    runtime = str(rocm_doubles / "site/torch/lib/libamdhip64.so")
    assert json.loads(done.stdout) == [[runtime], str(rocm_doubles / rocm)]


def test_two_runtimes_are_named(rocm_doubles):
    other = str(rocm_doubles / "rocm-7/lib/libamdhip64.so")
    done = run(rocm_doubles, f"find_device('hip')\nctypes.CDLL({other!r})\nrequire_one_runtime()")
    copies = (rocm_doubles / each / "lib/libamdhip64.so" for each in ("rocm-6", "rocm-7"))
    assert "two HIP runtimes are loaded ({} and {})".format(*copies) in done.stderr


@pytest.mark.parametrize(
    ("architecture", "l2", "last"),
    [
        ("gfx90a:sramecc+:xnack-", 8, 8),
        ("gfx950", 4, 256),
        ("gfx1030", 4, 128),
        ("gfx1100", 6, 96),
        ("gfx1151", 2, 32),
        ("gfx1201", 8, 64),
        ("gfx9999", 4, 256),
        ("gfx906", 0, 256),
    ],
)
def test_the_last_cache_level_in_mebibytes(architecture, l2, last):
    pytest.importorskip("hip")
    from holdpace_runners.devices.hip import last_cache_bytes

    assert last_cache_bytes(architecture, l2 << 20) == last << 20


def test_cards_that_differ_only_in_domain_or_function_have_their_own_locks(cpu):
    addresses = ["0000:0c:00.0", "0001:0c:00.0", "0000:0c:00.1", "0000:0c:01.0"]
    labels = [device_label(replace(cpu.info, kind="hip", pci_bus=12, pci_address=each)) for each in addresses]
    assert labels == ["hip-0c", "hip-0001:0c:00.0", "hip-0000:0c:00.1", "hip-0000:0c:01.0"]
