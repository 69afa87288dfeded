"""A stretch of one testbed's history, as a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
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
    series: list[SeriesInfo]
    """Those with a value here, by name. `gated` is what their newest point says."""
    columns: list[HistoryRun]
    """Oldest first: the first run of each commit, and of each further environment that it has."""
    values: Floats
    """Series by columns. NaN where a series has no value."""
    runs: list[HistoryRun]
    sources: Ints
    """For each value, the index in `runs` of the first run that gave it."""


def read_window(
    connection: Connection, project: Project, testbed: str, commits: int | None, *, before: bytes = END
) -> Window:
    """All series, over the testbed's last `commits` commits (None: all) before a place."""
    runs = read_timeline(connection, project, testbed, commits, before)
    measured = [each for each in find_series(connection, project, testbed=testbed) if not each.holds_failures]
    return window_of(connection, measured, runs)


def window_of(connection: Connection, series: Sequence[SeriesInfo], runs: list[HistoryRun]) -> Window:
    """These series over these runs, which are in order and of the same testbed."""
    firsts: dict[tuple[bytes, bytes], tuple[int, HistoryRun]] = {}
    column_of = np.array(
        [firsts.setdefault((run.position, run.environment), (len(firsts), run))[0] for run in runs], np.intp
    )
    series = sorted(series)
    run, row, flags, value = read_entries(connection, series, runs)
    cell = row * len(firsts) + column_of[run]

    shape = len(series), len(firsts)
    values, sources, gated = np.full(shape, np.nan), np.zeros(shape, np.intp), np.zeros(shape, np.bool_)
    if len(runs) > len(firsts) and len(again := np.flatnonzero(np.bincount(cell)[cell] > 1)):
        max_looks = np.array([each.max_looks for each in runs])[run[again]]
        precedence = np.where(flags[again] & DISTURBED, looks.DISTURBED, looks.SOUND)
        first, counted = looks.counted_looks(cell[again], run[again], precedence, max_looks)
        middle = counted[looks.median_looks(cell[again[counted]], value[again[counted]])]
        value = value.copy()
        value[again[first]] = value[again[middle]]
        counts = np.ones(len(cell), np.bool_)
        counts[again], counts[again[first]] = False, True
        cell, run, flags, value = cell[counts], run[counts], flags[counts], value[counts]
    values.ravel()[cell], sources.ravel()[cell], gated.ravel()[cell] = value, run, flags & GATED

    present = ~np.isnan(values)
    kept = np.flatnonzero(present.any(axis=1))
    newest = gated[kept, -1 - present[kept, ::-1].argmax(axis=1)].tolist() if len(kept) else []
    listed = [
        series[at] if series[at].gated == flag else series[at]._replace(gated=flag)
        for at, flag in zip(kept.tolist(), newest, strict=True)
    ]
    if len(kept) < len(series):
        values, sources = values[kept], sources[kept]
    return Window(listed, [first for _, first in firsts.values()], values, runs, sources)


def read_entries(connection: Connection, series: Sequence[SeriesInfo], runs: Sequence[HistoryRun]) -> Entries:
    """What these runs gave these series. Both come back as indexes of the lists."""
    blocks = {block: index for index, block in enumerate({each.id // BLOCK_SIZE for each in series})}
    # Blocks are numbered afresh, so that a short table leads from an entry to its series.
    slots = [blocks[each.id // BLOCK_SIZE] * BLOCK_SIZE + each.id % BLOCK_SIZE for each in series]
    row_of = np.full(len(blocks) * BLOCK_SIZE, -1)
    row_of[slots] = np.arange(len(series))
    parts = []
    for start in range(0, len(runs) if series else 0, _RUNS_AT_ONCE):
        index_of = {run.id: index for index, run in enumerate(runs[start : start + _RUNS_AT_ONCE], start)}
        found = _read_blocks(connection, index_of, blocks)
        found = found._replace(series=row_of[found.series])
        wanted = found.series >= 0
        parts.append(found if wanted.all() else Entries._make(each[wanted] for each in found))
    if len(parts) < 2:
        return parts[0] if parts else unpack([])
    return Entries._make(map(np.concatenate, zip(*parts, strict=True)))


def _read_blocks(connection: Connection, runs: dict[int, int], blocks: dict[int, int]) -> Entries:
    """Both lead from what is stored to the number that the entries get."""
    if len(blocks) <= _MOST_BLOCKS_NAMED:
        rows = _POINTS_IN_BLOCKS.rows(connection, runs, blocks=list(blocks))
    else:
        rows = _POINTS.rows(connection, runs)
    return unpack([(runs[run], blocks[block], packed) for run, block, packed in rows if block in blocks])
