"""Estimating the time that is left from the work done so far. It is given times, so it needs no clock."""

import math

from holdpace.statistics import MIN_PAIRS


def time_left_text(least: float, most: float | None = None) -> str:
    """An estimate in words, such as `about 40 s left` or `40 s to 3 min left`."""
    low, high = _duration_text(least), _duration_text(least if most is None else most)
    return f"about {low} left" if low == high else f"{low} to {high} left"


def _duration_text(seconds: float) -> str:
    if seconds <= 90:
        return f"{max(1, math.ceil(seconds / 5)) * 5} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes <= 90 else f"{minutes / 60:.1f} h"


class PairsLeft:
    """The time left in a paired run, which lies between every case being decided at once, and none."""

    def __init__(self, max_pairs: int, budget_seconds: float) -> None:
        self._max_pairs, self._budget_seconds = max_pairs, budget_seconds
        self._round_started, self._round_size = 0.0, 0
        self._seconds_a_case: float | None = None

    def update(self, elapsed: float, done: int, total: int, pair: int) -> str:
        """Take the state before a group of cases, and return the estimate. Empty until a case is done."""
        if done == 0:
            if self._round_size:
                self._seconds_a_case = (elapsed - self._round_started) / self._round_size
            self._round_started, self._round_size = elapsed, total
        # The first round also pays for the imports and the checks, so the second replaces it at once.
        elif pair <= 2:
            self._seconds_a_case = (elapsed - self._round_started) / done
        if (each := self._seconds_a_case) is None:
            return ""
        # The budget never cuts the first round short.
        limit = max(self._budget_seconds - elapsed, (total - done) * each if pair == 1 else 0)
        least, most = (
            min((total - done + max(last - pair, 0) * total) * each, limit)
            for last in (min(MIN_PAIRS, self._max_pairs), self._max_pairs)
        )
        is_from_first_round = pair == 1 or (pair == 2 and done == 0)
        return f"at most {_duration_text(most)} left" if is_from_first_round else time_left_text(least, most)
