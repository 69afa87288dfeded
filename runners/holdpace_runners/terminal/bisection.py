"""What `holdpace bisect` measures with, and what it prints."""

from collections.abc import Callable
from pathlib import Path

from holdpace.comparison import Comparison, Row, compare
from holdpace.git import Revision, require_revision
from holdpace.params import params_text
from holdpace.reports.numbers import interval_text, percent_text
from holdpace.reports.terminal import plain_console, prose
from holdpace.schema import CaseKey, Rule
from holdpace.text import one_line
from holdpace_runners.paired.bisection import Bisection, Measure, Step
from holdpace_runners.paired.experiment import Effort, Experiment, cases_of_both
from holdpace_runners.paired.sides import Setting, SuiteError, Workspace
from holdpace_runners.suite.cases import SuiteCase, select
from holdpace_runners.terminal.progress import pair_with_progress, say


def measuring_commits(
    workspace: Workspace,
    suite_of: Revision,
    only: list[str],
    effort: Effort,
    carry_out: Callable[[Experiment, list[SuiteCase]], object] = pair_with_progress,
) -> Measure:
    def measure(base_commit: str, head_commit: str, case: CaseKey | None, least: float) -> Comparison:
        revisions = (require_revision(workspace.tree, commit) for commit in (base_commit, head_commit))
        try:
            base, head = (workspace.side(revision, Setting(), suite_of) for revision in revisions)
        except SuiteError:
            # A commit on the way whose suite cannot be read is stepped over, like one that does not build.
            if case is None:
                raise
            return compare([], [])
        cases = cases_of_both(base, head)
        chosen = select(cases, only) if case is None else [each for each in cases if each.key == case]
        experiment = Experiment(base, head, chosen, workspace.device, effort)
        if least:
            experiment.add_rule(Rule(min_effect=least))
        carry_out(experiment, chosen)
        return experiment.comparison()

    return measure


def say_step(step: Step) -> None:
    detail = one_line(step.reason) if step.reason else percent_text(step.change) if step.change else ""
    say(f"{step.commit[:12]}: {step.mark} {detail}".rstrip())


def print_bisection(found: Bisection, tree: Path) -> None:
    console = plain_console()
    if found.target:
        console.print(f"Between the two revisions: {row_text(found.target)}")
    for commit in found.culprits or found.suspects:
        role = "Culprit" if found.culprits else "Suspect"
        console.print(f"{role}: {commit} {require_revision(tree, commit).subject}", style="bold")
    if found.confirmation:
        console.print(f"Against the parent: {row_text(found.confirmation)}")
    console.print(prose(found.summary))


def row_text(row: Row) -> str:
    what = f"{row.head_status}: {one_line(row.message or '')}"
    if row.metric:
        what = f"{row.metric} {percent_text(row.change)} ({interval_text(row.low, row.high)}), {row.outcome}"
    return f"{row.benchmark} {params_text(row.params)}: {what}"
