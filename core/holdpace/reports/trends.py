"""What `holdpace changes` and `holdpace backtest` print."""

from rich.console import Console

from holdpace.api.trends import Backtests, Changes, Movement, RuleScore
from holdpace.params import params_text
from holdpace.percentages import ABSENT, change_text, interval_text
from holdpace.reports.numbers import in_one_unit
from holdpace.reports.terminal import plain_table, print_table
from holdpace.schema import Better
from holdpace.text import count


def print_changes(found: Changes, console: Console) -> None:
    """Print the steps and drifts that were found, one in each row."""
    console.print(f"{count(len(found.changes), 'change')} in {found.series:,} gated series.")
    if found.too_short:
        console.print(
            f"{found.too_short:,} of them have too few points in this span to be checked for drift."
        )
    columns = (
        "Kind",
        "Commits",
        "Test",
        "Testbed",
        "Before",
        "After",
        "Unit",
        "Difference",
        "Interval",
        "Flag",
    )
    table = plain_table(*columns, numeric=(4, 5, 7, 8))
    for each in found.changes:
        unit, values = in_one_unit(each.unit, each.before, each.after)
        table.add_row(
            each.kind,
            f"{each.since[:12]}..{each.commit[:12]}",
            f"{each.benchmark} {params_text(each.params)} [{each.metric}]",
            each.testbed,
            *values,
            unit,
            change_text(each.change, each.unit, _better(each)),
            interval_text(each.low, each.high, each.unit, _better(each)),
            f"{each.outcome}, but the environment changed too" if each.environment_changed else each.outcome,
        )
    if found.changes:
        print_table(table, console)


def _better(movement: Movement) -> Better:
    """The metric's direction, which the service's answer only implies."""
    rose = movement.after > movement.before
    return "higher" if rose == (movement.outcome == "improved") else "lower"


def print_backtests(found: Backtests, console: Console) -> None:
    """Print, for each testbed, how the learned-noise rule scores against a fixed threshold."""
    if not found.testbeds:
        console.print("The default branch has no history to replay.")
    for each in found.testbeds:
        if not each.rows:
            needed = f"{each.points_needed} points with no change"
            console.print(f"{each.testbed}: too short to replay; a series needs {needed}.")
            continue
        console.print(
            f"{each.testbed}: {count(each.tables, 'commit')} and {count(each.rows, 'row')} replayed, "
            f"leaving out {count(each.left_out, 'row')} at real changes."
        )
        table = plain_table(
            "", f"Learned noise, up to {count(found.max_looks, 'look')}", "Fixed 3%", numeric=(1, 2)
        )
        learned, fixed = _figures(each.learned), _figures(each.fixed)
        for name in learned:
            table.add_row(name, learned[name], fixed[name])
        print_table(table, console)


def _figures(score: RuleScore) -> dict[str, str]:
    shares = {"Clean commits flagged": score.false_tables, "Clean rows flagged": score.false_rows}
    shares |= {f"{size} slowdowns caught": share for size, share in score.caught.items()}
    return {name: ABSENT if share is None else f"{share:.1%}" for name, share in shares.items()}
