"""The three kinds of job."""

import errno
import os
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from holdpace.api.jobs import Finding
from holdpace.errors import HoldpaceError
from holdpace.git import Revision, ancestors, require_revision
from holdpace.run_metadata import ANCESTORS_SENT, TAGS_SENT
from holdpace.schema import Case, CaseKey, Measurement, Run
from holdpace.text import CONTROL_CHARACTER, one_line
from holdpace_runners.agent.env_allowlist import confinement_for
from holdpace_runners.agent.gates import Found, first_suite, fork_gate, left_behind, rooted, trusted_gate
from holdpace_runners.agent.job_checkouts import Folders, JobCheckouts
from holdpace_runners.agent.job_protocol import Order, Outcome, PermanentError, RetryableError
from holdpace_runners.agent.mirror import Mirror
from holdpace_runners.agent.remote_git import Git
from holdpace_runners.devices import find_device
from holdpace_runners.environment import describe_environment
from holdpace_runners.measuring.new_run import new_run
from holdpace_runners.measuring.sweep import Sweep
from holdpace_runners.paired.bisection import bisect, commit_comparer
from holdpace_runners.paired.experiment import Experiment, StoppingRule, cases_of_both
from holdpace_runners.paired.sides import Setting, Side, Workspace
from holdpace_runners.process.confinement import confined
from holdpace_runners.suite.cases import SuiteCase, select
from holdpace_runners.suite.loader import SUITE_FILE, LoadedSuite, load_suite
from holdpace_runners.terminal.bisection import row_text, say_step
from holdpace_runners.terminal.progress import measure_with_progress, say

_SEED = 0


def do_job(order: Order) -> Outcome:
    with ExitStack() as scope:
        job = _Job(order, scope)
        outcome = {"pair": job.pair, "commit": job.commit, "bisect": job.bisect}[order.job.work.kind]()
    for result in outcome.run.results if outcome.run else ():
        for side in (result, result.base):
            if side and side.failed and os.strerror(errno.ENOSPC) in (side.log or ""):
                raise RetryableError(f"the disk filled up: {side.message}")
    return outcome


class _Job:
    def __init__(self, order: Order, scope: ExitStack) -> None:
        job, setup, work = order.job, order.setup, order.job.work
        self._work, self._default_branch, self._folders = work, job.default_branch, Folders(order.folder)
        self._stopping = StoppingRule(setup.max_pairs, setup.budget_seconds)
        if not (address := setup.repository or job.repository):
            raise PermanentError(
                "the project names no repository: give it one, or give the agent --repository"
            )
        if not work.trusted and work.kind != "pair":
            raise PermanentError("a fork's code is measured only in pairs")
        self._folders.scratch.mkdir(parents=True, exist_ok=True)
        self._mirror = Mirror(self._folders.mirror, address, Git(order.git_variables))
        say(f"Fetching {self._mirror.address}")
        self._mirror.update()
        if not work.trusted:
            self._mirror.move_to_copy(self._folders.scratch / "mirror")
        self._head = self._fetch_head()

        confinement = confinement_for(setup, self._folders.cache(trusted=work.trusted), trusted=work.trusted)
        scope.enter_context(confined(confinement))
        # What this process hands to the measured code must lie where that can see it.
        scope.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = confinement.variables.get("TMPDIR")
        try:
            device = find_device(setup.device)
        except HoldpaceError as error:
            raise RetryableError(str(error)) from error
        checkouts = JobCheckouts(
            self._mirror,
            self._folders,
            scope,
            trusted=work.trusted,
            wrapped=bool(setup.wrapper),
            machine=repr((setup.wrapper, describe_environment(device))),
        )
        self._workspace = Workspace(None, device, _SEED, scope, say, checkouts)

    def pair(self) -> Outcome:
        head = self._head
        base = target = self._base()
        if self._work.from_merge_base:
            start = self._mirror.merge_base(head, target)
            # Against itself it would pass, whatever it changed.
            if start in ("", head.commit):
                relation = "is already part of" if start else "shares no history with"
                raise PermanentError(
                    f"{head.commit[:12]} {relation} the target branch: there is nothing to compare"
                )
            base = require_revision(self._mirror.folder, start)
        found = self._suite(base), self._suite(head), self._suite(target)
        if self._work.trusted:
            gate = trusted_gate(*found[:2], found[2] or self._suite(self._default_tip()))
        else:
            gate = fork_gate(*found)
        select([*gate.base.cases, *gate.head.cases], self._work.only)
        # All that git has to do is done before any of the head's code runs.
        for revision in (head, target) if gate.required else (head,):
            self._workspace.checkout(revision, Setting())
        sides = self._side(base, gate.base, found[0]), self._side(head, gate.head, found[1])
        cases = cases_of_both(*sides)
        experiment = Experiment(
            *sides, select(cases, self._work.only), self._workspace.device, self._stopping
        )
        run = experiment.run
        run.rules = gate.rules
        listed = gate.required | {case.key for case in gate.head.cases}
        run.cases = [
            Case(benchmark=case.benchmark, params=case.params) for case in cases if case.key in listed
        ]
        _measure(experiment)
        if base.commit != target.commit and (unmatched := gate.without_base(run.results)):
            working = _working(self._side(target, first_suite(found[2]), found[2]), unmatched)
            run.results = [left_behind(each) if each.key in working else each for each in run.results]
        say(experiment.comparison().summary)
        return Outcome(ending="done", run=run)

    def commit(self) -> Outcome:
        head, tip = self._head, self._default_tip()
        if self._mirror.merge_base(head, tip) != head.commit:
            raise PermanentError(
                f"{head.commit[:12]} is not on {self._default_branch}, so it has no place in the history: "
                "give a base to compare it with"
            )
        own = self._suite(head)
        parents = [require_revision(self._mirror.folder, parent) for parent in head.parents[:1]]
        suite = first_suite(own, *map(self._suite, [tip, *parents]))
        select(suite.cases, self._work.only)
        lineage = ancestors(self._mirror.folder, head.commit, ANCESTORS_SENT)
        tags = [tag for tag in self._mirror.tags(head.commit) if not CONTROL_CHARACTER.search(tag)]
        side = self._side(head, suite, own)
        run = new_run(side.suite, self._workspace.device, head)
        run.environment, run.ancestors, run.tags = side.environment, lineage, tags[:TAGS_SENT]
        say(f"Measuring {head.commit[:12]}")
        run.results = measure_with_progress(
            select(side.suite.cases, self._work.only), side.setup_failure, None
        )
        return Outcome(ending="done", run=run)

    def bisect(self) -> Outcome:
        good, bad = self._base(), self._head
        lender = bad if self._suite(bad) else self._default_tip()
        first_suite(self._suite(lender))
        runs: list[Run] = []

        def carry_out(experiment: Experiment, _: list[SuiteCase]) -> None:
            _measure(experiment)
            runs.append(experiment.run)

        compare = commit_comparer(self._workspace, lender, self._work.only, self._stopping, carry_out)
        found = bisect(self._mirror.folder, good.commit, bad.commit, compare, say_step)
        words = [f"{row_text(found.target)}."] if found.target else []
        words += [f"Suspects: {', '.join(each[:12] for each in found.suspects)}."] if found.suspects else []
        finding = Finding(
            culprits=found.culprits,
            reproduced=True if found.target else False if found.settled else None,
            summary=one_line(" ".join([*words, found.summary]), 2000),
        )
        say(finding.summary)
        return Outcome(ending="done", run=runs[0], finding=finding)

    def _fetch_head(self) -> Revision:
        name, ref = self._work.head.lower(), self._work.ref
        if found := self._mirror.find(name):
            return found
        if ref is None:
            raise PermanentError(f"no branch or tag of {self._mirror.address} holds a commit {name!r}")
        self._mirror.fetch(ref)
        if found := self._mirror.find(name, also_fetched=True):
            return found
        # A forge may announce a push before it has moved the ref.
        raise RetryableError(f"{ref} does not hold the commit {name!r}: was it pushed over?")

    def _base(self) -> Revision:
        name = self._work.base or ""
        # In a merge train, the base is the car ahead, which only the head's ref holds.
        by_id = partial(self._mirror.find, name.lower(), also_fetched=self._work.ref is not None)
        ways = [by_id, partial(self._mirror.branch, name)]
        for way in reversed(ways) if self._work.from_merge_base and len(name) < 40 else ways:
            if found := way():
                return found
        raise PermanentError(f"no branch or tag of {self._mirror.address} holds the base {name!r}")

    def _default_tip(self) -> Revision:
        if tip := self._mirror.branch(self._default_branch):
            return tip
        raise PermanentError(f"the repository has no branch {self._default_branch!r}, the project's default")

    def _suite(self, revision: Revision) -> Found:
        """From the mirror: in a checkout, a link or a build could put something else in its place."""
        if (content := self._mirror.read(revision.commit, str(SUITE_FILE))) is None:
            return None
        file = self._folders.scratch / SUITE_FILE
        file.write_bytes(content)
        try:
            return load_suite(file, self._workspace.device.kind)
        except HoldpaceError as error:
            cause = str(error).removeprefix(f"{file.parent}{os.sep}")
            return Measurement(
                status="setup_error", message=one_line(f"at {revision.commit[:12]}: {cause}", 1000)
            )

    def _side(self, revision: Revision, suite: LoadedSuite, own: Found) -> Side:
        """If the revision's own suite cannot be read, that is the result of every case that it borrows."""
        suite = rooted(suite, self._workspace.checkout(revision, Setting()).folder)
        if isinstance(own, Measurement):
            side = replace(
                self._workspace.side_with(revision, Setting(), replace(suite, build=None)), setup_failure=own
            )
        else:
            side = self._workspace.side_with(revision, Setting(), suite)
        if side.setup_failure:
            say(f"{side.setup_failure.log or ''}\n{side.setup_failure.message}".strip())
        return side


def _working(side: Side, keys: set[CaseKey]) -> set[CaseKey]:
    cases = [case.model_copy(update={"samples": 1}) for case in side.suite.cases if case.key in keys]
    return {result.key for result in Sweep(cases, side.setup_failure).measure() if result.status == "ok"}


def _measure(experiment: Experiment) -> None:
    def tell(case: SuiteCase, index: int, total: int, pair: int) -> None:
        say(f"Pair {pair}, case {index + 1} of {total}: {case.label}")

    experiment.measure(tell)
