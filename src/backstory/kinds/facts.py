"""Facts: one a line, as `Label: value`, in `global.md` and `<chatId>_<name>.md`."""

import os
import re
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

import msgspec

from backstory.base.entry import Entry
from backstory.base.errors import BackstoryError
from backstory.base.files import decode, digest, file_key, read_text, stamp
from backstory.base.home import Change, Home
from backstory.base.text import caseless, squeeze, terms
from backstory.kinds import phrasing
from backstory.kinds.forgotten import Forgotten
from backstory.kinds.kind import OUTSIDE, STORY, Kind, Place

Scope = Literal["global", "space", "chat"]
MAX_FACT_CHARACTERS = 10_000
SPACE_PREFIX = "space."
_WHERE = {"global": "for all chats (global)", "space": "for this space", "chat": "for this chat"}


class Fact(msgspec.Struct, frozen=True, dict=True):
    id: str
    text: str
    label: str
    value: str
    scope: Scope
    owner: str
    """The chat or space that it belongs to, as file names spell it."""
    file: str
    overridden: bool = False

    @cached_property
    def key(self) -> str:
        """Facts with one key contradict each other, so only one is in force."""
        label = squeeze(self.label.casefold())
        return label if label and not phrasing.holds_several(label) else _plain(self.text)

    @cached_property
    def confined_to(self) -> tuple[str | None, str]:
        """The only space and the only chat that see it."""
        if self.scope == "global":
            return "" if phrasing.is_about_ai(phrasing.unformatted(self.text)) else None, ""
        return (self.owner, "") if self.scope == "space" else (None, self.owner)


class Saved(NamedTuple):
    fact: Fact
    replaced: list[Fact]
    new: bool

    def __str__(self) -> str:
        where = _WHERE[self.fact.scope]
        replaced = "".join(f", replacing “{fact.text}”" for fact in self.replaced)
        return f"{'Saved' if self.new else 'Already saved'} {where}: “{self.fact.text}”{replaced}."


class Facts(Kind):
    names = ("fact",)

    def __init__(self, home: Home, forgotten: Forgotten) -> None:
        super().__init__(home)
        self._forgotten = forgotten

    @property
    def folder(self) -> Path:
        return self.home.memories

    def folders(self) -> list[Path]:
        return [self.folder]

    def files(self) -> Iterator[str]:
        return (str(self.folder / name) for name in self._names())

    def owns(self, path: Path) -> bool:
        return path.parent == self.folder and path.suffix.lower() == ".md"

    def entries(self, path: Path) -> list[Entry]:
        changed = _changed(path)
        return [
            Entry(
                item=fact.id,
                text=fact.text,
                heading=phrasing.as_asked(fact.label),
                title=fact.text,
                date=changed,
                space=space,
                owner=owner,
            )
            for fact in _mark_overridden(facts_in(path))
            for space, owner in [fact.confined_to]
            if not fact.overridden
        ]

    def resolve(self, key: str) -> str | None:
        fact = self.get(f"fact:{key.lower()}") if re.fullmatch(r"[0-9a-fA-F]{10}", key) else None
        return fact.id if fact else None

    def read(self, key: str) -> str:
        fact = self.get(f"fact:{key}")
        return fact.text if fact else ""

    def forget(self, key: str, change: Change) -> str:
        text = self.read(key)
        while fact := self.get(f"fact:{key}", change):
            # An older line with the same label would otherwise come into force.
            same = [other for other in facts_in(Path(fact.file), change) if other.key == fact.key]
            self._rewrite(change, Path(fact.file), same if same[-1].id == fact.id else [fact])
        return text

    def all(self) -> list[Fact]:
        """Of every chat and space."""
        return [fact for name in self._names() for fact in _mark_overridden(facts_in(self.folder / name))]

    def get(self, id: str, change: Change | None = None) -> Fact | None:
        return next(
            (fact for name in self._names() for fact in facts_in(self.folder / name, change) if fact.id == id), None
        )

    def visible(self, place: Place = OUTSIDE) -> list[Fact]:
        """Global facts, then the space's, then the chat's. Of those with one label, the last is in force."""
        paths = [*self._paths("global", place), *self._paths("space", place), *self._paths("chat", place)]
        spaces = None, file_key(place.space)
        return _mark_overridden([fact for path in paths for fact in facts_in(path) if fact.confined_to[0] in spaces])

    def saved_on(self, facts: Sequence[Fact]) -> dict[str, str]:
        """The files hold no dates. The history knows those that we saved; others are no newer than their file."""
        dates, unknown = {}, {fact.id: fact for fact in facts}
        for action in takewhile(lambda _: unknown, self.home.history.actions()):
            if action.state == "done" and action.summary.startswith("Remember "):
                for id in [id for id, fact in unknown.items() if fact.text in action.summary]:
                    dates[unknown.pop(id).id] = f"saved {action.time.date()}"
        return dates | {id: f"saved by {_changed(Path(fact.file))}" for id, fact in unknown.items()}

    def matching(self, words: str, place: Place = OUTSIDE) -> list[Fact]:
        """By whole line, else by label, else by words."""
        facts, wanted = self.visible(place), _plain(words)
        wanted_terms = set(terms(words))
        searches = (
            [fact for fact in facts if wanted in (fact.id, _plain(fact.text))],
            [fact for fact in facts if _plain(fact.label) == wanted.rstrip(":")],
            [fact for fact in facts if wanted_terms and wanted_terms <= set(terms(fact.text))],
        )
        return next(filter(None, searches), [])

    def remember(self, text: str, scope: str | None, place: Place, change: Change) -> list[Saved]:
        """Without a scope: global if it is about the user or the AI, or if there is no chat; else the chat's."""
        if scope not in (None, "global", "chat"):
            raise BackstoryError(f"The scope is “global” or “chat”, not “{scope}”.")
        if scope == "chat" and not place.chat:
            raise BackstoryError("No chat is known here, so the fact cannot be kept for one. Use the global scope.")
        if len(text) > MAX_FACT_CHARACTERS:
            raise BackstoryError(f"A fact may have {MAX_FACT_CHARACTERS:,} characters. Save longer text as a note.")
        if not (lines := phrasing.fact_lines(text)):
            raise BackstoryError("There is nothing to remember: the text is empty.")
        return [self.add(line, _scope(line, scope, place), place, change) for line in lines]

    def add(self, line: str, scope: Scope, place: Place, change: Change) -> Saved:
        if scope == "chat":
            self.name_chat(place)
        paths = self._paths(scope, place)
        path = paths[-1] if paths else self.folder / _file_name(scope, place)
        return self._put(change, path, line)

    def edit(self, id: str, text: str, change: Change) -> Saved:
        """Put other text in a fact's place."""
        if not (fact := self.get(id)):
            raise BackstoryError("That fact has been changed or removed meanwhile.")
        if not 0 < len(text := squeeze(text)) <= MAX_FACT_CHARACTERS:
            raise BackstoryError(f"A fact has between 1 and {MAX_FACT_CHARACTERS:,} characters.")
        self._rewrite(change, Path(fact.file), [fact])
        return self._put(change, Path(fact.file), text)

    def _put(self, change: Change, path: Path, line: str) -> Saved:
        fact = _fact(line, path)
        rivals = [other for other in facts_in(path, change) if other.key == fact.key]
        if rivals and rivals[-1].id == fact.id:
            return Saved(rivals[-1], [], new=False)
        self._rewrite(change, path, rivals, fact)
        self._forgotten.discard(change, fact.id)
        return Saved(fact, [rival for rival in rivals if rival.id != fact.id], new=True)

    def _rewrite(self, change: Change, path: Path, remove: Sequence[Fact], add: Fact | None = None) -> None:
        """Other lines stay as their author left them."""
        texts = {fact.text for fact in remove}
        old = decode(data).rstrip("\n").split("\n") if (data := change.read(path)) else []
        lines = [line for line in old if line.strip() not in texts] + ([add.text] if add else [])
        change.write(path, "".join(f"{line}\n" for line in lines), by_line=True)
        for fact in remove:
            # Going from "dark roast" to "dark roast with milk" takes nothing back.
            value, label = (set(terms(part)) - {"user", "ai"} for part in (fact.value, fact.label))
            gone = () if add and value <= set(terms(add.value)) else value
            # A bare number turns up in all sorts of sentences.
            narrow = bool(add) or all(term.isdigit() and len(term) < 4 for term in value)
            self._forgotten.add(change, fact.id, gone, label, *fact.confined_to, replaced=narrow)

    def name_chat(self, place: Place, name: str = "") -> None:
        """Bring a chat's facts into one file, named after the chat."""
        paths = self._paths("chat", place)
        if not paths:
            return
        target = self.folder / _file_name("chat", place, name) if name else paths[-1]
        if paths == [target]:
            return
        with self.home.locked():
            *older, newest = self._paths("chat", place)
            if older:
                with self.home.change(None) as change:
                    lines = {fact.id: fact.text for path in [*older, newest] for fact in facts_in(path)}
                    change.write(newest, "".join(f"{line}\n" for line in lines.values()))
                    for path in older:
                        change.write(path, None)
            if newest != target:
                self.home.move(newest, target)

    def _names(self) -> tuple[str, ...]:
        try:
            return tuple(name for name in os.listdir(self.folder) if name[-3:].lower() == ".md" and name[0] != ".")  # noqa: PTH208
        except FileNotFoundError:
            return ()

    def _paths(self, scope: Scope, place: Place) -> list[Path]:
        """Oldest first. The old plugin may have left a chat several files."""
        owner = {"global": "", "space": place.space, "chat": place.chat}[scope]
        if scope != "global" and not owner:
            return []
        names = _by_owner(self._names()).get((scope, file_key(owner or "")), [])
        return sorted((self.folder / name for name in names), key=lambda path: (stamp(path), path))


def _changed(path: Path) -> str:
    return date.fromtimestamp(path.stat().st_mtime).isoformat()


def _scope(line: str, asked: str | None, place: Place) -> Scope:
    if asked == "chat" or (not asked and place.chat and not phrasing.is_personal(line)):
        return "chat"
    # In a story, "my name" is the name of the part that the user plays.
    about_user = line.lower().startswith("user") and (asked or not place.space.startswith(STORY))
    return "global" if about_user or not place.space else "space"


def _file_name(scope: Scope, place: Place, chat_name: str = "") -> str:
    if scope != "chat":
        return "global.md" if scope == "global" else f"{SPACE_PREFIX}{file_key(place.space)}.md"
    slug = re.sub(r'[/\\?%*:|"<>\s\x00-\x1f-]+', "-", chat_name).strip("-")[:120]
    slug = slug.encode(errors="ignore")[:140].decode(errors="ignore")  # File systems allow 255 bytes.
    return f"{file_key(place.chat or '')}_{slug or 'unnamed'}.md"


def _owner(name: str) -> tuple[Scope, str]:
    stem = name[:-3]
    if stem.lower() == "global":
        return "global", ""
    scope: Scope = "space" if stem.startswith(SPACE_PREFIX) else "chat"
    key = stem.removeprefix(SPACE_PREFIX).partition("_")[0]
    return scope, key if "~" in key else file_key(unquote(key))


@lru_cache(maxsize=8)
def _by_owner(names: tuple[str, ...]) -> dict[tuple[Scope, str], list[str]]:
    groups: dict[tuple[Scope, str], list[str]] = {}
    for name in names:
        groups.setdefault(_owner(name), []).append(name)
    return groups


def _plain(text: str) -> str:
    return re.sub(r"\s*:\s*", ": ", squeeze(caseless(text))).rstrip(". ")


@lru_cache(maxsize=20_000)
def _fact(line: str, path: Path) -> Fact:
    scope, owner = _owner(path.name)
    id = f"fact:{digest(scope, owner, _plain(line), size=5)}"
    return Fact(id, line, *phrasing.split_label(phrasing.unformatted(line)), scope, owner, str(path))


def facts_in(path: Path, change: Change | None = None) -> tuple[Fact, ...]:
    if change and path in change.contents:
        return facts_of(decode(change.read(path) or b""), path)
    return _cached(path, current) if (current := stamp(path)) and path.is_file() else ()


@lru_cache(maxsize=256)
def _cached(path: Path, stamp: str) -> tuple[Fact, ...]:
    return facts_of(read_text(path), path)


def facts_of(text: str, path: Path) -> tuple[Fact, ...]:
    return tuple(_fact(line.strip(), path) for line in text.split("\n") if line.strip())


def _mark_overridden(facts: Sequence[Fact]) -> list[Fact]:
    distinct = list({fact.id: fact for fact in reversed(facts)}.values())[::-1]
    in_force = {fact.key: fact.id for fact in distinct}
    return [
        fact if in_force[fact.key] == fact.id else msgspec.structs.replace(fact, overridden=True) for fact in distinct
    ]
