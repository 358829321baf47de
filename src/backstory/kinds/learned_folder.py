"""Keeps the files in `learned/` in step with the records, with the chats that they cite and with the user's edits."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TypeVar

import msgspec

from backstory.base.entry import mark
from backstory.base.errors import BackstoryError
from backstory.base.files import digest, file_key, read_bytes, read_text, replace_files, stamp
from backstory.base.history import BACKGROUND
from backstory.base.home import Change, Home
from backstory.base.text import terms
from backstory.kinds import findings, learned_items, learned_pages
from backstory.kinds.archive import Bookmark, read_on
from backstory.kinds.chats import Chats
from backstory.kinds.facts import Facts
from backstory.kinds.findings import Finding, Link, Origin, Record
from backstory.kinds.forgotten import Forgotten
from backstory.kinds.learned_items import Item, Use, item_id
from backstory.kinds.learned_pages import MEMORY, SUMMARY, Edits, Listing

T = TypeVar("T")


class Written(msgspec.Struct):
    """What the files were last made from. It spares every other process from opening the chats."""

    origins: dict[str, Origin] = {}
    excluded: tuple[str, ...] = ()
    listings: dict[str, Listing] = {}
    stamps: dict[str, str] = {}
    """Digests of the two listings, which need no parsing while they match."""
    pages: dict[str, str] = {}
    """A digest of each summary and skill. One that differs from it is the user's from then on."""
    version: int = findings.FORMAT


@dataclass
class View:
    key: object
    records: list[Record]
    marks: dict[str, set[str]]
    """By chat, the messages that findings came from."""
    written: Written
    edits: Edits
    items: dict[str, Item]
    summaries: dict[str, list[Item]]
    published: bool = False

    def __post_init__(self) -> None:
        self.chats = {f"{file_key(chat)}.jsonl": chat for chat in self.marks}
        self.bookmarks: dict[Path, Bookmark] = {}
        """How far each chat was found to agree with this view."""


class LearnedFolder:
    def __init__(self, home: Home, forgotten: Forgotten) -> None:
        self.path = home.root / "learned"
        records = self.path / "records"
        self.findings, self.merges = records / "findings.jsonl", records / "merges.jsonl"
        self.decisions = records / "decisions.jsonl"
        """What the user confirmed, corrected, wrote or imported."""
        self._written, self._uses = records / "written.json", records / "uses.json"
        self._home, self._forgotten = home, forgotten
        self._chats, self._facts = Chats(home, forgotten), Facts(home, forgotten)
        inputs = (*self.logs, self._written, self._uses, self.path / MEMORY, self.path / SUMMARY, forgotten.path)
        self._inputs = list(map(str, inputs))
        self._fact_files: set[str] = set()
        self._view: View | None = None
        self._writing = False

    @property
    def logs(self) -> tuple[Path, ...]:
        return self.findings, self.merges, self.decisions

    def _key(self) -> object:
        settings = self._home.settings
        stamps = [stamp(path) for path in (*self._inputs, *self._fact_files)]
        return stamps, date.today(), settings.unused_days, settings.excluded_paths

    def view(self) -> View:
        """Writes nothing and takes no lock, so the index may call it."""
        if not (view := self._view) or view.key != self._key():
            view = self._view = self._build(())
        return view

    def current(self) -> View:
        """The view, after the files have caught up with it."""
        if not self.view().published and self.path.is_dir():
            self.publish()
        return self.view()

    def _build(self, changed: Collection[str]) -> View:
        facts, settings = [fact for fact in self._facts.all() if fact.scope != "chat"], self._home.settings
        folder = self._facts.folder  # Its stamp tells of a new file.
        self._fact_files = {str(folder), str(folder / "global.md"), *(fact.file for fact in facts)}
        key, written, edits = self._key(), _load(self._written, Written, Written()), Edits()
        for name in (MEMORY, SUMMARY):
            if (data := read_bytes(self.path / name)) and digest(data) != written.stamps.get(name):
                edits.read(read_text(self.path / name), written.listings.get(name) or Listing())
        records = [record for log in self.logs for record in findings.read(log)] + edits.records
        marks: dict[str, set[str]] = {}
        for record in records:
            if isinstance(record, Finding) and record.chat:
                marks.setdefault(record.chat, set()).add(record.said)
        known = written.origins if written.excluded == settings.excluded_paths else {}
        written.origins = {
            chat: known[chat] if chat in known and chat not in changed else self._origin(chat, said)
            for chat, said in marks.items()
        }
        written.excluded = settings.excluded_paths

        def origin(finding: Finding) -> Origin | None:
            if finding.chat:
                return written.origins[finding.chat] if finding.said in written.origins[finding.chat].kept else None
            return Origin(finding.space) if not finding.file or (self.path / finding.file).exists() else None

        items = learned_items.assemble(records, origin, self._forgotten, edits.deleted)
        learned_items.settle(items, (record for record in records if isinstance(record, Link)), facts)
        learned_items.weigh(items.values(), self.uses(), settings.unused_days)
        return View(key, records, marks, written, edits, items, learned_items.summaries(items.values()))

    def _origin(self, chat: str, marks: set[str]) -> Origin:
        try:
            return Origin.of(self._chats.load(chat), marks, self._home.settings.excluded_paths)
        except BackstoryError:
            return Origin()

    def uses(self) -> dict[str, Use]:
        return _load(self._uses, dict[str, Use], {})

    def count_uses(self, ids: Collection[str]) -> None:
        """Uses only rank and fade items, so the files are written again only if a summary changes."""
        with self._home.locked():
            view, uses = self.current(), self.uses()
            uses |= {id: Use(uses.get(id, Use()).count + 1, date.today()) for id in ids}
            replace_files({self._uses: msgspec.json.encode(uses)})
            learned_items.weigh(view.items.values(), uses, self._home.settings.unused_days)
            if learned_items.summaries(view.items.values()) == view.summaries:
                view.key = self._key()
            else:
                self.publish()

    def follow(self, paths: Collection[Path]) -> None:
        """Most writes are a turn added to a chat, which changes nothing here."""
        with self._home.locked():
            if self._writing or not self.path.is_dir():
                return
            changed = {chat for path in paths if self._chats.owns(path) and (chat := self._unsettled(path))}
            if changed or any(path == self._forgotten.path or path.is_relative_to(self.path) for path in paths):
                self.publish(changed)
            elif any(map(self._facts.owns, paths)):
                # A new fact may outrank an item. The next reader works that out, so that a save need not wait.
                self._view = None
                self._home.mark_stale([self.path / MEMORY])

    def _unsettled(self, path: Path) -> str | None:
        """The chat in this file, if it no longer vouches for the same findings."""
        view = self.view()
        chat = view.chats.get(path.name)
        if not chat or self._has_only_grown(path, view, view.marks[chat]):
            return None
        return chat if self._origin(chat, view.marks[chat]) != view.written.origins[chat] else None

    def _has_only_grown(self, path: Path, view: View, marks: set[str]) -> bool:
        """By messages that no finding came from, which spares reading the whole chat after each turn."""
        try:
            messages, skipped, view.bookmarks[path] = read_on(path, view.bookmarks.get(path))
        except (BackstoryError, OSError):
            return False
        cited = any(mark(message.content) in marks for message in messages)
        return bool(skipped) and not cited and not findings.touches(messages, self._home.settings.excluded_paths)

    @contextlib.contextmanager
    def writing(self, changed: Collection[str] = (), afresh: Collection[str] = ()) -> Iterator[None]:
        """Around writes of our own. The files are brought up to date once, at the end.

        `changed` are chats to look at again, and `afresh` are pages that were deleted in order to be written anew.
        """
        with self._home.locked():
            self._writing = True
            try:
                yield
                view = self._build(changed)
                view.written.pages = {name: page for name, page in view.written.pages.items() if name not in afresh}
                if view.edits.records or view.edits.deleted:
                    self._keep(view.edits)
                self._write(view)
                view.key, view.edits, view.published = self._key(), Edits(), True
                self._view = view
            finally:
                self._writing = False

    def publish(self, changed: Collection[str] = ()) -> None:
        with self.writing(changed):
            pass

    def _keep(self, edits: Edits) -> None:
        written = _load(self._written, Written, Written())
        records = [record for log in self.logs for record in findings.read(log)]
        before = learned_items.assemble(
            records, lambda f: written.origins.get(f.chat) if f.chat else Origin(f.space), self._forgotten, ()
        )
        learned_items.settle(before, (record for record in records if isinstance(record, Link)), ())
        with self._home.change(BACKGROUND, "Take in your edits to what was learned") as change:
            findings.extend(self.decisions, edits.records, change)
            for id in edits.deleted & before.keys():
                self.bury(before[id], change)

    def bury(self, item: Item, change: Change) -> None:
        """Keep an item from being learned again, and the sentences that it came from from being recalled."""
        for finding in {finding.wording: finding for finding in item.findings}.values():
            self._forgotten.add(change, item_id(finding.wording), stated(finding), space=file_key(item.space))

    def _write(self, view: View) -> None:
        written = view.written
        listed = {MEMORY: list(view.items.values()), SUMMARY: [i for top in view.summaries.values() for i in top]}
        with self._home.change(None) as change:
            for name, items in listed.items():
                text, written.listings[name] = learned_pages.listing(name, items, written.listings.get(name, Listing()))
                written.stamps[name] = digest(text)
                change.write(self.path / name, text)
            pages = dict(learned_pages.pages(view.items.values()))
            before, written.pages = written.pages, {name: digest(text) for name, text in pages.items()}
            gone = []
            for name in {name for name, _ in before.items() ^ written.pages.items()}:
                data = read_bytes(self.path / name)
                if (data and digest(data)) == before.get(name):
                    change.write(self.path / name, pages.get(name))
                    gone += [] if name in pages else [self.path / name]
            change.write(self._written, msgspec.json.encode(written))
        for page in gone:
            with contextlib.suppress(OSError):  # Other files may share its folder.
                page.parent.rmdir()
        if view.edits.records or view.edits.deleted:
            self._home.mark_stale([self.path / MEMORY])


def stated(finding: Finding) -> set[str]:
    """The terms by which a sentence would give a finding away."""
    told = set(terms(finding.text)) - {"user", "said", "asked"}
    shared = told & set(terms(finding.quote))
    return shared if 2 * len(shared) >= len(told) else told  # Too few terms would hide unrelated sentences.


def _load(path: Path, kind: type[T], empty: T) -> T:
    """Both files can be made again, so a spoilt one counts as missing."""
    try:
        return msgspec.json.decode(read_bytes(path) or b"", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return empty
