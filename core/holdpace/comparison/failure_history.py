"""Whether the change is to blame for a failure, by how the case fared on the base and the default branch."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple, get_args

from holdpace.comparison.commit_results import CaseLooks
from holdpace.comparison.gaps import Gap
from holdpace.comparison.table import Outcome
from holdpace.schema import Status
from holdpace.statistics import MOST_LOOKS

# A longer stretch of failures is a bug that was fixed, unless the case has short ones too.
_LONGEST_FLAKE = 2
# Failures in a row are put down to the code when flakiness would give them less often than this:
# in the head, and in the base, where the price of a mistake is a pass.
_CHANCE_TO_BLAME_HEAD, _CHANCE_TO_BLAME_BASE = 0.02, 0.001
_MOST_LAUNCHES_COUNTED = 20
# A launch that was retried does not say how it failed. A wrong output is never retried.
_RETRIED: set[Status] = set(get_args(Status)) - {"ok", "skipped", "wrong_output"}
_OF_THE_MACHINE: set[Status] = {"timeout", "setup_error"}


class Attempt(NamedTuple):
    """How a case ended in one run."""

    commit: str
    platform: str
    status: Status


class Attempts(NamedTuple):
    """A case's attempts, oldest first: in the base's ancestry, and on the default branch since."""

    before: Sequence[Attempt] = ()
    after: Sequence[Attempt] = ()
    printed: Mapping[str, "Attempts"] = {}
    """The same for those of a command's several benchmarks that failed in the head."""


class Blame(NamedTuple):
    """What a failure of the head amounts to."""

    outcome: Outcome
    gap: Gap | None = None


class FailureHistory:
    """What the base and the commits around it say about one case."""

    def __init__(self, attempts: Attempts, base: CaseLooks | None) -> None:
        own = list(_attempts_of(base)) if base else []
        self._after, self._own = attempts.after, own
        self._is_unmeasured = bool(base and base.result.unmeasured)
        up_to_base = [*attempts.before, *own]
        self._has_worked = any(each.status == "ok" for each in (*up_to_base, *attempts.after))
        # The failures in a row around the base. There are none if it has ever worked.
        self._streak: list[Attempt] = []
        if not (base and base.metrics) and up_to_base and up_to_base[-1].status != "ok":
            self._streak = [*takewhile(_failed, reversed(up_to_base)), *takewhile(_failed, attempts.after)]
        every = [*up_to_base, *attempts.after]
        self._flaky_statuses: set[Status] = set()
        failures = 0
        # Crashes and timeouts are no excuse for a wrong output.
        for kind in (_RETRIED, {"wrong_output"}):
            flakes, is_proven = _flakes([each for each in every if each.status in ("ok", *kind)])
            self._flaky_statuses |= {each.status for each in flakes if is_proven}
            failures += len(flakes)
        self._rate = failures / (failures + sum(each.status == "ok" for each in every)) if failures else 0.0
        if base and base.metrics and base.has_retries:
            self._flaky_statuses |= _RETRIED

    @property
    def is_flaky(self) -> bool:
        return bool(self._flaky_statuses)

    def may_be_a_flake(self, status: Status) -> bool:
        return status in self._flaky_statuses

    @property
    def is_broken(self) -> bool:
        """Whether the base really is broken: it failed repeatedly, and more so than flakiness explains."""
        return len(self._streak) > 1 and self._rate ** len(self._streak) <= _CHANCE_TO_BLAME_BASE

    @property
    def has_never_worked(self) -> bool:
        """Whether the case has only ever failed, in a way that neither machine nor measurement explains."""
        if self._has_worked or self._is_unmeasured:
            return False
        return any(each.status not in _OF_THE_MACHINE for each in self._streak)

    def blame(self, head: CaseLooks, platform: str, *, moved: bool, other_platform: bool) -> Blame | None:
        """Judge a head that failed on `platform`. None if that was a flake, and it worked in another look.

        `moved` says that more than the change lies between the sides, such as an upgrade or other commits.
        """
        statuses = {result.status for result in head.results if result.failed}
        is_flake = statuses <= self._flaky_statuses
        is_like_base = statuses <= {each.status for each in self._streak}
        if self._streak and (self.is_broken or not (self._has_worked or is_flake)):
            if is_like_base:
                return self._blame_shared_failure(head)
            if not (self._has_worked and statuses == {"wrong_output"}):
                return Blame("incomparable", Gap.FAILS_DIFFERENTLY)
        elif is_flake:
            return self._blame_flake(head)
        elif is_like_base:
            return Blame("incomparable", Gap.BASE_FAILED)
        since = {each.status for each in self._after if each.platform == platform}
        if moved and statuses <= since:
            return Blame("incomparable", Gap.BROKEN_ON_DEFAULT_BRANCH)
        if other_platform and "ok" not in since:
            return Blame("incomparable", Gap.OTHER_PLATFORM)
        return Blame("broken")

    def _blame_shared_failure(self, head: CaseLooks) -> Blame:
        """A failure that the base has too passes only if it is the code's.

        A timeout is that if the case has been seen to finish.
        """
        doubtful = {result.status for result in head.results if result.failed and result.unmeasured}
        # Other tools do not mark what they could not measure.
        if not self.is_broken:
            doubtful |= {result.status for result in head.results} & _OF_THE_MACHINE
        if doubtful - ({"timeout"} if self._has_worked else set()):
            return Blame("incomparable", Gap.UNMEASURED)
        return Blame("still_broken")

    def _blame_flake(self, head: CaseLooks) -> Blame | None:
        if any(result.status == "ok" for result in head.results[:MOST_LOOKS]):
            return None
        failures = sum(map(_failed, _attempts_of(head)))
        if failures < MOST_LOOKS:
            return Blame("unsure", Gap.FLAKY)
        fails_now = any(map(_failed, (*self._own[-1:], *self._streak, *self._after[-1:])))
        if fails_now or self._rate**failures > _CHANCE_TO_BLAME_HEAD:
            return Blame("unsure", Gap.TOO_FLAKY)
        return Blame("broken")


def _failed(attempt: Attempt) -> bool:
    return attempt.status != "ok"


def _attempts_of(case: CaseLooks) -> Iterator[Attempt]:
    """An attempt for each look of one side, or for each launch where a look says how many failed."""
    for result in case.results:
        retries = min(result.failed_launches or 0, _MOST_LAUNCHES_COUNTED)
        if result.failed:
            yield from [Attempt("", "", result.status)] * max(retries, 1)
        elif result.status == "ok":
            yield from [Attempt("", "", "crash")] * retries
            yield from [Attempt("", "", "ok")] * (len(result.metrics[0].samples) if retries else 1)


def _flakes(attempts: Sequence[Attempt]) -> tuple[list[Attempt], bool]:
    """The failures that went away by themselves, and whether they prove the case flaky.

    Two episodes do, if one is short, and so does a commit that both failed and worked on one platform.
    """
    working = {each[:2] for each in attempts if not _failed(each)}
    stretches = [list(stretch) for _, stretch in groupby(attempts, _failed)]
    episodes = [
        stretch
        for stretch in stretches
        if _failed(stretch[0]) and (stretch is not stretches[-1] or stretch[0][:2] in working)
    ]
    if all(len({each.commit for each in episode}) > _LONGEST_FLAKE for episode in episodes):
        return [], False
    flakes = [each for episode in episodes for each in episode]
    return flakes, len(episodes) > 1 or any(each[:2] in working for each in flakes)
