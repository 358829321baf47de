"""Whole items as one chat or space may see them: what the tools show a model."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from backstory.base.entry import Entry
from backstory.base.errors import BackstoryError, NotFound
from backstory.base.files import file_key
from backstory.base.index.database import Database
from backstory.base.text import caseless, squeeze
from backstory.kinds.kind import Kind, Place, space_name
from backstory.work.recall.veil import Veil
from backstory.work.store import Store
from backstory.work.turn.choices import load_choices

T = TypeVar("T")
PATIENCE = 20
"""Seconds that a call waits for a scan of the folders. Hosts give up on a tool after about a minute."""


class Shown(NamedTuple):
    id: str
    lines: list[str]
    start: int = 1
    """The line at which the id points."""


class Match(NamedTuple):
    id: str
    line: int
    text: str
    column: int


def place_of(store: Store, chat: str, space: str) -> Place:
    """A chat is in the space that its turns are in, even if a tool call does not say so."""
    if not chat:
        return Place(None, space_name(space))
    if (chosen := load_choices(store.home, chat).space) is not None:
        return Place(chat, chosen)
    return Place(chat, space_name(space) or store.ledger.memo(chat, "space", str) or "")


class View:
    """For one tool call. What belongs elsewhere is not refused but absent, so that not even its existence shows."""

    def __init__(self, store: Store, place: Place) -> None:
        self.store, self.place = store, place

    @cached_property
    def is_complete(self) -> bool:
        """Asking waits for the index, which a server that has just started is still bringing up to date.

        Once embedding has outlasted a call's wait, later calls do not wait for it until it has caught up.
        """
        library, outlasted = self.store.library, self.store.part("embedding outlasted a wait", threading.Event)
        complete = (outlasted.is_set() and library.settle(0)) or library.settle(PATIENCE)
        if library.run(lambda index: index.vectors.waiting()):
            outlasted.set()
        else:
            outlasted.clear()
        return complete

    def locate(self, id: str) -> tuple[Kind, str]:
        """The kind and the full id."""
        with contextlib.suppress(NotFound):
            kind, key = self.store.locate(id)
            full = kind.resolve(key) or ""
            if kind is self.store.notes or self._first_entry(full):
                return kind, full
        raise NotFound(f"Nothing has the id “{id}”. Take an id from recall or browse.")

    def show(self, id: str) -> Shown:
        kind, full = self.locate(id)
        entry = None if kind is self.store.notes else self._first_entry(full)
        return self._show(kind, full, entry)

    def items(self, name: str, start: int = 0, limit: int = -1) -> list[Entry]:
        """The first entry of each item of a kind, the latest item first."""
        found = self._ask(lambda database: database.items(name, file_key(self.place.space), start, limit))
        return [first for first, _ in found if self._shows(first)]

    def counts(self) -> Counter[str]:
        """Of the items of each kind. Only facts can be hidden by anything but their space."""
        counts = self._ask(lambda database: database.counts(file_key(self.place.space)))
        return Counter(counts | {"fact": sum(not fact.overridden for fact in self.store.facts.visible(self.place))})

    def find(self, text: str, names: Sequence[str] = ()) -> Iterator[Match]:
        """Each line that holds the text, in any letter case. Notes come first, and the long archive last."""
        wanted = caseless(text)
        kinds = sorted(self.store.kinds, key=lambda kind: (kind is not self.store.notes, kind is self.store.chats))
        for kind in kinds:
            for entry in (e for name in kind.names if name in names or not names for e in self.items(name)):
                with contextlib.suppress(BackstoryError, OSError):  # It was removed meanwhile.
                    # Veiling is slow, so it is kept for the few items that hold the text at all.
                    if wanted in caseless(kind.read(entry.item.partition(":")[2])):
                        lines = self._show(kind, entry.item, entry).lines
                        yield from _matches(entry.item, lines, wanted)

    def title(self, entry: Entry) -> str:
        """A chat may be called by its first words."""
        return self._veil.lift(entry.title, entry)

    @cached_property
    def _veil(self) -> Veil:
        return self.store.library.run(lambda index: self.store.veil(index, self.place))

    def _first_entry(self, id: str) -> Entry | None:
        """None if the item is not for this place. What follows `#` may name a part of it."""
        entry = self._indexed(id) or self._indexed(id.rpartition("#")[0])
        return entry if entry and self._shows(entry) else None

    def _indexed(self, item: str) -> Entry | None:
        return next(iter(self._ask(lambda database: database.entries("item", [item], limit=1))), None)

    def _ask(self, question: Callable[[Database], T]) -> T:
        _ = self.is_complete
        return self.store.library.run(lambda index: question(index.database))

    def _shows(self, entry: Entry) -> bool:
        """A fact that another overrides here does not."""
        return self._veil.admits(entry) and (entry.kind != "fact" or bool(self.title(entry)))

    def _show(self, kind: Kind, id: str, entry: Entry | None) -> Shown:
        if entry and kind is self.store.chats:
            return self._show_chat(id, entry)
        text = kind.read(id.partition(":")[2]).removesuffix("\n")
        return Shown(id, self._veiled(text, entry) if entry and kind is not self.store.notes else text.split("\n"))

    def _show_chat(self, id: str, first: Entry) -> Shown:
        """Without tool calls and their results, which can hold what was private to that chat."""
        chats = self.store.chats
        lines, start = [f"# {self.title(first)}"], 1
        for entry in chats.entries(chats.path(first.item.removeprefix("chat:"))):
            if id == f"{entry.item}#{entry.line}":
                start = len(lines) + 2
            lines += ["", f"{entry.speaker} ({entry.date[:16].replace('T', ' ')}):", *self._veiled(entry.text, entry)]
        return Shown(first.item, lines, start)

    def _veiled(self, text: str, entry: Entry) -> list[str]:
        """A line with nothing to hide keeps its spacing."""
        lift = self._veil.lift
        return [line if (shown := lift(line, entry)) == squeeze(line) else shown for line in text.split("\n")]


def _matches(id: str, lines: list[str], wanted: str) -> Iterator[Match]:
    """The text may run over several lines; a match is given at its first."""
    text = caseless("\n".join(lines))
    number, start, at = 0, 0, text.find(wanted)
    while at >= 0:
        number += text.count("\n", start, at)
        yield Match(id, number + 1, lines[number], at - text.rfind("\n", 0, at) - 1)
        start, end = at, text.find("\n", at)
        at = text.find(wanted, end + 1) if end >= 0 else -1
