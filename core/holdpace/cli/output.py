"""How a command shows a comparison, and what it exits with."""

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from holdpace.comparison import Comparison

EXIT_STATUS = {"pass": 0, "fail": 1, "incomplete": 3}


class Format(StrEnum):
    terminal = "terminal"
    markdown = "markdown"
    json = "json"


class PlainFormat(StrEnum):
    terminal = "terminal"
    json = "json"


class RuleName(StrEnum):
    auto = "auto"
    threshold = "threshold"


def show(comparison: "Comparison", form: Format, unfold: bool) -> None:
    from holdpace.reports.markdown import render_markdown
    from holdpace.reports.terminal import plain_console, print_comparison

    if form is Format.json:
        print(comparison.model_dump_json(indent=2))
    elif form is Format.markdown:
        print(render_markdown(comparison), end="")
    else:
        print_comparison(comparison, plain_console(), unfold=unfold)
