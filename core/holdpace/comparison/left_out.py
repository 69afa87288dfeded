"""The cases that a run left out on purpose. They get no row, and are counted and named instead."""

from collections.abc import Iterator, Mapping, Sequence

from holdpace.comparison.table import name_some
from holdpace.params import Params, params_key
from holdpace.schema import CaseKey, LeftOut, LeftOutFor, Run
from holdpace.text import count

_REASONS: dict[LeftOutFor, str] = {
    "unknown_paths": "whose paths did not change. Check them, as one matches no file of the target branch",
    "ignore_paths": "as the change is all within ignore_paths",
    "paths": "whose paths did not change",
    "on": "that the suite measures on other events",
    "testbeds": "that the suite measures on other testbeds",
}


def left_out_by(runs: Sequence[Run]) -> dict[CaseKey, LeftOut]:
    """The cases of one commit that have no result, and that every run which lists them left out."""
    every = (case for run in runs for case in run.left_out or ())
    found = {case.key: case for case in sorted(every, key=is_not_due_on_push)}
    for run in runs if found else ():
        excused = {case.key for case in run.left_out or ()}
        due = {case.key for case in run.cases or ()} - excused
        for key in due | {result.key for result in run.results}:
            found.pop(key, None)
    return found


def is_not_due_on_push(case: LeftOut) -> bool:
    """Whether the suite has chosen to measure a case only now and then on the default branch."""
    return case.reason == "on" and case.event in ("push", None)


def due_elsewhere(testbeds: Sequence[Sequence[Run]]) -> set[CaseKey]:
    """The cases that are due for a commit, but on none of these testbeds, each of which is given by its runs.

    The keys are those of `on_any_device`.
    """
    left_out = [left_out_by(runs) for runs in testbeds]
    passed_on = (case for cases in left_out for case in cases.values() if case.reason == "testbeds")
    found = {on_any_device(case.benchmark, case.params) for case in passed_on}
    for runs, excused in zip(testbeds, left_out, strict=True) if found else ():
        listed = (case for run in runs for case in (*(run.cases or ()), *run.results))
        found -= {on_any_device(case.benchmark, case.params) for case in listed if case.key not in excused}
    return found


def on_any_device(benchmark: str, params: Params) -> CaseKey:
    """A case's key without its device, which each testbed fills in for itself."""
    return benchmark, params_key({name: value for name, value in params.items() if name != "device"})


def leaves_all_out(runs: Sequence[Run]) -> bool:
    """Whether these runs had nothing to measure: they left out every case of their suite."""
    if not runs or any(run.results or not run.left_out or run.cases is None for run in runs):
        return False
    excused = left_out_by(runs)
    return all(case.key in excused for run in runs for case in run.cases or ())


def left_out_notes(cases: Mapping[CaseKey, LeftOut]) -> Iterator[str]:
    """A note for each reason to leave cases out."""
    for reason, words in _REASONS.items():
        if names := [case.benchmark for case in cases.values() if case.reason == reason]:
            yield f"Left out {count(len(names), 'case')} {words}: {name_some(names)}."
