"""Comparing ROCm releases, with the real hip-python over doubles of AMD's runtime."""

import json
import os

import pytest

from holdpace.errors import HoldpaceError
from holdpace_runners.paired.rocm_releases import RocmSide, require_named_runtimes, with_both_names
from tests.support.cases import cases_of
from tests.support.commands import commit, holdpace

FUNCTION = "[[benchmark]]\nname = 'work'\npython = 'engine:work'\n"
COMMAND = "[[benchmark]]\nname = 'work'\ncommand = ['false']\n"


def test_a_release_that_one_variable_names_is_put_in_the_other(rocm_doubles, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/inherited")
    root, lib = str(rocm_doubles / "rocm-7"), str(rocm_doubles / "rocm-7/lib")
    assert with_both_names({"LD_LIBRARY_PATH": f"/build:{lib}"})["ROCM_PATH"] == root
    assert with_both_names({"ROCM_PATH": root})["LD_LIBRARY_PATH"] == f"{lib}:/inherited"
    assert with_both_names({"ROCM_PATH": root, "LD_LIBRARY_PATH": "/a"})["LD_LIBRARY_PATH"] == f"/a:{lib}"
    assert with_both_names({"LD_LIBRARY_PATH": "/build"}) == {"LD_LIBRARY_PATH": "/build"}


def test_sides_that_would_not_compare_what_they_name_are_refused(rocm_doubles, tmp_path):
    def side(loads, commit="a", **variables):
        environment = {"hip_library": str(rocm_doubles / loads / "lib/libamdhip64.so")}
        return RocmSide(commit, None, {name: str(value) for name, value in variables.items()}, environment)

    six, seven = (side(each, ROCM_PATH=rocm_doubles / each) for each in ("rocm-6", "rocm-7"))
    (tmp_path / "rocm").symlink_to(rocm_doubles / "rocm-6")
    for allowed in (
        seven,
        side("rocm-6", commit="b"),
        side("rocm-6", MIOPEN_FIND_MODE=1),
        side("rocm-6", LD_LIBRARY_PATH=f"{tmp_path}:{rocm_doubles}/rocm-6/lib"),
    ):
        require_named_runtimes(six, allowed, cases_of(tmp_path, FUNCTION, "hip"))
    for refused, message in (
        (side("rocm-6", ROCM_PATH=tmp_path / "rocm"), "nothing to compare"),
        (side("rocm-6", LD_LIBRARY_PATH="/mistyped/lib"), "nothing to compare"),
        (side("rocm-7", ROCM_PATH="/mistyped"), "which does not exist"),
        (side("rocm-6", ROCM_PATH=rocm_doubles / "rocm-7"), "rocm-7/lib/libamdhip64.so, but it loads"),
    ):
        with pytest.raises(HoldpaceError, match=message):
            require_named_runtimes(six, refused, [])


@pytest.fixture
def ab(rocm_doubles, tmp_path):
    def run(suite, *options, status):
        commit(tmp_path / "repository", {"holdpace.toml": suite})
        path = os.pathsep.join(filter(None, [str(rocm_doubles / "site"), os.environ.get("PYTHONPATH")]))
        env = {"ROCM_PATH": str(rocm_doubles / "rocm-6"), "PYTHONPATH": path}
        env["LD_LIBRARY_PATH"] = str(rocm_doubles / "rocm-6/lib")
        head = ["--head-env", f"LD_LIBRARY_PATH={rocm_doubles}/rocm-7/lib"]
        arguments = ["ab", "HEAD", "HEAD", "--device", "hip", *head, *options]
        return holdpace(*arguments, cwd=tmp_path / "repository", env=env, status=status)

    return run


def test_the_run_records_the_runtime_that_each_side_loaded(ab, rocm_doubles, tmp_path):
    ab(COMMAND, "--output", tmp_path / "run.json", status=3)
    run = json.loads((tmp_path / "run.json").read_text())
    assert [run[key]["hip_library"] for key in ("base_environment", "environment")] == [
        str(rocm_doubles / each / "lib/libamdhip64.so") for each in ("rocm-6", "rocm-7")
    ]


def test_a_case_that_would_use_pytorchs_runtime_on_both_sides_is_refused(ab):
    assert "work would run on PyTorch's own runtime on both sides" in ab(FUNCTION, status=2).stderr
