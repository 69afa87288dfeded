"""Telling which of a suite's cases are due on an occasion, and recording the others in the run."""

from collections.abc import Iterable, Sequence

from holdpace.patterns import matches
from holdpace.schema import LeftOut
from holdpace.triggers import Occasion, Trigger
from holdpace_runners.suite.cases import SuiteCase


def not_due(
    cases: Iterable[SuiteCase],
    occasion: Occasion,
    deciding: Iterable[SuiteCase] = (),
    named: Sequence[str] = (),
) -> list[LeftOut]:
    """List the cases that an occasion leaves out, except those that a pattern in `named` picks.

    A case's triggers are those of its first definition in `deciding`, and only otherwise its own.
    """
    definitions = {case.key: case.definition for case in reversed([*deciding])}
    found = []
    for case in cases:
        own = definitions.get(case.key, case.definition)
        trigger = Trigger(name=own.name, on=own.on, testbeds=own.testbeds, paths=own.paths)
        reason = occasion.reason_to_leave_out(trigger)
        if reason and not any(matches(pattern, case.benchmark, case.params) for pattern in named):
            event = occasion.event if reason == "on" else None
            found.append(LeftOut(benchmark=case.benchmark, params=case.params, reason=reason, event=event))
    return found


def without(cases: Iterable[SuiteCase], left_out: Iterable[LeftOut]) -> list[SuiteCase]:
    keys = {case.key for case in left_out}
    return [case for case in cases if case.key not in keys]
