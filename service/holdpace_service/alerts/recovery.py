"""Whether the rows of an alert are back where they were."""

import numpy as np

from holdpace.alerts import AlertRow
from holdpace.params import params_key
from holdpace.statistics.robust import median
from holdpace_service.alerts.survey import Survey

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
        case = row.benchmark, params_key(row.params)
        at = self._index.get((*case, row.metric, row.unit or "")) if row.metric else self._of_case.get(case)
        if at is None:
            return None, None
        values, columns = self._window.values[at], self._window.columns
        # Where noise is large beside the change, a few points come back by chance.
        wanted = _LAST_POINTS + 2 * row.doubt
        last = [
            each
            for each in np.flatnonzero(~np.isnan(values))[-wanted:].tolist()
            if columns[each].place >= bad
        ]
        if not last:
            return None, None
        newest = columns[last[-1]].commit
        if row.before is None or row.after is None:
            still_fails = any(each.status != "ok" for each in self._failing.get(case, [])[-2:])
            return None, None if still_fails or len(last) < 2 else newest
        now, size = median(values[last]), row.after / 2 - row.before / 2
        if len(last) < wanted or not size:
            return now, None
        left = [
            (value / 2 - row.before / 2) / size for value in (now, *values[last[-_LAST_POINTS:]].tolist())
        ]
        return now, newest if left[0] <= _LEFT and max(left) < 1 / 2 else None
