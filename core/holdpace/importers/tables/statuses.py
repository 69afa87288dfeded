"""Reading words such as `failed` or `OOM`, which stand in a table where a number would."""

import re
from functools import lru_cache
from typing import get_args

from holdpace.importers.tables.headings import word_of
from holdpace.schema import Status

_SPELLINGS: dict[Status, str] = {
    "ok": "pass passed success succeeded done completed valid",
    "skipped": "_ \u2013 \u2014 n/a na #n/a none null skip not_run unsupported",
    "out_of_memory": "oom cuda_oom",
    "timeout": "timed_out time_out",
    "wrong_output": "wrong incorrect mismatch invalid",
    "crash": "fail failed failure error err crashed segfault aborted killed dnf",
}
_STATUS_OF: dict[str, Status] = {
    word: status for status in get_args(Status) for word in (status, *_SPELLINGS.get(status, "").split())
}
_NOT_A_NUMBER = re.compile(
    r"[-+]?(nan|inf|infinity|∞)%?|#(div/0!|value!|ref!|num!|name\?|null!)", re.IGNORECASE
)


def is_not_a_number(cell: str) -> bool:
    """Whether a cell is NaN, infinity or a spreadsheet's error such as `#DIV/0!`."""
    return bool(_NOT_A_NUMBER.fullmatch(cell))


@lru_cache(maxsize=256)
def status_in(cell: str) -> Status | None:
    """The status that a cell stands for, or None if it is no known word."""
    if not cell:
        return "skipped"
    if is_not_a_number(cell):
        return "crash"
    # As in "failed: no such device".
    return _STATUS_OF.get(word_of(re.split("[:(]", cell, maxsplit=1)[0]))
