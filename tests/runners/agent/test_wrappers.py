"""Builds and benchmarks inside a wrapper: a plain script, and real bubblewrap."""

import os
import shutil
import subprocess
import sys

import pytest

from holdpace_runners.process.children import WrapperError
from holdpace_runners.process.confinement import Confinement, confined
from holdpace_runners.process.supervisor import Process
from tests.support.commands import commit
from tests.support.processes import ids_in, state_of, until_gone
from tests.support.suites import shell, suite
from tests.support.waiting import eventually

FUNCTION = "[[benchmark]]\nname = 'function'\npython = 'engine:work'\n"
# As a container does, it passes on no variable, no folder and no signal, and it takes its time.
LIKE_A_CONTAINER = [
    "sh",
    "-c",
    'echo starting; sleep 0.3; cd /; env -i PATH="$PATH" setsid --wait "$@"',
    "wrapper",
]


def test_every_process_of_the_repositorys_code_goes_through_the_wrapper(bench, repository, tmp_path):
    tell = f"echo %s ${{INSIDE:-outside}} $PWD >> {tmp_path}/seen"
    engine = f"import os\nos.system({tell % 'function'!r})\ndef work(): pass"
    files = suite(f"build = '{tell % 'build'}'", shell("command", tell % "command"), FUNCTION)
    base, head = commit(repository, files | {"engine.py": engine}), commit(repository, {})
    run = bench.do("pair", head, base, setup={"wrapper": ["env", "INSIDE={checkout}"]}).run
    assert {(result.status, result.base.status) for result in run.results} == {("ok", "ok")}
    seen = [line.split() for line in (tmp_path / "seen").read_text().splitlines()]
    assert sorted(what for what, _, _ in seen) == sorted(["build", "command", "function"] * 2)
    assert all(inside == folder for _, inside, folder in seen)


def test_a_process_inside_is_paused_and_killed_with_all_that_it_started(tmp_path):
    script = "setsid sleep 600 & echo $! $$ > $FILE; echo said; exec sleep 600"
    with (
        confined(Confinement(os.environ, wrapper=LIKE_A_CONTAINER)),
        Process(["sh", "-c", script], tmp_path, 600, variables={"FILE": "ids"}) as process,
    ):
        daemon, command = ids_in(tmp_path / "ids", 2)
        eventually(lambda: process.log() == "said\n", 120)
        process.pause()
        eventually(lambda: state_of(command) == "T", 120)
        process.resume()
        eventually(lambda: state_of(command) == "S", 120)
    until_gone([daemon, command])


def test_a_timeout_and_an_exit_status_come_through(tmp_path):
    with confined(Confinement(os.environ, wrapper=["env"])):
        assert Process(["sleep", "600"], tmp_path, 0.05).failure().status == "timeout"
        assert (
            Process(["sh", "-c", "echo no; exit 7"], tmp_path, 600).failure().message == "exit status 7: no"
        )


@pytest.mark.parametrize("ending", ["exit 125", "exit 0"])
def test_a_wrapper_that_runs_nothing_gives_no_result(bench, repository, ending):
    head = commit(repository, suite("build = 'true'", shell("work")))
    with pytest.raises(WrapperError, match="no daemon"):
        bench.do("commit", head, setup={"wrapper": ["sh", "-c", f"echo no daemon >&2; {ending}"]})


def test_bubblewrap_keeps_code_from_the_agents_files(bench, repository, tmp_path):
    bwrap = [
        "bwrap",
        "--unshare-all",
        "--new-session",
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
    ]
    if (
        not shutil.which("bwrap")
        or subprocess.run([*bwrap, sys.executable, "-V"], capture_output=True).returncode
    ):
        pytest.skip("needs bubblewrap, and the right to make namespaces")
    bwrap += ["--tmpfs", str(tmp_path), "--bind", "{checkout}", "{checkout}", "--bind", "{cache}", "{cache}"]
    (tmp_path / "private").write_text("sesame")
    files = suite(
        "build = 'git describe --always > version && touch ~/cached'",
        FUNCTION,
        shell("reads", f"cat {tmp_path}/private"),
        shell("links", f"ln -s {tmp_path}/private out", "from = 'holdpace'\nfile = 'out'"),
    )
    base, head = commit(repository, files | {"engine.py": "def work(): pass"}), commit(repository, {})
    run = bench.do("pair", head, base, setup={"wrapper": bwrap}, trusted=False).run
    assert [result.status for result in run.results] == ["ok", "crash", "setup_error"]
    assert run.results[2].message == "file: with a wrapper, it must lie inside the checkout"
    assert "sesame" not in run.to_json()


def test_a_commit_for_the_history_reads_no_file_outside_its_checkout(bench, repository, tmp_path):
    (tmp_path / "private").write_text("sesame")
    files = suite(shell("links", f"ln -s {tmp_path}/private out", "from = 'holdpace'\nfile = 'out'"))
    [result] = bench.do("commit", commit(repository, files), setup={"wrapper": ["env"]}).run.results
    assert result.message == "file: with a wrapper, it must lie inside the checkout"
