"""Which run each row of a table belongs to, and the order of those runs."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from holdpace.importers.tables.columns import Columns
from holdpace.importers.tables.dates import read_dates
from holdpace.importers.tables.grid import GridRow, InputTable, WorkbookNumber
from holdpace.schema.fields import COMMIT_ID

RunKey = tuple[tuple[str, Any], ...]
_IDENTITY = ("commit", "branch", "testbed", "pull_request", "base_commit", "run")
_DATES = ("committed_at", "measured_at")
_ROUNDED = re.compile(r"[0-9]([.,][0-9]+)?[eE][-+][0-9]+|[0-9]+[.,][0-9.,]+")
_DIGITS_KEPT = 15


class RunGrouping:
    """Sorts the rows of a table into runs, by their commit, branch, testbed, run and date columns."""

    def __init__(self, table: InputTable, roles: dict[str, int]) -> None:
        self._table = table
        self._identity = {role: roles[role] for role in _IDENTITY if role in roles}
        self._dates = {
            role: (roles[role], read_dates(table, roles[role])) for role in _DATES if role in roles
        }
        self._is_an_export = "side" in roles

    def key(self, row: GridRow) -> RunKey:
        """What identifies the row's run."""
        fields: dict[str, Any] = {role: str(row.cells[at]) for role, at in self._identity.items()}
        if "commit" in fields:
            fields["commit"] = fields["commit"].lower()
        else:
            # Several days' results must not be pooled as if they were repetitions.
            fields["day"] = next((moment.date() for moment in self.dates(row).values()), None)
        if self._is_an_export:
            fields["id"] = fields.pop("run", None)
        elif fields.get("run", "").isdigit():
            # It counts repetitions.
            del fields["run"]
        if number := fields.get("pull_request"):
            # Data frames write a column with empty cells as fractions.
            if not (found := re.fullmatch("#?([0-9]{1,9})(?:[.,]0)?", number)):
                raise self._table.cell_error(self._identity["pull_request"], number, "is not a number")
            fields["pull_request"] = int(found[1])
        return tuple((role, value) for role, value in fields.items() if value)

    def dates(self, row: GridRow) -> dict[str, Any]:
        return {role: moments[row.cells[at]] for role, (at, moments) in self._dates.items() if row.cells[at]}


def take_environments(
    tables: Sequence[tuple[InputTable, Columns, RunGrouping]],
) -> dict[RunKey, dict[str, str]]:
    """Each run's environment, from its columns. One in which a run's rows differ is moved to the params."""
    values: dict[tuple[RunKey, str], set[str]] = defaultdict(set)
    for table, columns, grouping in tables:
        for row in table.rows if columns.environment else ():
            for index, name in columns.environment.items():
                values[grouping.key(row), name] |= {str(row.cells[index])} - {""}
    varying = {name for (_, name), cells in values.items() if len(cells) > 1}
    for _, columns, _ in tables:
        columns.params |= {index: name for index, name in columns.environment.items() if name in varying}
    environments: dict[RunKey, dict[str, str]] = defaultdict(dict)
    for (key, name), cells in values.items():
        if cells and name not in varying:
            environments[key][name] = cells.pop()
    return environments


def check_commits(table: InputTable, index: int, *, lengths_vary: bool) -> None:
    """Refuse cells that are no commit ids, above all those that a spreadsheet has turned into numbers."""
    commits = dict.fromkeys(table.column(index))
    lengths = Counter(len(commit) for commit in commits if commit and not commit.isdigit())
    usual = next(iter(lengths)) if len(lengths) == 1 and lengths.total() > 1 and not lengths_vary else None
    for commit in commits:
        # A number loses its leading zeros, and `123e45` swells. Either way its length gives it away.
        resized = commit.isdigit() and usual not in (None, len(commit))
        if (
            resized
            or _ROUNDED.fullmatch(commit)
            or (isinstance(commit, WorkbookNumber) and len(commit) > _DIGITS_KEPT)
        ):
            cause = "is a commit id that a spreadsheet turned into a number; format the column as text"
            raise table.cell_error(index, commit, f"{cause}, and enter the id again")
        if not COMMIT_ID.fullmatch(commit) and (commit or len(commits) > 1):
            raise table.cell_error(index, commit, "is not a commit id of 6 to 64 hex digits")


def oldest_first(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The runs sorted by date if every one has a date, and otherwise in the table's order."""
    for role in _DATES:
        if all(role in run for run in runs):
            moments = [run[role] for run in runs]
            # Commits of one day keep their order in a table that has the newest on top.
            falling = len(set(moments)) > 1 and moments == sorted(moments, reverse=True)
            return runs[::-1] if falling else sorted(runs, key=lambda run: run[role])
    return runs
