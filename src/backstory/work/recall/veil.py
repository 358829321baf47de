"""Keeps what was forgotten, or belongs elsewhere, from coming back inside other text."""

from functools import cached_property

from backstory.base.entry import Entry
from backstory.base.files import digest, file_key, stamp
from backstory.base.index.database import Database
from backstory.base.text import sentences, squeeze, terms
from backstory.kinds.facts import Facts
from backstory.kinds.forgotten import Forgotten
from backstory.kinds.kind import Place


class Veil:
    """For one search. Without a place it is the owner's view, in which their own words always show."""

    def __init__(self, database: Database, facts: Facts, forgotten: Forgotten, place: Place | None) -> None:
        self._database, self._facts, self._forgotten, self._place = database, facts, forgotten, place
        self._shown: dict[str, bool] = {}
        self._has_tombstones = bool(place and forgotten.all())

    def lift(self, text: str, entry: Entry) -> str:
        """The part of a passage that may be shown, on one line."""
        if entry.kind == "fact":
            return squeeze(text) if self._shows(entry.item) else ""
        hidden = {term for item, echoed in entry.echoes.items() if not self._shows(item) for term in echoed}
        may_be_taken_back = self._has_tombstones and entry.kind in ("chat", "learned")
        if not hidden and not (may_be_taken_back and self._forgotten.touches(text)):
            return squeeze(text)
        kept = (s for s in sentences(text) if hidden.isdisjoint(terms(s)) and not self._was_taken_back(s, entry))
        return squeeze("".join(kept))

    def state(self) -> str:
        """While this stays the same, so does all that could be shown."""
        removed = self._database.born, self._database.query("SELECT max(id) FROM removed")
        return digest(repr((removed, self._place, sorted(self._facts_in_force), stamp(self._forgotten.path))))

    def admits(self, entry: Entry) -> bool:
        place = self._place
        return not place or (
            entry.space in (None, file_key(place.space)) and entry.owner in ("", file_key(place.chat or ""))
        )

    @cached_property
    def _facts_in_force(self) -> set[str]:
        return {fact.id for fact in self._facts.visible(self._place or Place()) if not fact.overridden}

    def _shows(self, item: str) -> bool:
        if self._place and item.startswith("fact:"):
            return item in self._facts_in_force
        if item not in self._shown:
            self._shown[item] = any(map(self.admits, self._database.entries("item", [item], limit=1)))
        return self._shown[item]

    def _was_taken_back(self, sentence: str, entry: Entry) -> bool:
        if not self._place:
            return False
        chats = self._place.chat or "", entry.item.removeprefix("chat:")
        return any(t.applies_in(self._place.space, *chats) for t in self._forgotten.stated_in(sentence, entry.date))
