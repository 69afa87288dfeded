"""`holdpace ab` alone: the working tree as the head, its incremental builds, and its logs."""

import json
import os
import re
import shutil
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest.mock import Mock

import pytest

from holdpace.errors import HoldpaceError
from holdpace.git import require_revision
from holdpace_runners.commands.revisions import _branch_point
from holdpace_runners.devices import find_device
from holdpace_runners.measuring.build import build
from holdpace_runners.paired import working_copy
from holdpace_runners.paired.checkouts import Checkouts
from holdpace_runners.paired.sides import SideSetup, Workspace
from holdpace_runners.paired.working_copy import WorkingCopy
from tests.support.commands import commit, git, write_files
from tests.support.working_trees import (
    add_submodule,
    cost_of,
    costing,
    gated_rows,
    invoke,
    side_of,
    state_of,
)

# Like many written by hand, it knows nothing of the header, nor of a part that is gone.
MAKEFILE = """\
PARTS = $(patsubst %.c,%.o,$(wildcard *.c))
program: $(PARTS)
\tcat *.o > program
%.o: %.c
\techo $< >> $(LOG); cat $< factor.h | paste -sd '*' > $@
"""
SUM = costing("echo $(($(paste -sd+ program)))")


@pytest.fixture(autouse=True)
def _short_ticks(monkeypatch):
    monkeypatch.setattr(working_copy, "_TICK_SECONDS", 0.1)


def test_the_working_tree_is_compared_with_its_branch_point_and_only_read(repository, monkeypatch):
    commit(repository, {"holdpace.toml": costing("echo $(($(cat *.cost | paste -sd+)))")})
    start = commit(repository, {"a.cost": "1\n", "gone.cost": "2\n", ".gitignore": "ignored.cost"})
    commit(repository, {"later.cost": "500\n"})
    git(repository, "switch", "--create", "topic", start)
    commit(repository, {"committed.cost": "10\n"})
    (repository / "gone.cost").unlink()
    write_files(repository, {"a.cost": "20\n", "ü new.cost": "40\n", "ignored.cost": "900\n"})
    before = state_of(repository)
    # An upload would fail, for want of a token.
    monkeypatch.setenv("HOLDPACE_URL", "http://holdpace.invalid")

    done = invoke(repository, "ab", "--device", "cpu", "--format", "json", status=1)
    [row] = gated_rows(done)
    assert (row["base"], row["head"]) == pytest.approx((0.003, 0.07))
    assert "The head is the working tree" in done.stdout
    assert "nothing is uploaded" in done.stderr
    assert state_of(repository) == before


def test_an_unknown_default_branch_is_not_guessed(repository):
    head = commit(repository, {})
    git(repository, "branch", "--move", "develop")
    assert _branch_point(repository) == head
    git(repository, "switch", "--create", "topic")
    with pytest.raises(HoldpaceError, match="name the base"):
        _branch_point(repository)


def test_builds_are_incremental_and_never_stale(repository, tmp_path):
    log = tmp_path / "compiled"
    files = {"Makefile": MAKEFILE, "a.c": "1\n", "b.c": "2\n", "factor.h": "1\n"}
    commit(repository, {"holdpace.toml": f"build = 'git status; make LOG={log}'\n{SUM}", **files})

    def after(files):
        log.write_text("")
        for name, text in files.items():
            write_files(repository, {name: text or ""})
            # As after `git stash pop`, `cp -p` or a clock that is wrong.
            os.utime(repository / name, (1, 1))
            if text is None:
                (repository / name).unlink()
        return cost_of(repository), log.read_text().split()

    assert after({}) == (3, ["a.c", "b.c"])
    assert after({}) == (3, [])
    commit(repository, {"a.c": "5\n"})
    assert after({"a.c": "5\n", "c.c": "10\n", "README.md": "words"}) == (17, ["a.c", "c.c"])
    assert after({"factor.h": "2\n"}) == (34, ["a.c", "b.c", "c.c"])
    assert after({"b.c": None}) == (30, ["a.c", "c.c"])
    assert after({"holdpace.toml": SUM})[0] != 30, "without a build, the old program must be gone"


def built_by(script, repository, run=build):
    """The working tree's copy after a build, without the rest of a side."""
    with ExitStack() as scope:
        copy = WorkingCopy(Checkouts(repository, scope), "", scope, print)
        copy.build_once(script, lambda: run(script, copy.folder))
    return copy.folder


def test_a_build_that_cannot_run_twice_or_was_interrupted_starts_from_scratch(repository):
    script = "mkdir out && cp work.c out/cost"
    commit(repository, {"work.c": "1"})
    built_by(script, repository)
    write_files(repository, {"work.c": "2"})
    assert (built_by(script, repository) / "out/cost").read_text() == "2"

    def interrupted(_script, root):
        (root / "work.c").write_text("half")
        raise KeyboardInterrupt

    write_files(repository, {"work.c": "3"})
    with pytest.raises(KeyboardInterrupt):
        built_by(script, repository, interrupted)
    assert (built_by(script, repository) / "out/cost").read_text() == "3"


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("cp work.c other; test -e cost || cp work.c cost", id="a rule lacks it"),
        pytest.param("cat other.c; test -e cost || ln work.c cost", id="a hard link"),
    ],
)
def test_a_build_that_does_not_read_an_edit_again_leaves_nothing_stale(repository, script):
    commit(repository, {"work.c": "1", "other.c": ""})
    built_by(script, repository)
    write_files(repository, {"work.c": "2"})
    assert (built_by(script, repository) / "cost").read_text() == "2"


@pytest.mark.parametrize(
    "step", ["sh tool.sh work.c", "cp work.c ../../lib.c; test -e cost || cp ../../lib.c cost"]
)
def test_a_program_that_changes_for_another_reason_does_not_vouch_for_an_edit(repository, step):
    script = f"cp work.c other; {step}"
    commit(repository, {"work.c": "1", "tool.sh": "cat $1; test -e cost || tail -c 1 other > cost"})
    built_by(script, repository)
    write_files(repository, {"work.c": "2"})
    assert (built_by(script, repository) / "cost").read_text() == "2"


def test_an_edit_that_changes_only_a_log_is_built_from_scratch(repository):
    build = "build = 'cat work.c >> log; cp log ../../lib; test -e cost || cp ../../lib cost'\n"
    commit(repository, {"holdpace.toml": build + costing("cat cost"), "work.c": "1"})
    assert cost_of(repository) == 1
    write_files(repository, {"work.c": "2"})
    assert cost_of(repository) == 2


def test_what_a_benchmark_has_compiled_for_itself_goes_with_an_edit(repository):
    commit(
        repository, {"holdpace.toml": costing("test -e cost || cp work.py cost; cat cost"), "work.py": "1"}
    )
    assert cost_of(repository) == 1
    write_files(repository, {"work.py": "2"})
    assert cost_of(repository) == 2


@pytest.mark.parametrize("way", ["--clean", "upload"])
def test_a_run_says_that_its_build_was_incremental_or_is_built_from_scratch(
    repository, tmp_path, monkeypatch, way
):
    files = {"holdpace.toml": "build = 'cp work.c cost'\n" + costing("cat cost"), "work.c": "1"}
    base = commit(repository, files)
    cost_of(repository)
    commit(repository, {"work.c": "2"})
    saved = tmp_path / "run.json"
    ab = "ab", base, "--device", "cpu", "--format", "json", "--testbed", "laptop"

    if way == "--clean":
        done = invoke(repository, *ab, "--output", saved, status=1)
        assert "built incrementally (--clean" in json.loads(done.stdout)["summary"]
        assert "built incrementally" in json.loads(saved.read_text())["results"][0]["note"]
    else:
        monkeypatch.setenv("HOLDPACE_URL", "http://holdpace.invalid")
        monkeypatch.setattr("holdpace_runners.commands.recorder.Recorder", Mock())
    assert "incrementally" not in invoke(repository, *ab, *[way] * (way == "--clean"), status=1).stdout


def test_what_a_failed_build_left_is_never_built_upon(repository):
    files = {"Makefile": "cost:\n\techo 1 > cost; false\n"}
    commit(repository, {"holdpace.toml": "build = 'make'\n" + costing("cat cost"), **files})
    assert [cost_of(repository), cost_of(repository)] == ["compile_error"] * 2
    with chdir(repository), ExitStack() as scope:
        workspace, base = (
            Workspace(None, find_device("cpu"), 0, scope, print),
            require_revision(repository, "HEAD"),
        )
        assert workspace.side(base, SideSetup(), base, is_base=True).setup_failure, (
            "nor by a base's second try"
        )


def test_a_variable_that_only_an_outside_tool_reads_gets_a_new_build(repository, tmp_path, monkeypatch):
    # The Makefile is taken from the commit, so a build that rewrites it is not run again for that.
    tool = f"echo $LEVEL > cost; echo > Makefile; echo $GITHUB_RUN_ID >> {tmp_path}/built"
    write_files(tmp_path, {"tool": tool})
    suite = f"build = 'sh {tmp_path}/tool'\n" + costing("cat cost")
    commit(repository, {"holdpace.toml": suite, "Makefile": "$(WINDOW)"})
    said = []
    for number, level in enumerate([1, 1, 3]):
        monkeypatch.setenv("LEVEL", str(level))
        monkeypatch.setenv("WINDOW", str(level))
        monkeypatch.setenv("GITHUB_RUN_ID", str(number))
        assert cost_of(repository, "HEAD", say=said.append) == level
    assert (tmp_path / "built").read_text().split() == ["0", "2"]
    assert said[-1].endswith("again, as the environment differs in LEVEL, WINDOW")


def test_a_build_within_a_git_hook_does_not_reach_the_users_repository(repository, monkeypatch):
    commit(repository, {"holdpace.toml": "build = 'touch new; git add new'\n" + costing("echo 1")})
    before = state_of(repository)
    monkeypatch.setenv("GIT_DIR", str(repository / ".git"))
    assert (cost_of(repository), state_of(repository)) == (1, before)


def test_what_the_user_has_built_is_not_copied_and_a_build_knows_that_it_is_not_head(repository):
    build = "build = 'git rev-parse HEAD > asked; echo $HOLDPACE_COMMIT > told'\n"
    head = commit(repository, {"holdpace.toml": build + costing("echo 1")})
    write_files(repository, {"out/CMakeCache.txt": "", "env/pyvenv.cfg": "", "a.o": "\x7fELF", "new.c": ""})
    with side_of(repository) as side:
        root = side.suite.root
        assert [name for name in ("out", "env", "a.o", "new.c") if (root / name).exists()] == ["new.c"]
        assert (root / "asked").read_text() == (root / "told").read_text() != f"{head}\n"


def test_submodules_come_from_the_users_own_copy_with_their_changes(repository, tmp_path):
    commit(tmp_path / "inner", {"cost": "1"})
    commit(tmp_path / "library", {})
    add_submodule(tmp_path / "library", tmp_path / "inner", "inner")
    commit(tmp_path / "library", {})
    build = "build = 'git submodule update --init --recursive'\n"
    commit(repository, {"holdpace.toml": build + costing("cat lib/inner/cost")})
    add_submodule(repository, tmp_path / "library", "lib")
    commit(repository, {})
    assert cost_of(repository) == 1, "one that the user has not checked out is fetched"
    git(repository, "-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    shutil.rmtree(tmp_path / "inner")
    shutil.rmtree(tmp_path / "library")
    write_files(repository, {"lib/inner/cost": "2"})
    assert (cost_of(repository, "HEAD"), cost_of(repository)) == (1, 2)
    commit(repository / "lib/inner", {"cost": "3"})
    assert cost_of(repository) == 3


def test_a_submodule_that_the_user_does_without_need_not_be_fetched(repository, tmp_path):
    commit(tmp_path / "tests", {"file": ""})
    commit(repository, {"holdpace.toml": costing("ls . tests | grep -c file$")})
    add_submodule(repository, tmp_path / "tests", "tests")
    commit(repository, {"file": ""})
    git(repository, "submodule", "deinit", "tests")
    for folder in (tmp_path / "tests", repository / ".git/modules"):
        shutil.rmtree(folder)
    assert cost_of(repository, "HEAD") == 1


@pytest.mark.parametrize(
    ("command", "broken", "title"),
    [
        ("ab", "build.sh", "The build failed on the head"),
        ("run", "work.sh", "work failed"),
    ],
)
def test_a_failure_shows_the_end_of_its_log_and_where_the_whole_is(repository, command, broken, title):
    suite = "build = 'sh build.sh'\n" + costing("sh work.sh")
    commit(repository, {"holdpace.toml": suite, "build.sh": "", "work.sh": "echo 1"})
    write_files(repository, {broken: "seq 30000; exit 1"})
    said = invoke(repository, command, "--device", "cpu", status=int(command == "ab")).stderr
    assert f"{title}. Its log ends:\n  | 29981\n" in said
    [file] = re.findall("The whole log: (.*)", said)
    assert Path(file).read_text().split() == [str(number) for number in range(1, 30001)]
