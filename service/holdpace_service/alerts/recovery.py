"""Whether the rows of an alert are back where they were."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from holdpace.api.alerts import AlertRow
from holdpace.statistics.robust import median
from holdpace_service.alerts.pair_jobs import bears_out
from holdpace_service.alerts.scan import Survey
from holdpace_service.history.failures import Attempt

_LAST_POINTS = 3
# Back means that at most this share of the change is left.
_LEFT = 0.25


class Recovery:
    def __init__(self, survey: Survey) -> None:
        self._window = survey.window
        self._index = {each.key[1:5]: at for at, each in enumerate(survey.window.series)}
        self._failing = {each.key: each.attempts for each in survey.failing}
        self._of_case = {each.key[1:3]: at for at, each in enumerate(survey.window.series)}

    def look(self, row: AlertRow, bad: bytes) -> tuple[float | None, str | None]:
        """The row's level now, and the newest commit if it is back. `bad` is the place where it moved."""
        if (at := self._series_of(row)) is None:
            return None, None
        values, columns = self._window.values[at], self._window.columns
        # Where noise is large beside the change, a few points come back by chance.
        wanted = _LAST_POINTS + 2 * row.doubt
        last = [
            each
            for each in np.flatnonzero(~np.isnan(values))[-wanted:].tolist()
            if columns[each].position >= bad
        ]
        if not last:
            return None, None
        newest = columns[last[-1]].commit
        if row.before is None or row.after is None:
            still_fails = any(each.status != "ok" for each in self._attempts_of(row)[-2:])
            return None, None if still_fails or len(last) < 2 else newest
        now = median(values[last])
        if len(last) < wanted:
            return now, None
        left = [_left(row, value) for value in (now, *values[last[-_LAST_POINTS:]].tolist())]
        return now, newest if left[0] <= _LEFT and max(left) < 1 / 2 else None

    def is_unfounded(self, row: AlertRow, good: bytes, bad: bytes) -> bool:
        """No point is left that shows it, after an exclusion or a further look."""
        columns, at = self._window.columns, self._series_of(row)
        if at is None or bears_out(row) or columns[0].position > good or good >= bad:
            return False
        if row.kind == "failure":
            return not any(
                each.status != "ok" and each.run.position > good for each in self._attempts_of(row)
            )
        since = self._window.values[at, bisect_right(columns, good, key=lambda run: run.position) :]
        return not any(_left(row, value) > _LEFT for value in since.tolist())

    def _series_of(self, row: AlertRow) -> int | None:
        case = row.key[1:3]
        return self._index.get((*case, row.metric, row.unit or "")) if row.metric else self._of_case.get(case)

    def _attempts_of(self, row: AlertRow) -> list[Attempt]:
        return self._failing.get(row.key[1:3], [])


def undone_by(row: AlertRow, steps: Sequence[AlertRow]) -> str | None:
    """A later step of the series that starts from the old level shows that it was back. Oldest first."""
    return next(
        (each.good for each in steps if each.before is not None and _left(row, each.before) <= _LEFT), None
    )


def _left(row: AlertRow, value: float) -> float:
    """The share of the change that a value keeps."""
    if row.before is None or row.after is None or not (size := row.after / 2 - row.before / 2):
        return 1
    return (value / 2 - row.before / 2) / size
