"""The pairs of a case, and taking one more pair of every case in a group."""

from collections.abc import Hashable, Mapping, Sequence

from holdpace.errors import HoldpaceError
from holdpace.schema import CaseKey, Measurement, Result
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.samplers import Samplers
from holdpace_runners.measuring.samplers.base import GroupSamples, SideName
from holdpace_runners.measuring.samples import CaseSamples, RetakePolicy, Sample, failed, result_of
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.worker.import_check import FOREIGN_CODE

_SIDES: tuple[SideName, SideName] = ("base", "head")


class PairedCase:
    """One case with the samples of both its sides. A side whose suite lacks it is absent from `cases`."""

    def __init__(
        self,
        cases: Mapping[SideName, SuiteCase],
        setup_failures: Mapping[SideName, Measurement | None],
        samplers: Samplers,
    ) -> None:
        self.case = cases.get("head") or cases["base"]
        self.pairs_taken = 0
        self.retakes = RetakePolicy()
        self.sides: dict[SideName, CaseSamples] = {}
        for side in _SIDES:
            if case := cases.get(side):
                gated = samplers.for_case(case).gated_metrics(case)
                self.sides[side] = CaseSamples(case, gated, setup_failures[side])
            else:
                absent = Measurement(status="skipped", message=f"not in the {side}'s suite")
                self.sides[side] = CaseSamples(self.case, (), absent)

    @property
    def both_sides_work(self) -> bool:
        return not any(side.failure for side in self.sides.values())

    def group_key(self, samplers: Samplers) -> Hashable:
        """A value that is equal for the cases that belong to one group on both sides."""
        return tuple(samplers.group_key(side.case) for side in self.sides.values())

    def fail(self, side: SideName, error: CaseError) -> None:
        """Stop measuring one side, with this failure as its result."""
        # As a failure of both sides this would pass for "already broken", and nothing would be gated.
        if error.message.startswith(FOREIGN_CODE):
            raise HoldpaceError(f"{self.case.benchmark}: {error.message}")
        self.sides[side].failure = failed(error)

    def result(self) -> Result:
        return result_of(self.case, self.sides["head"].measurement(), self.sides["base"].measurement())


def take_pair(group: Sequence[PairedCase], samplers: Samplers, number: int) -> None:
    """Add pair `number`, counted from 1, to each case of a group. The first pair is also checked.

    The sides go first in turn. If one has failed or lacks the case, the other is measured for its status.
    """
    order = _SIDES if number % 2 == 1 else _SIDES[::-1]
    while group:
        taken = _sample_sides(group, samplers, order, check=number == 1)
        disturbed = []
        for paired in group:
            samples = taken[paired.case.key]
            if paired.retakes.accept(samples.values()):
                for side, sample in samples.items():
                    paired.sides[side].samples.append(sample)
                paired.pairs_taken += 1
            else:
                disturbed.append(paired)
        group = disturbed


def _sample_sides(
    group: Sequence[PairedCase], samplers: Samplers, order: Sequence[SideName], *, check: bool
) -> dict[CaseKey, dict[SideName, Sample]]:
    """Sample the sides interleaved where the sampler can, and otherwise one after the other."""
    by_key = {paired.case.key: paired for paired in group}
    taken: dict[CaseKey, dict[SideName, Sample]] = {key: {} for key in by_key}

    def record(side: SideName, samples: GroupSamples) -> None:
        for key, sample in samples.items():
            if isinstance(sample, CaseError):
                by_key[key].fail(side, sample)
            else:
                taken[key][side] = sample

    sampler_of = {side: samplers.for_case(group[0].sides[side].case) for side in order}
    working = [paired for paired in group if paired.both_sides_work]
    if working and sampler_of["base"] is sampler_of["head"]:
        sides = {side: [paired.sides[side].case for paired in working] for side in order}
        for side, samples in sampler_of["head"].sample_interleaved(sides, check=check).items():
            record(side, samples)
    for side in order:
        remaining = [
            paired.sides[side].case
            for key, paired in by_key.items()
            if side not in taken[key] and not paired.sides[side].failure
        ]
        if remaining:
            record(side, sampler_of[side].sample_side(remaining, check=check))
    return taken
