"""The rows of those benchmarks of one command that failed while its others worked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from holdpace.comparison.commit_results import CaseLooks
from holdpace.comparison.environments import platform_key
from holdpace.comparison.failure_history import Attempts, Blame, FailureHistory
from holdpace.comparison.gaps import Gap
from holdpace.patterns import printed_benchmark
from holdpace.schema import EXIT_STATUS, Failure

_Fields = dict[str, Any]


def with_printed_failures(
    rows: Iterable[_Fields],
    base: CaseLooks | None,
    head: CaseLooks,
    of_case: Attempts,
    *,
    moved: bool,
    other_platform: bool,
) -> Iterator[_Fields]:
    """A case's rows, where each benchmark that failed on the head has one row and no missing ones.

    `of_case` says how the case and those fared around the base. `moved` is as in `FailureHistory.blame`.
    """
    old, new, attempts = _failures(base), _failures(head), of_case.printed
    missing: dict[str, list[_Fields]] = defaultdict(list)
    has_stand_in = False
    for row in rows:
        has_stand_in = has_stand_in or ("values" in row and not (base and base.results))
        name = printed_benchmark(row.get("metric") or "") if old or new else ""
        if name in new and row["outcome"] == "missing":
            missing[name].append(row)
        elif name in old and row["outcome"] == "new":
            gap = None if old[name].always else Gap.BASE_FAILED
            yield row | {"message": f"it failed on the base: {old[name].message}", "gap": gap}
        elif name in old and "values" in row:
            yield row | {"base_is_broken": bool(base and base.is_repeated and old[name].always)}
        else:
            yield row
    # Such a base says nothing about a benchmark that it did not print.
    base_ended_early = EXIT_STATUS in old or (base is not None and base.result.failed)
    for name, failure in new.items():
        shown = max(missing[name], key=lambda row: row.get("gated", True), default={"metric": name})
        row = shown | {"message": failure.message}
        broken = {"head_status": failure.status}
        blame: Blame | None = Blame("broken")
        if base and base.metrics and name in attempts and name not in old:
            history, platform = FailureHistory(attempts[name], base), platform_key(head.environment)
            blame = history.blame(_looks_at(name, head), platform, moved=moved, other_platform=False)
        elif has_stand_in:
            blame = _blame_without_base(name, head, of_case)
        if blame is None and not missing[name]:
            continue
        if blame and blame.gap:
            yield row | broken | blame._asdict() | {"remeasure": blame.gap is Gap.FLAKY}
        elif not failure.always:
            yield row | {"outcome": "missing", "gap": Gap.FLAKY_HEAD}
        elif name in old and (old[name].status, old[name].always) == (failure.status, True):
            # The commit before has the benchmark, and one failed launch does not show that the base broke it.
            is_once = base is not None and not base.is_repeated
            is_marked = name == EXIT_STATUS and any(result.unmeasured for result in head.results)
            is_lone_timeout = is_once and failure.status == "timeout" and _is_alone(attempts.get(name))
            if missing[name] and is_once:
                yield row | broken | {"outcome": "incomparable", "gap": Gap.BASE_FAILED}
            elif is_marked or failure.status == "setup_error" or is_lone_timeout:
                yield row | broken | {"outcome": "incomparable", "gap": Gap.UNMEASURED}
            else:
                yield row | broken | {"outcome": "still_broken", "base_is_broken": True}
        elif name in old or (base_ended_early and not missing[name]):
            yield row | broken | {"outcome": "incomparable", "gap": Gap.FAILS_DIFFERENTLY}
        elif other_platform:
            yield row | broken | {"outcome": "incomparable", "gap": Gap.OTHER_PLATFORM}
        else:
            yield row | broken | {"outcome": "broken"}


def _blame_without_base(name: str, head: CaseLooks, of_case: Attempts) -> Blame | None:
    """Judge a benchmark's failure by the commits around a base that has no result.

    The history does not say which benchmark failed in which way, so it never shows one to be still broken.
    """
    attempts, platform = of_case.printed.get(name, Attempts()), platform_key(head.environment)
    history = FailureHistory(attempts, None)
    blame = history.blame(_looks_at(name, head), platform, moved=True, other_platform=False)
    is_flake = blame is None or blame.outcome == "unsure"
    worked = of_case.before and not (_failed_last(attempts, platform) or _failed_last(of_case, platform))
    return blame if is_flake or worked else Blame("incomparable", Gap.BASE_MISSING)


def _failed_last(attempts: Attempts, platform: str) -> bool:
    """Whether the last run before the base failed: that on this platform, if there is one."""
    own = [each for each in attempts.before if each.platform == platform] or attempts.before
    return any(each.status != "ok" for each in own[-1:])


def _is_alone(attempts: Attempts | None) -> bool:
    """Whether neither the run before the base nor the one after it failed a benchmark too."""
    return not attempts or all(each.status == "ok" for each in (*attempts.before[-1:], *attempts.after[:1]))


def _looks_at(name: str, case: CaseLooks) -> CaseLooks:
    """A side's looks, as if its case were just this one benchmark."""
    looks = []
    for look in case.results:
        status = next((each.status for each in look.failures or () if each.name == name), look.status)
        looks.append(look.model_copy(update={"status": status, "failed_launches": None}))
    return CaseLooks(looks[0], looks, case.environment, {})


def _failures(case: CaseLooks | None) -> dict[str, Failure]:
    """A side's failures by name. One is `always` only if it was so in every look."""
    looks = [result.failures or () for result in case.results if result.status == "ok"] if case else []
    by_name: dict[str, list[Failure]] = defaultdict(list)
    for failure in (failure for look in looks for failure in look):
        by_name[failure.name].append(failure)
    return {
        name: own[0].model_copy(update={"always": sum(each.always for each in own) == len(looks)})
        for name, own in by_name.items()
    }
