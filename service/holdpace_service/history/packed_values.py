"""A run's values as stored: one row for each block of 128 series ids, with ten bytes a value.

A comparison reads all series of a hundred runs, and a chart one series of all. Blocks make both few rows.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from holdpace.schema import Status
from holdpace.statistics.robust import Floats, Ints

BLOCK_SIZE = 128
GATED, DISTURBED = 1, 2
# The value in a series of failures is an index of this. New statuses go at the end.
STATUSES: tuple[Status, ...] = get_args(Status)
_ENTRY = struct.Struct("<BBd")
_ENTRIES = np.dtype([("offset", "u1"), ("flags", "u1"), ("value", "<f8")])


class Entries(NamedTuple):
    """Parallel arrays, with an item for each stored value."""

    runs: Ints
    series: Ints
    flags: Ints
    values: Floats


def pack(run_id: int, entries: Iterable[tuple[int, int, float]]) -> list[dict[str, Any]]:
    """Rows of `points`, from each value's series id, flags and number."""
    blocks: dict[int, list[bytes]] = defaultdict(list)
    for series_id, flags, value in entries:
        blocks[series_id // BLOCK_SIZE].append(_ENTRY.pack(series_id % BLOCK_SIZE, flags, value))
    return [{"run_id": run_id, "block": block, "packed": b"".join(own)} for block, own in blocks.items()]


def unpack(rows: Sequence[Sequence[Any]]) -> Entries:
    """From rows of a number for the run, the block and its bytes."""
    runs, blocks, packed = zip(*rows, strict=True) if rows else ((), (), ())
    counts = np.fromiter(map(len, packed), np.intp) // _ENTRY.size
    entries = np.frombuffer(b"".join(packed), _ENTRIES)
    series = np.repeat(np.array(blocks, np.intp) * BLOCK_SIZE, counts)
    series += entries["offset"]
    return Entries(np.repeat(np.array(runs, np.intp), counts), series, entries["flags"], entries["value"])
