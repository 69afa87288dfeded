"""Which stored commit ids name one commit. A run may give a commit in full or by a prefix."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, text, update

from holdpace.errors import HoldpaceError
from holdpace.schema import same_commit
from holdpace_service.projects.store import Project
from holdpace_service.runs.tables import IN_PROJECT, runs

# For each id, the first and the last stored id that start with it. If there are none, the second column is
# the only stored id that may be its prefix. For the `+ 0`, see IN_PROJECT.
_NEIGHBOURS = {
    dialect: text(
        f"""SELECT value,
        (SELECT commit_id FROM runs WHERE project_id + 0 = :project AND commit_id < value || 'g'
            AND commit_id >= value ORDER BY commit_id LIMIT 1),
        (SELECT commit_id FROM runs WHERE project_id + 0 = :project AND commit_id < value || 'g'
            AND commit_id >= substr(value, 1, 6) ORDER BY commit_id DESC LIMIT 1)
        FROM {elements}"""
    )
    for dialect, elements in (
        ("sqlite", "json_each(:ids)"),
        ("postgresql", "json_array_elements_text(CAST(:ids AS json))"),
    )
}


@dataclass(frozen=True)
class Commit:
    """A commit: its longest known id, and every spelling under which runs may be stored."""

    id: str
    spellings: frozenset[str]


def longest_spellings(ids: Iterable[str]) -> dict[str, str | None]:
    """Map each id to the longest id that starts with it, or to None if it starts two commits."""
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
    """Find the commit that `given` names, which need not have a run. `field` names it in an error."""
    stored = stored_commits(connection, project, [given])[given]
    if len(stored) > 1:
        raise _ambiguous(field, given, stored)
    return Commit(max([given, *stored], key=len), frozenset([given, *stored]))


def stored_commits(connection: Connection, project: Project, ids: Collection[str]) -> dict[str, list[str]]:
    """Map each id to the stored commit that it names: none, one, or two of many if it is ambiguous."""
    if not ids:
        return {}
    given = {"project": project.id, "ids": json.dumps(list(ids))}
    return {
        each: sorted({other for other in neighbours if other and same_commit(other, each)})
        for each, *neighbours in connection.execute(_NEIGHBOURS[connection.dialect.name], given).all()
    }


def pin_commits(connection: Connection, project: Project, ids: Collection[str]) -> dict[str, str]:
    """Choose the spelling in which to store each id, the longest known, and give it to stored runs.

    A prefix is pinned while it is unique, as a later commit may start the same way. So no stored id starts
    another.
    """
    stored = {each for found in stored_commits(connection, project, ids).values() for each in found}
    longest = longest_spellings([*ids, *stored])
    for given in ids:
        if longest[given] is None:
            raise _ambiguous(
                "commit", given, {each for each in longest.values() if each and each.startswith(given)}
            )
    pinned = {}
    for each, full in longest.items():
        if full is None:
            # A stored prefix of two new commits goes to the first, as if they had arrived one by one.
            first = next(other for other in ids if other.startswith(each))
            pinned[each] = longest[first] or each
        else:
            pinned[each] = full
    for short in sorted(each for each in stored if pinned[each] != each):
        respell = update(runs).where(IN_PROJECT, runs.c.commit_id == short).values(commit_id=pinned[short])
        connection.execute(respell, {"project": project.id})
    return pinned


def _ambiguous(field: str, given: str, candidates: Iterable[str]) -> HoldpaceError:
    listed = " and ".join(sorted(candidates)[:3])
    return HoldpaceError(f"{field}: {given} is ambiguous: it starts {listed}; give more digits")
