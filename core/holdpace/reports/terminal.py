"""A comparison in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from holdpace.comparison import Comparison, Outcome
from holdpace.comparison.table import split_quoted
from holdpace.reports.layout import Section, lay_out

_VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "incomplete": "bold yellow"}
_OUTCOME_STYLES: dict[Outcome | None, str] = {
    "broken": "red",
    "regressed": "red",
    "still_broken": "red",
    "missing": "yellow",
    "incomparable": "yellow",
    "unsure": "yellow",
    "improved": "green",
    "fixed": "green",
}
# Folding so few rows would save no scrolling.
_TOO_FEW_TO_FOLD = 5


def plain_console(*, stderr: bool = False) -> Console:
    """A console that reads no markup in text, and does not wrap rows that go to a file or a pipe."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 2000
    return console


def plain_table(*columns: str, numeric: tuple[int, ...]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, column in enumerate(columns):
        is_number = index in numeric
        table.add_column(column, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    return table


def prose(note: str) -> Text:
    return Text.assemble(*((piece, "bold" if is_users else "") for piece, is_users in split_quoted(note)))


def print_comparison(comparison: Comparison, console: Console, *, unfold: bool = False) -> None:
    report = lay_out(comparison)
    console.print(prose(report.headline), style=_VERDICT_STYLES[report.verdict])
    for note in report.facts + report.notes:
        console.print(prose(note))
    for section in report.sections:
        console.print()
        if section.folded and not unfold and len(section.lines) > _TOO_FEW_TO_FOLD:
            console.print(f"{section.title}: folded; --all shows them", style="dim")
        else:
            _print_section(section, console)
    console.print(f"\n{report.rule}", style="dim")


def _print_section(section: Section, console: Console) -> None:
    style = _OUTCOME_STYLES.get(section.kind, "")
    table = plain_table(*section.columns, numeric=(1, 2, 3, *range(5, len(section.columns) - 1)))
    for line in section.lines:
        test = Text.assemble(line.test, (f" {line.details}".rstrip(), "dim"))
        flag = Text.assemble((line.flag, style), f": {line.message}" if line.message else "")
        values = line.batch, line.new, line.old, line.unit
        table.add_row(test, *values, Text(line.difference, style), *line.certainty, flag)
    console.print(section.title, style=f"bold {style}")
    console.print(table)
