"""Installing holdpace, and following its advice, must leave a GPU build of ONNX Runtime alone."""

import os
import runpy
import subprocess
import sys
import tomllib

import pytest
import yaml

from holdpace.errors import HoldpaceError
from holdpace_runners.suite.engines import ENGINES
from tests.support.commands import REPOSITORY


def test_the_extra_that_errors_name_has_no_runtime():
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for engine in ("onnxruntime", "migraphx"):
        assert [each.partition(">")[0] for each in extras[ENGINES[engine].extra]] == ["onnx", "onnxscript"]
    assert [each.partition(">")[0] for each in extras["onnx"]] == ["holdpace[onnx-tools]", "onnxruntime"]


def test_without_a_runtime_the_wheels_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(HoldpaceError, match=r"onnxruntime-gpu \(NVIDIA\) and onnxruntime-migraphx"):
        runpy.run_path(str(REPOSITORY / "runners/holdpace_runners/engines/onnx_wheels.py"))


@pytest.mark.parametrize(
    ("has_runtime", "given", "installed"),
    [(True, "cuda,onnx", "cuda,onnx-tools"), (True, "onnx-tools", "onnx-tools"), (False, "onnx", "onnx")],
)
def test_the_action_keeps_a_runtime_that_is_there(tmp_path, has_runtime, given, installed):
    script = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"][0]["run"]
    python = tmp_path / "bin/python"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"')
    python.chmod(0o755)
    (tmp_path / "pip.py").write_text("import sys; print(sys.argv[-1])")
    if has_runtime:
        (tmp_path / "onnxruntime.py").touch()
    variables = {
        "home": str(tmp_path),
        "PYTHONPATH": str(tmp_path),
        "GITHUB_ACTION_PATH": ".",
        "EXTRAS": given,
    }
    # From where the environment has been made.
    command = ["bash", "-ec", script.partition("\nEND\n")[2]]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)
    assert done.stdout == f".[{installed}]\n"
