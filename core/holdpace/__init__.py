"""Catch performance regressions in GPU code.

The names in `__all__` are the public Python interface. The modules behind them may move.
"""

from typing import TYPE_CHECKING

from holdpace.lazy import lazy_names

if TYPE_CHECKING:
    from holdpace.comparison import Comparison, Row, compare
    from holdpace.errors import HoldpaceError
    from holdpace.files import read_runs
    from holdpace.schema import Metric, Result, Run

__all__ = ["Comparison", "HoldpaceError", "Metric", "Result", "Row", "Run", "compare", "read_runs"]

__getattr__ = lazy_names(
    __name__,
    Comparison="comparison",
    HoldpaceError="errors",
    Metric="schema",
    Result="schema",
    Row="comparison",
    Run="schema",
    compare="comparison",
    read_runs="files",
)
