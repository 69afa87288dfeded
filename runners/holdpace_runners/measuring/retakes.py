"""Taking a sample again when the device was disturbed."""

from collections.abc import Callable
from typing import TypeVar

from holdpace_runners.measuring.samples import Sample

Key = TypeVar("Key")
_MOST_RETAKES = 2


class Retaker:
    """For one case. Once a disturbance has outlasted the retakes, later samples are kept as they come."""

    def __init__(self) -> None:
        self._gave_up = False

    def undisturbed(self, take: Callable[[], dict[Key, Sample]]) -> dict[Key, Sample]:
        """Only the device's own readings decide this, never the value that was measured."""
        retaken = 0
        while True:
            samples = take()
            conditions = [sample.conditions for sample in samples.values() if sample.conditions]
            disturbed = any(each.disturbed for each in conditions)
            if not disturbed or self._gave_up or retaken == _MOST_RETAKES:
                self._gave_up |= disturbed
                for each in conditions:
                    each.retaken = retaken
                return samples
            retaken += 1
