"""The stored form of a run's values: one row for each block of 128 series ids, with ten bytes a value.

A comparison reads all series of a hundred runs, and a chart reads one series of all runs. With blocks,
both read few rows.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from holdpace.schema import Status
from holdpace.statistics.robust import Floats, Ints

BLOCK_SIZE = 128
# The bits of an entry's flags.
GATED, DISTURBED = 1, 2
# A series of failures stores these codes as its values. Databases hold them: never change or reuse one.
STATUS_CODES: dict[Status, int] = {
    "ok": 0,
    "wrong_output": 1,
    "out_of_memory": 2,
    "compile_error": 3,
    "kernel_error": 4,
    "crash": 5,
    "timeout": 6,
    "setup_error": 7,
    "skipped": 8,
}
STATUS_OF_CODE = {code: status for status, code in STATUS_CODES.items()}
_ENTRY = struct.Struct("<BBd")
_ENTRIES = np.dtype([("offset", "u1"), ("flags", "u1"), ("value", "<f8")])


class Entries(NamedTuple):
    """Parallel arrays, with an item for each stored value."""

    runs: Ints
    series: Ints
    flags: Ints
    values: Floats


def pack(run_id: int, entries: Iterable[tuple[int, int, float]]) -> list[dict[str, Any]]:
    """Pack a run's entries, each a series id, its flags and its value, into rows of the `points` table."""
    blocks: dict[int, list[bytes]] = defaultdict(list)
    for series_id, flags, value in entries:
        blocks[series_id // BLOCK_SIZE].append(_ENTRY.pack(series_id % BLOCK_SIZE, flags, value))
    return [{"run_id": run_id, "block": block, "packed": b"".join(own)} for block, own in blocks.items()]


def unpack(rows: Sequence[Sequence[Any]]) -> Entries:
    """Unpack rows that each hold a number for the run, a number for the block, and the block's bytes."""
    runs, blocks, packed = zip(*rows, strict=True) if rows else ((), (), ())
    counts = np.fromiter(map(len, packed), np.intp) // _ENTRY.size
    entries = np.frombuffer(b"".join(packed), _ENTRIES)
    series = np.repeat(np.array(blocks, np.intp) * BLOCK_SIZE, counts)
    series += entries["offset"]
    return Entries(np.repeat(np.array(runs, np.intp), counts), series, entries["flags"], entries["value"])
