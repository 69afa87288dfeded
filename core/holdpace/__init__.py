"""Catch performance regressions in GPU code.

The names in `__all__` are the public Python interface. The modules behind them may move.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from holdpace.comparison import Comparison, Row, compare
    from holdpace.errors import HoldpaceError
    from holdpace.files import read_runs
    from holdpace.schema import Metric, Result, Run

__all__ = ["Comparison", "HoldpaceError", "Metric", "Result", "Row", "Run", "compare", "read_runs"]

_HOMES = {
    "Comparison": "comparison",
    "HoldpaceError": "errors",
    "Metric": "schema",
    "Result": "schema",
    "Row": "comparison",
    "Run": "schema",
    "compare": "comparison",
    "read_runs": "files",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `holdpace --help` does not pay for pydantic.
    if name not in _HOMES:
        raise AttributeError(f"module 'holdpace' has no attribute {name!r}")
    return getattr(import_module(f"holdpace.{_HOMES[name]}"), name)
