"""`holdpace init`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holdpace_runners.commands.options import DeviceName

if TYPE_CHECKING:
    from holdpace_runners.starter.draft import Draft
    from holdpace_runners.starter.trial import Choice, Trial

app = typer.Typer()
_PROJECT_FILES = ("pyproject.toml", "setup.py", "CMakeLists.txt")


@app.command()
def init(
    device: DeviceName = "auto",
    no_trial: Annotated[bool, typer.Option("--no-trial", help="Do not build, or run any benchmark.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the files of an earlier init.")] = False,
) -> None:
    """Write a first holdpace.toml for this repository.

    It looks for pytest-benchmark, asv, Google Benchmark, Triton kernels, ONNX files, and a CMake or Python
    build. Where there is no benchmark, it takes scripts, the README's examples or the tests. It then builds a
    copy of the working tree, and runs each benchmark once to see that it works.
    """
    from holdpace.errors import HoldpaceError
    from holdpace.git import ask, find_revision
    from holdpace_runners.measuring.logs import keeping_whole_logs
    from holdpace_runners.starter.discovery import discover
    from holdpace_runners.starter.project import Project
    from holdpace_runners.starter.trial import choose
    from holdpace_runners.suite.loader import SUITE_FILE
    from holdpace_runners.terminal.progress import say, stopping_cleanly

    top = Path.cwd().resolve()
    if not any((top / name).exists() for name in _PROJECT_FILES):
        top = Path(ask(top, "rev-parse", "--show-toplevel") or top).resolve()
    if (top / SUITE_FILE).exists() and not force:
        raise HoldpaceError(f"{top / SUITE_FILE} exists: run holdpace ab, or give --force to replace it")
    with stopping_cleanly(), keeping_whole_logs() as whole_logs, ExitStack() as scope:
        draft = discover(Project(top), say)
        helper = top / f"{draft.helper}.py"
        if draft.helper_text() and helper.exists() and not force:
            raise HoldpaceError(f"{helper} exists: give --force to replace it")
        choice = choose(draft, None)
        try:
            if not no_trial and find_revision(top):
                _write(draft, top)
                choice = choose(draft, _build_for_trial(top, device, scope, whole_logs))
        finally:
            if draft.helper_text():
                helper.unlink(missing_ok=True)
            written = _write(choice.draft, top)
    _say_what_is_next(choice, written)


def _write(draft: "Draft", top: Path) -> list[Path]:
    from holdpace.files import write_text
    from holdpace_runners.suite.loader import SUITE_FILE

    files = {top / SUITE_FILE: draft.suite_text(), top / f"{draft.helper}.py": draft.helper_text()}
    for file, text in files.items():
        if text:
            write_text(file, text)
    return [file for file, text in files.items() if text]


def _build_for_trial(top: Path, device: str, scope: ExitStack, whole_logs: dict[str, str]) -> "Trial | None":
    """Build the working tree's copy, which the first `ab` then finds built. None if that fails."""
    from holdpace_runners.commands.selection import choose_device
    from holdpace_runners.paired.sides import SideSetup, Workspace
    from holdpace_runners.starter.trial import trial_of
    from holdpace_runners.suite.loader import SUITE_FILE
    from holdpace_runners.terminal.failure_logs import print_log
    from holdpace_runners.terminal.progress import say

    workspace = Workspace(top / SUITE_FILE, choose_device(device), 0, scope, say)
    tree = workspace.working_tree(SideSetup())
    side = workspace.side(tree, SideSetup(), borrow_from=tree)
    if failure := side.setup_failure:
        log = failure.log or failure.message or ""
        print_log("The build failed", whole_logs.get(log, log))
        return None
    say("Running each benchmark once")
    return trial_of(side.suite.cases, say)


def _say_what_is_next(choice: "Choice", written: list[Path]) -> None:
    import os

    from holdpace.text import count, first_few, one_line
    from holdpace_runners.starter.draft import Rank

    names = first_few([entry.name for entry in choice.entries], 5)
    files = " and ".join(os.path.relpath(file) for file in written)
    lines = [f"Wrote {files}, with {count(len(choice.entries), 'benchmark')}: {names}."]
    lines += [entry.omission for entry in choice.entries if entry.omission]
    rank = choice.entries[0].rank
    if left_out := [entry.name for entry in choice.draft.entries if entry.problem]:
        lines.append(f"In it as comments, with the reason: {first_few(left_out, 5)}.")
    if any(entry.problem and not entry.seconds for entry in choice.draft.entries):
        lines.append(
            "If they need a package or a variable, install or export it, and run: holdpace init --force"
        )
    if rank == Rank.DEVICE:
        lines.append(
            "It found none of your code to time. Name a command or a function of yours in the suite."
        )
    elif not choice.works:
        lines.append("They have not been seen to work here.")
    elif rank >= Rank.TESTS:
        lines.append(
            "It found no benchmark that works, so no change can pass until you add one to the suite."
        )
    if choice.draft.untried:
        lines.append(
            f"Not run, and perhaps worth adding as a `command`: {first_few(choice.draft.untried, 4)}."
        )
    for line in lines:
        print(one_line(line, 1000))
    print(
        "\nNext:\n"
        "  holdpace ab            compares your working tree with the default branch. No commit is needed\n"
        "  holdpace ab OLD NEW    compares two commits, also from before the suite\n"
        "  holdpace run           only shows the figures"
    )
