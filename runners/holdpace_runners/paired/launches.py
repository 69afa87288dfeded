"""Counting a side's failed launches, to tell a broken case from a flaky one."""

from dataclasses import dataclass, field
from math import comb

from holdpace_runners.failures import WRONG_ARITHMETIC, CaseError

# A side is broken once it has failed this many launches and worked in none.
BROKEN_AFTER = 6
# A case is launched no further once one side has failed this many.
_MOST_FAILURES = 20
# Towards both limits a timeout counts double, because it is slow.
TIMEOUT_WEIGHT = 2
_CHANCE_OF_FALSE_BLAME = 0.01


@dataclass
class Launches:
    """How often one side of a case was launched, and the failures among those launches."""

    total: int = 0
    failures: list[CaseError] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{len(self.failures)} of {self.total}"

    @property
    def never_worked(self) -> bool:
        return len(self.failures) == self.total

    @property
    def broken(self) -> bool:
        return self.never_worked and self._weight() >= BROKEN_AFTER

    @property
    def exhausted(self) -> bool:
        return self._weight() >= _MOST_FAILURES

    def fails_more_than(self, other: "Launches") -> bool:
        """Whether chance cannot explain this side's share of the failures, by Fisher's exact test."""
        if (self.broken or self._repeats_one_wrong_answer()) and not other.failures:
            return True
        own, failures = len(self.failures), len(self.failures) + len(other.failures)
        as_uneven = sum(
            comb(self.total, share) * comb(other.total, failures - share)
            for share in range(own, failures + 1)
        )
        return as_uneven <= _CHANCE_OF_FALSE_BLAME * comb(self.total + other.total, failures)

    def _repeats_one_wrong_answer(self) -> bool:
        """Whether every launch, and at least two, got the same element wrong by the same amount.

        All launches get the same inputs, so that is the code's arithmetic, and more would only repeat it.
        """
        messages = {failure.message for failure in self.failures}
        is_repeated = self.never_worked and self.total > 1 and len(messages) == 1
        return is_repeated and messages.pop().startswith(WRONG_ARITHMETIC)

    def _weight(self) -> int:
        return sum(TIMEOUT_WEIGHT if failure.status == "timeout" else 1 for failure in self.failures)
