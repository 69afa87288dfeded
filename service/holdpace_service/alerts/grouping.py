"""Telling what is new from what is known. One event keeps one alert, however its evidence shifts."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from holdpace.api.alerts import AlertRow, Range
from holdpace.comparison.table import quoted
from holdpace.text import count
from holdpace_service.alerts.commit_positions import Places, range_of
from holdpace_service.alerts.record import AlertRecord, worst_first
from holdpace_service.alerts.recovery import Recovery, undone_by
from holdpace_service.alerts.scan import Survey

# A series' step this near its known one is that one. So is one further off between the same two levels.
_NEAR, _FAR = 2, 40
# What is older than this is history, unless the series has had few points since.
_NEWS_FOR, _FEW_POINTS, _MANY_POINTS = timedelta(days=14), 10, 40
# Series that slide together pass the bar at different commits.
_DRIFTS_JOIN_WITHIN = 30


class Filing:
    """Changes `records` in memory. Distances are counted in the surveyed testbed's commits."""

    def __init__(self, survey: Survey, records: list[AlertRecord], places: Places, next_number: int) -> None:
        self._survey, self._places, self._next_number = survey, places, next_number
        self._line = [run.position for run in survey.window.columns]
        self._recovery = Recovery(survey)
        self.records = records
        self.created: list[AlertRecord] = []
        self.joined: dict[int, list[AlertRow]] = defaultdict(list)
        self._known: dict[tuple[str, ...], list[tuple[AlertRecord, AlertRow]]] = defaultdict(list)
        for record in records:
            for row in record.rows:
                if row.testbed == survey.testbed:
                    self._known[row.key].append((record, row))

    def file(self, changes: Sequence[AlertRow], drifts: Sequence[AlertRow] = ()) -> None:
        were_back = {id(row) for own in self._known.values() for _, row in own if row.recovered}
        unknown = self._update_known(changes)
        self._note_recoveries(were_back)
        # The surest of its place comes first, and the others gather around it.
        for row in sorted(unknown, key=lambda row: (row.doubt, self._gaps(row), worst_first(row))):
            row.now, recovered = self._recovery.look(row, self._places.ends(row)[1])
            if not recovered:
                self._add(row, self._home_of(row))
        for row in drifts:
            start = self._places.ends(row)[0]
            if not any(
                not old.recovered and self._places.ends(old)[1] > start for _, old in self._known[row.key]
            ):
                self._add(row, self._home_of_drift())
        for record in self.records:
            self._settle(record)

    def is_known(self, suspect: AlertRow) -> bool:
        return any(not each.is_drift and not self._distance(suspect, each.range) for each in self.records)

    def _update_known(self, changes: Sequence[AlertRow]) -> list[AlertRow]:
        """Each known row takes the nearest change that can be itself. Returns the others that still hold."""
        of_series = defaultdict(list)
        for row in changes:
            of_series[row.key].append(row)
        for key, found in of_series.items():
            for at, row in enumerate(found, 1):
                row.recovered = undone_by(row, found[at:])
            pairs = [(old, new) for _, old in self._known[key] for new in found if self._may_be(old, new)]
            taken: set[int] = set()
            for old, new in sorted(pairs, key=lambda pair: self._distance(*pair)):
                is_twin = _same_levels(old, new) and not self._is_relapse(old, new)
                if id(new) in taken or (id(old) in taken and not is_twin):
                    continue
                if id(old) not in taken and not old.recovered and old.kind != "drift":
                    vars(old).update({name: value for name, value in vars(new).items() if name not in _KEPT})
                taken |= {id(old), id(new)}
            found[:] = [new for new in found if id(new) not in taken and not new.recovered]
        return [row for found in of_series.values() for row in found]

    def _is_relapse(self, old: AlertRow, new: AlertRow) -> bool:
        return bool(old.recovered and self._places.of(old.recovered, old.bad_at) <= self._places.ends(new)[0])

    def _may_be(self, old: AlertRow, new: AlertRow) -> bool:
        distance = self._distance(old, new)
        if self._is_relapse(old, new):
            return False
        if old.kind == "failure":
            return not old.recovered or not distance
        if old.kind == "drift":
            return not distance
        return distance <= _NEAR or (distance <= _FAR and _same_levels(old, new))

    def _note_recoveries(self, were_back: set[int]) -> None:
        """`were_back` has the identities of the rows that had recovered before this search."""
        back, unfounded = set(), Counter[int]()
        for record, row in (each for own in self._known.values() for each in own):
            if id(row) in were_back:
                continue
            good, bad = self._places.ends(row)
            if not row.recovered:
                now, row.recovered = self._recovery.look(row, bad)
                row.now = now if record.is_open else row.now
            if row.kind != "drift" and self._recovery.is_unfounded(row, good, bad):
                row.recovered = row.good
                unfounded[record.number] += 1
            if row.recovered:
                back.add(record.number)
        for record in self.records:
            if record.number in back and record.is_open and all(row.recovered for row in record.rows):
                if unfounded[record.number] == len(record.rows):
                    record.note("What showed it was excluded, or a further look outweighs it.", "noise")
                else:
                    record.note("Every row is back where it was.", "fixed")

    def _home_of(self, row: AlertRow) -> AlertRecord | None:
        def fits(record: AlertRecord) -> bool:
            if record.is_drift or self._distance(row, record.range) > max(row.doubt, record.range.doubt):
                return False
            if record.is_open or self._places.ends(row) == self._places.ends(record.range):
                return True
            # A testbed that measures seldom may hold another culprit, which a closed alert must not swallow.
            return any(old.testbed == row.testbed or old.benchmark == row.benchmark for old in record.rows)

        own = {record.number for record, _ in self._known[row.key]}
        homes = [record for record in self.records if record.number not in own and fits(record)]
        return min(homes, key=lambda each: (self._distance(row, each.range), not each.is_open), default=None)

    def _home_of_drift(self) -> AlertRecord | None:
        recent = len(self._line) - _DRIFTS_JOIN_WITHIN
        return next(
            (
                each
                for each in reversed(self.records)
                if each.is_drift and self._gaps(each.range)[1] >= recent
            ),
            None,
        )

    def _add(self, row: AlertRow, record: AlertRecord | None) -> None:
        if record is None:
            record = AlertRecord.model_construct(
                number=self._next_number, range=range_of(row), historic=self._is_old(row), rows=[], events=[]
            )
            record.note(f"Found on {quoted(row.testbed)}.", "new")
            record.inquiry = "ended" if record.historic else "waiting"
            self._next_number += 1
            self.records.append(record)
            self.created.append(record)
        record.rows.append(row)
        self.joined[record.number].append(row)
        self._known[row.key].append((record, row))

    def _is_old(self, row: AlertRow) -> bool:
        long_ago = datetime.now(UTC) - _NEWS_FOR
        if row.points <= _FEW_POINTS or row.kind == "drift":
            return self._survey.window.columns[-1].time < long_ago
        return row.bad_at < long_ago or row.points > _MANY_POINTS

    def _settle(self, record: AlertRecord) -> None:
        joined = self.joined.get(record.number, [])
        if joined and not any(record is each for each in self.created):
            testbed = self._survey.testbed
            # A faint row that trails in on the same testbed says no more than those before it.
            is_news = sum(row.testbed == testbed for row in record.rows) == len(joined) or any(
                not row.doubt for row in joined
            )
            reopens = record.decision.by is None and (
                record.state == "fixed" or (record.state == "noise" and is_news)
            )
            record.note(f"{count(len(joined), 'more row')} on {quoted(testbed)}.", "new" if reopens else None)
            if record.state == "new" and is_news and record.inquiry == "ended" and not record.historic:
                record.inquiry = "waiting"
        if not record.is_drift and any(row.testbed == self._survey.testbed for row in record.rows):
            record.range = self._places.narrowest(record.rows)

    def _gaps(self, between: Range) -> tuple[int, int]:
        """The first and the last gap that it covers. Gap n lies before commit n."""
        good, bad = self._places.ends(between)
        first, last = sorted((bisect_right(self._line, good), bisect_left(self._line, bad)))
        return first, last

    def _distance(self, one: Range, other: Range) -> int:
        (a, b), (c, d) = self._gaps(one), self._gaps(other)
        return max(c - b, a - d, 0)


# What a fresh look at the history knows nothing of.
_KEPT = ("paired", "paired_change", "now")


def _same_levels(old: AlertRow, new: AlertRow) -> bool:
    """Most of the new change lies within the old one."""
    if old.before is None or old.after is None or new.before is None or new.after is None:
        return True
    (a, b), (c, d) = sorted((old.before, old.after)), sorted((new.before, new.after))
    return min(b, d) - max(a, c) > (d - c) / 2
