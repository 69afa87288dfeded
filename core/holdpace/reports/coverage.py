"""Which coverage rows a report shows, and how it labels them."""

from holdpace import coverage
from holdpace.comparison import Row
from holdpace.params import params_text

_FILES_UNFOLDED = 10


def arrange(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Split coverage rows into those shown at once and those folded away.

    The first are the totals and the files whose changed lines ran least. The second are the other files with
    changed lines or changed coverage.
    """
    # Changed lines that only the base reports belong to an earlier change.
    rows = [row for row in rows if row.benchmark == coverage.WHOLE or row.head is not None]
    totals = [row for row in rows if coverage.FILE not in row.params]
    totals.sort(key=lambda row: (not row.gated, row.benchmark == coverage.CHANGED))
    files = [row for row in rows if coverage.FILE in row.params and row.metric == coverage.LINES]
    missing = sorted(
        (row for row in files if row.benchmark == coverage.CHANGED), key=lambda row: row.head or 0
    )
    moved = [row for row in files if row.benchmark == coverage.WHOLE and row.head != row.base]
    moved.sort(key=lambda row: (points(row) is None, points(row) or 0))
    return totals + missing[:_FILES_UNFOLDED], missing[_FILES_UNFOLDED:] + moved


def points(row: Row) -> float | None:
    """The change in percentage points, or None if the row has no base to compare with."""
    if row.head is None or row.base is None or row.benchmark == coverage.CHANGED:
        return None
    return row.head - row.base


def label(row: Row) -> tuple[str, str]:
    """The row's name and its details, such as ("all lines", "")."""
    others = params_text({k: v for k, v in row.params.items() if k not in (coverage.FILE, coverage.NOT_RUN)})
    if coverage.FILE in row.params:
        return str(row.params[coverage.FILE]), others
    if row.benchmark == coverage.CHANGED:
        return "changed lines", others
    return "all lines" if row.metric == coverage.LINES else "all branches", others


def flag(row: Row) -> tuple[str, str]:
    """The flag of a row that is not gated, and its message."""
    if coverage.NOT_RUN in row.params:
        return "changed lines not run", str(row.params[coverage.NOT_RUN])
    if row.benchmark == coverage.CHANGED:
        return "all ran" if row.head == 100 else "some did not run", ""
    if (difference := points(row)) is None:
        return "removed" if row.head is None else "new", ""
    if difference == 0:
        return "unchanged", ""
    return "better" if difference > 0 else "worse", ""
