"""Which suite each side of a pair gets, so that the head has no say in its own gate."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from holdpace.schema import CaseKey, Measurement, Result, Rule
from holdpace_runners.agent.job_protocol import PermanentError
from holdpace_runners.suite.loader import SUITE_FILE, LoadedSuite

# A commit's suite: read, or why it cannot be, or None if it has no file.
Found = LoadedSuite | Measurement | None


@dataclass(frozen=True)
class Gate:
    """`required` cases stay listed if the head drops them."""

    base: LoadedSuite
    head: LoadedSuite
    rules: list[Rule]
    required: set[CaseKey] = field(default_factory=set)

    def without_base(self, results: list[Result]) -> set[CaseKey]:
        """The required cases that the base gave nothing to compare with."""
        return {
            result.key
            for result in results
            if result.key in self.required
            and result.base
            and result.base.status != "ok"
            and result.status != "skipped"
        }


def left_behind(result: Result) -> Result:
    """By starting from a commit where a case fails, a fork would pass it as fixed or as already broken."""
    message = (
        "it works on the target branch, and not where this one starts: merge that branch, or rebase onto it"
    )
    base = (
        result.base
        if result.base and result.base.failed
        else Measurement(status="setup_error", message=message)
    )
    return Result(
        benchmark=result.benchmark, params=result.params, status="skipped", message=message, base=base
    )


def first_suite(*found: Found) -> LoadedSuite:
    for each in found:
        if isinstance(each, LoadedSuite):
            return each
    causes = (each.message for each in found if isinstance(each, Measurement))
    raise PermanentError(next(causes, f"there is no {SUITE_FILE} at the top of the repository: add one"))


def rooted(suite: LoadedSuite, root: Path) -> LoadedSuite:
    return replace(suite, root=root, cases=[case.model_copy(update={"root": root}) for case in suite.cases])


def trusted_gate(base: Found, head: Found, target: Found) -> Gate:
    """Each side has its own suite, or borrows one. The rules are never the head's."""
    return Gate(first_suite(base, head, target), first_suite(head, base, target), _rules(base, target))


def fork_gate(base: Found, head: Found, target: Found) -> Gate:
    """A fork also chooses its merge base, so all that counts comes from the target branch as it is now."""
    if isinstance(target, Measurement):
        raise PermanentError(
            f"a fork is held to the target branch's suite, which cannot be read: {target.message}"
        )
    own = trusted_gate(base, head, target)
    if target is None:
        return replace(own, rules=[])
    required = {case.key for case in target.cases}
    before = {case.key for case in base.cases} if isinstance(base, LoadedSuite) else set()
    dropped = before - {case.key for case in own.head.cases}

    def held(suite: LoadedSuite, lacking: set[CaseKey]) -> LoadedSuite:
        kept = [case for case in target.cases if case.key not in lacking]
        return replace(suite, cases=kept + [case for case in suite.cases if case.key not in required])

    return Gate(held(first_suite(base, target), set()), held(own.head, dropped), target.rules, required)


def _rules(*found: Found) -> list[Rule]:
    return next((each.rules for each in found if isinstance(each, LoadedSuite)), [])
