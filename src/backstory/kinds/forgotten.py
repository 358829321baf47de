"""What the user took back, so that it does not return by another way. Only digests are kept."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import msgspec

from backstory.base.files import digest, file_key, read_bytes, stamp
from backstory.base.home import Change, Home
from backstory.base.text import sentences, terms

_ABOUT_SOMEONE = re.compile(r"\b(?:i|my|me|we|our|you|your|user)\b", re.IGNORECASE)


class Tombstone(msgspec.Struct, frozen=True, omit_defaults=True):
    item: str
    """The digest of its id."""
    time: datetime
    value: frozenset[str] = frozenset()
    """For a fact, the digests of its value's terms."""
    label: frozenset[str] = frozenset()
    space: str | None = None
    """The space, or the chat, to which the fact was confined."""
    owner: str = ""
    replaced: bool = False
    """It was true once, so other things that were said about its value still are."""

    def applies_in(self, space: str, *chats: str) -> bool:
        return self.space in (None, file_key(space)) and self.owner in ("", *map(file_key, chats))

    def is_named_in(self, sentence: str) -> bool:
        return bool(self.value) and self.value <= veiled(terms(sentence))

    def is_stated_by(self, sentence: str, held: frozenset[str], summary: bool) -> bool:
        """`held` are the digests of the sentence's terms."""
        if not self.value <= held:
            return False
        if self.label & held or len(self.value) > 2:
            return True
        is_all_it_says = len(held - self.value) <= 2
        return (is_all_it_says or summary or not self.replaced) and bool(summary or _ABOUT_SOMEONE.search(sentence))


@lru_cache(maxsize=20_000)
def _veil(term: str) -> str:
    return digest(term, size=4)


def veiled(words: Iterable[str]) -> frozenset[str]:
    return frozenset(map(_veil, words))


def file_id(path: Path, content: bytes) -> str:
    """For a tombstone that keeps a purged file from coming back with a backup."""
    return f"file:{digest(path.parent.name, path.name, content)}"


class Forgotten:
    def __init__(self, home: Home) -> None:
        self.path = home.state / "forgotten.jsonl"
        self._stamp = ""
        self._tombstones: dict[str, Tombstone] = {}
        self._by_term: dict[str, list[Tombstone]] = {}

    def __contains__(self, id: str) -> bool:
        return digest(id) in self.all()

    def all(self) -> dict[str, Tombstone]:
        if (current := stamp(self.path)) != self._stamp:
            tombstones = msgspec.json.Decoder(Tombstone).decode_lines(read_bytes(self.path) or b"")
            by_term: dict[str, list[Tombstone]] = {}
            for tombstone in tombstones:
                if tombstone.value:
                    by_term.setdefault(min(tombstone.value), []).append(tombstone)
            self._tombstones, self._by_term = {tombstone.item: tombstone for tombstone in tombstones}, by_term
            self._stamp = current
        return self._tombstones

    def touches(self, text: str) -> bool:
        """A quick test: if not, no sentence of the text states a fact that was taken back. Call `all` first."""
        return bool(self._by_term) and not self._by_term.keys().isdisjoint(map(_veil, terms(text)))

    def stated_in(self, sentence: str, date: str, summary: bool = False) -> list[Tombstone]:
        """The facts that a sentence states and that were taken back after it was said. Call `all` first."""
        if not self._by_term:
            return []
        held = veiled(terms(sentence))
        return [
            tombstone
            for term in held
            for tombstone in self._by_term.get(term, ())
            if tombstone.is_stated_by(sentence, held, summary) and _is_before(date, tombstone.time)
        ]

    def purify(self, summary: str, made: str) -> str:
        """A summary without the sentences that state what was taken back since it was made."""
        self.all()
        return "".join(s for s in sentences(summary) if not self.stated_in(s, made, summary=True)).strip()

    def add(
        self,
        change: Change,
        id: str,
        value: Iterable[str] = (),
        label: Iterable[str] = (),
        space: str | None = None,
        owner: str = "",
        replaced: bool = False,
    ) -> None:
        tombstone = Tombstone(
            digest(id), datetime.now().astimezone(), veiled(value), veiled(label), space, owner, replaced
        )
        change.write(self.path, self._without(change, id) + msgspec.json.encode(tombstone) + b"\n", by_line=True)

    def discard(self, change: Change, id: str) -> None:
        if id in self:
            change.write(self.path, self._without(change, id), by_line=True)

    def _without(self, change: Change, id: str) -> bytes:
        key = digest(id).encode()
        return b"".join(line for line in (change.read(self.path) or b"").splitlines(keepends=True) if key not in line)


def _is_before(date: str, time: datetime) -> bool:
    try:
        return datetime.fromisoformat(date).astimezone() <= time
    except (ValueError, OverflowError, OSError):
        return True
