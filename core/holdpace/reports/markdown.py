"""A comparison as GitHub-flavoured Markdown that always fits one comment."""

import re

from holdpace.comparison import Comparison
from holdpace.comparison.table import split_quoted
from holdpace.reports.layout import VERDICT_SYMBOLS, Line, Section, lay_out
from holdpace.reports.numbers import ABSENT
from holdpace.text import count

# GitHub takes 65,536 characters in a comment and 65,535 bytes in a check's summary.
MAX_BYTES = 60_000
_NOTES_SHOWN = 5
_ROOM_FOR_LAST_LINES = 1000


def render_markdown(comparison: Comparison) -> str:
    report = lay_out(comparison)
    blocks = [
        f"### {VERDICT_SYMBOLS[report.verdict]} {_prose(report.headline)}",
        _prose(" ".join(report.facts)),
    ]
    blocks += [f"> {_prose(note)}" for note in report.notes[:_NOTES_SHOWN]]
    if len(report.notes) > _NOTES_SHOWN:
        blocks.append(f"> And {count(len(report.notes) - _NOTES_SHOWN, 'more note')}.")

    room = MAX_BYTES - _ROOM_FOR_LAST_LINES - sum(map(_size, blocks))
    left_out = 0
    for section in report.sections:
        # Once a row is left out, so is every milder one.
        rows = [] if left_out else _rows_that_fit(section, room - _size(_table(section, [])))
        left_out += len(section.lines) - len(rows)
        if rows:
            blocks.append(_table(section, rows))
            room -= _size(blocks[-1])
    if left_out:
        blocks.append(
            f"Left out to fit a comment: {count(left_out, 'more row')}, none worse than those shown."
        )
    return "\n\n".join([*blocks, report.rule]) + "\n"


def code_span(text: str) -> str:
    """Only in a code span is text safe from becoming a mention, a reference, HTML or emphasis."""
    if not text.strip():
        return ""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if text[0] in "` " or text[-1] in "` " else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _prose(note: str) -> str:
    return "".join(code_span(piece) if is_users else piece for piece, is_users in split_quoted(note))


def _size(block: str) -> int:
    return len(block.encode()) + len("\n\n")


def _rows_that_fit(section: Section, room: int) -> list[str]:
    rows = []
    for row in map(_row, section.lines):
        room -= _size(row)
        if room < 0:
            break
        rows.append(row)
    return rows


def _row(line: Line) -> str:
    cells = (
        f"{code_span(line.test)} {code_span(line.details)}",
        line.batch if re.fullmatch(f"[0-9]{{1,6}}|{ABSENT}", line.batch) else code_span(line.batch),
        line.new,
        line.old,
        code_span(line.unit),
        line.difference,
        *line.certainty,
        f"{line.symbol} {line.flag} {code_span(line.message)}",
    )
    # A pipe ends a cell even inside a code span.
    return "| " + " | ".join(cell.strip().replace("|", r"\|") for cell in cells) + " |"


def _table(section: Section, rows: list[str]) -> str:
    alignment = "|:--|--:|--:|--:|:--|" + "--:|" * (len(section.columns) - 6) + ":--|"
    table = "\n".join([f"| {' | '.join(section.columns)} |", alignment, *rows])
    if section.folded:
        return f"<details><summary>{section.title}</summary>\n\n{table}\n\n</details>"
    return f"**{section.title}**\n\n{table}"
