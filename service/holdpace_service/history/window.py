"""A stretch of one testbed's history, as a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, select

from holdpace.comparison import looks
from holdpace.statistics.robust import Floats, Ints
from holdpace_service.history.catalogue import SeriesInfo, find_series
from holdpace_service.history.packed_values import BLOCK_SIZE, DISTURBED, GATED, Entries, unpack
from holdpace_service.history.tables import points
from holdpace_service.projects.store import Project
from holdpace_service.runs.timeline import END, HistoryRun, read_timeline
from holdpace_service.storage.bulk import Lookup

_POINTS = Lookup(select(points), points.c.run_id)
_POINTS_IN_BLOCKS = Lookup(
    select(points).where(points.c.block.in_(bindparam("blocks", expanding=True))), points.c.run_id
)
# With more, it is quicker to read whole runs.
_MOST_BLOCKS_NAMED = 16
# A block also holds series that nobody asked for. This bounds the memory that they take.
_RUNS_AT_ONCE = 2000


@dataclass(frozen=True)
class Window:
    """The values of some series over a stretch of commits."""

    series: list[SeriesInfo]
    """Those with a value here, by name. `gated` is what their newest point says."""
    columns: list[HistoryRun]
    """Oldest first: the first run of each commit, and of each further environment that it has."""
    values: Floats
    """Series by columns. NaN where a series has no value."""
    runs: list[HistoryRun]
    sources: Ints
    """For each value, the index in `runs` of the first run that gave it."""


class _Cells(NamedTuple):
    """Stored values, each with its cell in the flattened matrix and the index of its run."""

    cell: Ints
    run: Ints
    flags: NDArray[Any]
    value: Floats


def read_window(
    connection: Connection, project: Project, testbed: str, commits: int | None, *, before: bytes = END
) -> Window:
    """Read all series over a testbed's last `commits` commits (None: all) before a position."""
    runs = read_timeline(connection, project, testbed, commits, before)
    measured = [each for each in find_series(connection, project, testbed=testbed) if not each.holds_failures]
    return window_of(connection, measured, runs)


def window_of(connection: Connection, series: Sequence[SeriesInfo], runs: list[HistoryRun]) -> Window:
    """Read these series over these runs, which must be in order and of one testbed."""
    firsts: dict[tuple[bytes, bytes], tuple[int, HistoryRun]] = {}
    columns_of_runs = []
    for each in runs:
        column, _ = firsts.setdefault((each.position, each.environment), (len(firsts), each))
        columns_of_runs.append(column)
    column_of = np.array(columns_of_runs, np.intp)
    series = sorted(series)
    run, row, flags, value = _read_entries(connection, series, runs)
    cells = _Cells(row * len(firsts) + column_of[run], run, flags, value)
    if len(runs) > len(firsts):
        cells = _one_value_a_cell(cells, runs)

    shape = len(series), len(firsts)
    values, sources, gated = np.full(shape, np.nan), np.zeros(shape, np.intp), np.zeros(shape, np.bool_)
    values.ravel()[cells.cell] = cells.value
    sources.ravel()[cells.cell] = cells.run
    gated.ravel()[cells.cell] = cells.flags & GATED

    present = ~np.isnan(values)
    kept = np.flatnonzero(present.any(axis=1))
    # A series is gated if its newest point is.
    newest = gated[kept, -1 - present[kept, ::-1].argmax(axis=1)].tolist() if len(kept) else []
    listed = [
        series[at] if series[at].gated == flag else series[at]._replace(gated=flag)
        for at, flag in zip(kept.tolist(), newest, strict=True)
    ]
    if len(kept) < len(series):
        values, sources = values[kept], sources[kept]
    return Window(listed, [first for _, first in firsts.values()], values, runs, sources)


def _one_value_a_cell(cells: _Cells, runs: Sequence[HistoryRun]) -> _Cells:
    """Where several looks share a cell, keep the first one's entry, with the median of those that count."""
    shared = np.flatnonzero(np.bincount(cells.cell)[cells.cell] > 1)
    if not len(shared):
        return cells
    cell, run, flags, value = cells.cell[shared], cells.run[shared], cells.flags[shared], cells.value[shared]
    max_looks = np.array([each.max_looks for each in runs])[run]
    precedence = np.where(flags & DISTURBED, looks.DISTURBED, looks.SOUND)
    first, counted = looks.counted_looks(cell, run, precedence, max_looks)
    middle = counted[looks.median_looks(cell[counted], value[counted])]
    values = cells.value.copy()
    values[shared[first]] = value[middle]
    kept = np.ones(len(values), np.bool_)
    kept[shared] = False
    kept[shared[first]] = True
    return _Cells(cells.cell[kept], cells.run[kept], cells.flags[kept], values[kept])


def _read_entries(
    connection: Connection, series: Sequence[SeriesInfo], runs: Sequence[HistoryRun]
) -> Entries:
    """Read what these runs gave these series. An entry names both by their index in these lists."""
    if not series or not runs:
        return unpack([])
    blocks = {block: index for index, block in enumerate({each.id // BLOCK_SIZE for each in series})}
    # Blocks are numbered afresh, so that a short table leads from an entry to its series.
    slots = [blocks[each.id // BLOCK_SIZE] * BLOCK_SIZE + each.id % BLOCK_SIZE for each in series]
    row_of = np.full(len(blocks) * BLOCK_SIZE, -1)
    row_of[slots] = np.arange(len(series))
    parts = []
    for start in range(0, len(runs), _RUNS_AT_ONCE):
        index_of = {run.id: index for index, run in enumerate(runs[start : start + _RUNS_AT_ONCE], start)}
        found = _read_blocks(connection, index_of, blocks)
        found = found._replace(series=row_of[found.series])
        wanted = found.series >= 0
        parts.append(found if wanted.all() else Entries._make(each[wanted] for each in found))
    if len(parts) == 1:
        return parts[0]
    return Entries._make(map(np.concatenate, zip(*parts, strict=True)))


def _read_blocks(connection: Connection, runs: dict[int, int], blocks: dict[int, int]) -> Entries:
    """Read and unpack blocks. `runs` and `blocks` map stored ids to the numbers that entries get."""
    if len(blocks) <= _MOST_BLOCKS_NAMED:
        rows = _POINTS_IN_BLOCKS.rows(connection, runs, blocks=list(blocks))
    else:
        rows = _POINTS.rows(connection, runs)
    return unpack([(runs[run], blocks[block], packed) for run, block, packed in rows if block in blocks])
