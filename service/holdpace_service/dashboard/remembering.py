"""The last few comparisons, so that sorting, filtering and paging a long one do not judge it again.

A stale verdict would be a false one. So a comparison is used again only if every query that it was made from
still gives the same answer: whatever it comes to depend on, and whichever process changes that.
"""

import hashlib
import pickle
import threading
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, event

from holdpace.comparison import Comparison
from holdpace_service.comparisons.selection import Selection, compare_stored
from holdpace_service.projects.store import Project

_KEPT = 8
_LONGEST = timedelta(minutes=10)
_CHECKING = "checks_an_answer"


class _Answer(NamedTuple):
    statement: str
    parameters: Any
    digest: bytes


class _Remembered(NamedTuple):
    comparison: Comparison
    answers: list[_Answer]
    until: datetime


_remembered: dict[tuple[Project, Selection], _Remembered] = {}
_lock = threading.Lock()


def recall_comparison(connection: Connection, project: Project, selection: Selection) -> Comparison:
    """What `compare_stored` gives. Requests share it, so it must not be changed."""
    key = project, selection
    known = _remembered.get(key)
    if known is None or not _still_holds(connection, known):
        known = _compare(connection, project, selection)
    with _lock:
        _remembered.pop(key, None)
        _remembered[key] = known
        if len(_remembered) > _KEPT:
            del _remembered[next(iter(_remembered))]
    return known.comparison


def _still_holds(connection: Connection, known: _Remembered) -> bool:
    return datetime.now(UTC) < known.until and all(
        _ask(connection, answer.statement, answer.parameters).digest == answer.digest
        for answer in known.answers
    )


def _compare(connection: Connection, project: Project, selection: Selection) -> _Remembered:
    answers = []

    # Before the query itself: a write that slips in between then spoils the answer, and is not hidden by it.
    def note(
        _connection: Any, _cursor: Any, statement: str, parameters: Any, context: Any, _many: bool
    ) -> None:
        if _CHECKING not in context.execution_options:
            answers.append(_ask(connection, statement, parameters))

    event.listen(connection, "before_cursor_execute", note)
    try:
        comparison = compare_stored(connection, project, selection)
    finally:
        event.remove(connection, "before_cursor_execute", note)
    # A mute ends with no write.
    ends = [row.muted.until for row in comparison.rows if row.muted and row.muted.until]
    return _Remembered(comparison, answers, min([datetime.now(UTC) + _LONGEST, *ends]))


def _ask(connection: Connection, statement: str, parameters: Any) -> _Answer:
    rows = connection.exec_driver_sql(statement, parameters, {_CHECKING: True})
    return _Answer(statement, parameters, hashlib.sha256(pickle.dumps(list(map(tuple, rows)))).digest())
