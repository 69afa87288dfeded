"""Splitting long lists into pages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Query

Item = TypeVar("Item")
PageNumber = Annotated[int, Query(ge=1, le=10**6)]


@dataclass(frozen=True)
class Paging:
    """One page of a list of `total` items.

    Asking for a page past the end gives the last one, so a shared link still works after the list shrinks.
    """

    total: int
    asked: int
    size: int = 50

    @property
    def pages(self) -> int:
        return max(1, math.ceil(self.total / self.size))

    @property
    def number(self) -> int:
        return min(self.asked, self.pages)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.start + self.size, self.total)

    def of(self, items: Sequence[Item]) -> Sequence[Item]:
        """The items on this page."""
        return items[self.start : self.end]
