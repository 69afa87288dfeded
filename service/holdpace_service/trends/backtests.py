"""Backtests: replaying stored series to see how each rule would have done."""

from holdpace.api.trends import RuleScore, TestbedBacktest
from holdpace.statistics.backtest import BacktestSeries, Score, backtest
from holdpace_service.history.queries import StoredSeries


def backtest_testbed(testbed: str, series: list[StoredSeries], max_looks: int) -> TestbedBacktest:
    """Score the learned and the fixed rule on one testbed's series."""
    positions = sorted({point.run.position for each in series for point in each.points})
    aligned = []
    for each in series:
        values = {point.run.position: point.value for point in each.points}
        aligned.append(BacktestSeries([values.get(position) for position in positions], each.key.better))
    found = backtest(aligned, max_looks)
    return TestbedBacktest(
        testbed=testbed,
        series=found.series,
        tables=found.tables,
        rows=found.rows,
        left_out=found.left_out,
        points_needed=found.points_needed,
        learned=_shares(found.learned),
        fixed=_shares(found.fixed),
    )


def _shares(score: Score) -> RuleScore:
    return RuleScore(
        false_tables=score.false_tables.share,
        false_rows=score.false_rows.share,
        caught={f"{size:.0%}": caught.share for size, caught in score.caught.items()},
    )
