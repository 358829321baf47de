"""One page of a long list."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")
SIZE = 40


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    number: int
    more: bool
    total: int | None = None
    """None where counting would mean reading everything."""

    @property
    def start(self) -> int:
        return (self.number - 1) * SIZE

    @property
    def last(self) -> int:
        return _last(self.total or 0)


def _last(total: int) -> int:
    return max(1, math.ceil(total / SIZE))


def page_of(items: Sequence[T], number: int, holding: int | None = None) -> Page[T]:
    """A number past the end gives the last page. `holding`, a position in the list, chooses the page instead."""
    number = min(number if holding is None else holding // SIZE + 1, _last(len(items)))
    return Page(items[(number - 1) * SIZE : number * SIZE], number, number * SIZE < len(items), len(items))


def page_from(items: Iterable[T], number: int) -> Page[T]:
    """Reads no further than it must."""
    page = page_of(list(islice(items, number * SIZE + 1)), number)
    return Page(page.items, page.number, page.more)
