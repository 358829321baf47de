"""What recall and search give back."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import msgspec

from backstory.base.entry import Entry


class Excerpt(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    item: str
    """The id of the whole chat or file."""
    text: str
    date: str
    speaker: str
    title: str
    said: str
    """The `mark` of the entry that it is taken from."""
    score: float
    """The estimated chance that the question needs it."""
    echoes: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def line(self) -> str:
        return f"{self.speaker}: {self.text}"


@dataclass(frozen=True)
class Recalled:
    excerpts: tuple[Excerpt, ...] = ()
    """Oldest first."""

    @property
    def text(self) -> str:
        return render(self.excerpts)


class Hit(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: str
    title: str
    tags: tuple[str, ...]
    score: int
    """0 to 100."""
    date: str
    description: str
    excerpt: str
    line: int


def date_line(date: str) -> str:
    return f"[{date or 'undated'}]"


def render(excerpts: Iterable[Excerpt]) -> str:
    days = groupby(excerpts, key=lambda excerpt: excerpt.date)
    return "\n".join(line for date, day in days for line in (date_line(date), *(excerpt.line for excerpt in day)))


def id_of(entry: Entry) -> str:
    return f"{entry.item}#{entry.line}" if entry.kind == "chat" else entry.item
