"""The pairs of one case."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from holdpace.errors import HoldpaceError
from holdpace.schema import Measurement, Result
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.retakes import Retaker
from holdpace_runners.measuring.samples import Sample, failed, measurement_of, take_sample
from holdpace_runners.measuring.sweep import result_of
from holdpace_runners.paired.interleave import SideError, SideName, take_turns
from holdpace_runners.process.confinement import current_confinement
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.worker.import_check import FOREIGN_CODE

_SIDES: tuple[SideName, SideName] = ("base", "head")
# Two processes that load at the same time say nothing about how long one takes.
_METRICS_OF_A_LONE_START = {"load_time", "first_iteration"}


class PairedCase:
    def __init__(self, cases: dict[SideName, SuiteCase], unbuilt: dict[SideName, Measurement | None]) -> None:
        """A side that lacks the case is absent from `cases`."""
        self.case = cases.get("head") or cases["base"]
        self.attempts = 0
        self._cases, self._retaker = cases, Retaker()
        self._samples: dict[SideName, list[Sample]] = {side: [] for side in _SIDES}
        self._ended = {side: failure for side, failure in unbuilt.items() if failure}
        for side in _SIDES:
            if side not in cases:
                self._ended[side] = Measurement(status="skipped", message=f"not in the {side}'s suite")
        self._together = not any(
            case.definition.command or _METRICS_OF_A_LONE_START & set(case.definition.gate)
            for case in cases.values()
        )

    @property
    def is_whole(self) -> bool:
        """Whether both sides can still be measured."""
        return not self._ended

    def take_pair(self) -> None:
        """Where one side has failed or is absent, the other is measured alone, for its status."""
        samples = self._retaker.undisturbed(self._take_pair)
        for side, sample in samples.items():
            self._samples[side].append(sample)
        self.attempts += 1

    def result(self) -> Result:
        base, head = (
            self._ended.get(side) or measurement_of(self._cases[side], self._samples[side]) for side in _SIDES
        )
        return result_of(self.case, head, base)

    def _take_pair(self) -> dict[SideName, Sample]:
        order = _SIDES if self.attempts % 2 == 0 else _SIDES[::-1]
        check = self.attempts == 0
        if self._together and self.is_whole:
            try:
                return take_turns({side: self._cases[side] for side in order}, check=check)
            except SideError as error:
                # Alone, the side may well fit.
                if error.cause.short_of_memory:
                    self._together = False
                else:
                    self._end(error.side, error.cause)
        samples = {}
        for side in order:
            if side not in self._ended:
                try:
                    with _file_kept_inside(self._cases[side]):
                        samples[side] = take_sample(self._cases[side], check=check)
                except CaseError as error:
                    self._end(side, error)
        return samples

    def _end(self, side: SideName, error: CaseError) -> None:
        # As a failure of both sides it would pass for "already broken", with the gate off.
        if error.message.startswith(FOREIGN_CODE):
            raise HoldpaceError(f"{self.case.benchmark}: {error.message}")
        self._ended[side] = failed(error)


@contextmanager
def _file_kept_inside(case: SuiteCase) -> Iterator[None]:
    """A command's `file` is read outside the wrapper. So it must not lead out of the checkout."""

    def require_inside() -> None:
        if case.definition.file and current_confinement().wrapper:
            file = Path(os.path.realpath(case.root / case.filled(case.definition.file)))
            if not file.is_relative_to(case.root.resolve()):
                raise CaseError("setup_error", "file: with a wrapper, it must lie inside the checkout")

    require_inside()
    try:
        yield
    finally:
        require_inside()
