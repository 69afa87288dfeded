"""The HIP back end against AMD's own runtime, which needs no card to load and to compile."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from holdpace_runners.devices import kernels
from holdpace_runners.devices.base import Kernel
from tests.support.commands import holdpace
from tests.support.needs import lacking

# The numbers that AMD's ELF header gives these targets (EF_AMDGPU_MACH), and its machine, EM_AMDGPU.
TARGETS = {"gfx906": 0x2F, "gfx1030": 0x36, "gfx90a": 0x3F, "gfx942": 0x4C}
AMD_GPU = 224
COMPILE = """
import json, sys
from holdpace_runners.devices.base import Kernel, KernelCompileError
from holdpace_runners.devices.hip import compile_for

for name, source, target in json.load(sys.stdin):
    try:
        code = compile_for(Kernel(name, source), target)
        print(json.dumps([code[1:4].decode(), code[18], code[48], name.encode() + b".kd" in code]))
    except KernelCompileError as error:
        print(json.dumps(str(error)))
"""


@pytest.fixture(scope="module")
def rocm():
    root = Path(os.environ.get("TEST_ROCM_PATH") or os.environ.get("ROCM_PATH") or "/opt/rocm")
    if not (root / "lib/libamdhip64.so").exists() or not find_spec("hip"):
        lacking("AMD's HIP runtime (in TEST_ROCM_PATH) and hip-python")
    return {"ROCM_PATH": str(root), "LD_LIBRARY_PATH": str(root / "lib")}


def run_with(rocm, script, stdin=""):
    """In a process of its own: the loader reads its path at start, and hiprtc can crash."""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=os.environ | rocm, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("target", TARGETS)
def test_every_kernel_compiles(rocm, target):
    built_in = [value for value in vars(kernels).values() if isinstance(value, Kernel)]
    assert kernels.STALL in built_in
    answers = run_with(
        rocm, COMPILE, json.dumps([[kernel.name, kernel.source, target] for kernel in built_in])
    )
    assert answers == [["ELF", AMD_GPU, TARGETS[target], True]] * len(built_in)


def test_a_compile_error_comes_with_the_compilers_log(rocm):
    source = kernels.GELU.source.replace("erff", "no_such_function")
    [log] = run_with(rocm, COMPILE, json.dumps([["gelu", source, "gfx90a"]]))
    assert "no_such_function" in log


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="this machine has an AMD card")
def test_the_real_runtime_without_a_card_gives_a_clear_error(rocm, tmp_path):
    done = holdpace("run", "--device", "hip", cwd=tmp_path, env=rocm, status=2)
    assert "no hip device: the runtime says hipError" in done.stderr
    assert done.stdout == ""
