"""`holdpace doctor`, against the real service."""

import pytest
from typer.testing import CliRunner

from holdpace.cli.main import build_app
from tests.support.commands import commit, write_files
from tests.support.suites import shell, suite


def doctor(*options, status):
    done = CliRunner().invoke(
        build_app("doctor"), ["doctor", "--device", "cpu", *options], catch_exceptions=False
    )
    assert done.exit_code == status, done.output
    return done.stdout


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_a_sound_set_up_has_no_problem(fleet, repository, monkeypatch):
    commit(repository, suite(shell("work")))
    monkeypatch.chdir(repository)
    said = doctor(status=0)
    for line in [
        "service: version",
        "token: role runner",
        "repository: file://",
        "suite: holdpace.toml has 1",
    ]:
        assert f"✓ ok      {line}" in said
    for each in fleet.get("/doctor")["diagnoses"]:
        assert f"{each['subject']}: {each['found']}" in said


def test_each_problem_comes_with_its_fix(fleet, tmp_path, monkeypatch):
    def problems():
        lines = doctor("--wrapper", "false", status=1).splitlines()
        found = [at for at, line in enumerate(lines) if line.startswith("✗ problem")]
        assert all(lines[at + 1].lstrip().startswith("fix: ") for at in found)
        return [lines[at].split()[2].rstrip(":") for at in found]

    write_files(tmp_path, {"holdpace.toml": "nonsense"})
    assert problems() == ["repository", "device", "suite"]
    monkeypatch.setenv("HOLDPACE_TOKEN", "wrong")
    assert problems()[0] == "token"
    fleet.unreachable = True
    assert problems()[0] == "service"
    monkeypatch.delenv("HOLDPACE_URL")
    assert problems()[0] == "settings"
