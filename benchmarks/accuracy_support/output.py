"""Scores as the Markdown tables that docs/figures.md shows."""

from collections.abc import Iterable, Sequence


def percent(hits: Sequence[bool]) -> str:
    """The share of true values. It reads 0% or 100% only if it is exactly that."""
    if not hits:
        return "no data"
    share = 100 * hits.count(True) / len(hits)
    if share in (0, 100) or 10 <= share < 99:
        return f"{share:.0f}%"
    return f"{min(max(share, 0.1), 99.9):.1f}%"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is computed."""
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
