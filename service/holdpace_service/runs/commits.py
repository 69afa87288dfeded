"""Which stored commit ids name one commit. A run may give a commit in full or by a prefix."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, select

from holdpace.errors import HoldpaceError
from holdpace_service.projects.store import Project
from holdpace_service.runs.tables import runs

_SHORTEST_ID = 6


@dataclass(frozen=True)
class Commit:
    id: str
    spellings: frozenset[str]


def longest_spellings(ids: Iterable[str]) -> dict[str, str | None]:
    """For each id, the longest id that it is a prefix of, or None if it is a prefix of two commits."""
    longest: dict[str, str | None] = {}
    waiting: list[str] = []
    # In reverse order, the ids that start with one id come straight before it.
    for current in sorted(set(ids), reverse=True):
        longer = set()
        while waiting and waiting[-1].startswith(current):
            longer.add(longest[waiting.pop()])
        longest[current] = None if len(longer) > 1 else next(iter(longer), current)
        waiting.append(current)
    return longest


def resolve_commit(connection: Connection, project: Project, given: str, field: str) -> Commit:
    """The commit that `given` names, which need not have any run."""
    start = given[:_SHORTEST_ID]
    query = select(runs.c.commit_id).where(
        runs.c.project_id == project.id, runs.c.commit_id >= start, runs.c.commit_id < f"{start}g"
    )
    longest = longest_spellings([given, *connection.scalars(query.distinct())])
    full = longest[given]
    if full is None:
        candidates = sorted({other for other in longest.values() if other and other.startswith(given)})
        raise HoldpaceError(f"{field}: {given} is ambiguous: it starts {' and '.join(candidates[:3])}")
    return Commit(full, frozenset(spelling for spelling, other in longest.items() if other == full))
