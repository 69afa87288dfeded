"""Reading the table of the MIGraphX performance bot, whose new and old rates are two runs."""

import re
from dataclasses import replace

from holdpace.importers.tables.grid import GridRow, InputTable

_RATE = re.compile(r"(?:rate[ _](new|old)|(new|old)[ _]rate)\W*([0-9a-f]{6,64})?\W*", re.IGNORECASE)
# The bot's own judgement.
_JUDGEMENTS = ("diff", "compare", "status")


def as_two_runs(table: InputTable) -> InputTable | None:
    """The same table with a row for each side, the old first. None if it is not the bot's."""
    rates = {
        (found[1] or found[2]).lower(): (index, found[3] or "")
        for index, heading in enumerate(table.headings)
        if (found := _RATE.fullmatch(heading))
    }
    if len(rates) != 2:
        return None
    kept = [
        index
        for index, heading in enumerate(table.headings)
        if heading.lower() not in _JUDGEMENTS and not _RATE.fullmatch(heading)
    ]
    rows = [
        GridRow(
            row.number,
            [*(row.cells[index] for index in kept), row.cells[rates[side][0]], side, rates[side][1]],
        )
        for side in ("old", "new")
        for row in table.rows
    ]
    headings = [*(table.headings[index] for index in kept), "rate (inferences/s)", "run", "commit"]
    return replace(table, headings=headings, rows=rows)
