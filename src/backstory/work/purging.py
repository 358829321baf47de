"""Really erases an item: from its file, from replies that repeat it, and from the history, the state and the index."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from backstory.base.errors import NotFound
from backstory.base.files import digest, file_key, read_bytes
from backstory.base.history import lines_of
from backstory.base.home import Change
from backstory.base.index.database import Database
from backstory.base.text import sentences, terms
from backstory.kinds.archive import Message, parse_line
from backstory.kinds.facts import facts_of
from backstory.kinds.findings import Finding
from backstory.kinds.forgotten import file_id
from backstory.kinds.kind import Place
from backstory.kinds.learned_items import item_id
from backstory.kinds.phrasing import split_label
from backstory.work.compaction import erasing, exports
from backstory.work.store import Store
from backstory.work.turn.choices import Choices, save_choices


@dataclass
class Purged:
    id: str
    mentions: list[str]
    """Other items with the same words. They are the user's own, so they stay."""


@dataclass
class _Target:
    id: str
    files: set[Path] = field(default_factory=set)
    lines: set[str] = field(default_factory=set)
    """Whole lines of files that stay."""
    texts: set[str] = field(default_factory=set)
    """How the history's summaries name it."""
    versions: set[str] = field(default_factory=set)
    """The `file_id` of all that its files have held."""


def purge(store: Store, id: str) -> Purged:
    home = store.home
    with home.locked():
        learned = _learned(store)
        target = _remove(store, id.strip())
    store.library.rescan()
    is_message = target.id.startswith("chat:") and target.lines
    item = target.id.rpartition("#")[0] if is_message else target.id
    revise = _Reviser(store, target, (item, *learned - _learned(store)))
    with home.change(None) as change:
        for path in (*store.chats.folder.glob("*.jsonl"), *store.chats.off_folder.glob("*.jsonl")):
            if revise.concerns(text := path.read_bytes().decode(errors="replace")):
                change.write(path, "".join(f"{kept}\n" for line in text.split("\n") if (kept := revise(line))))
        archived = set(change.contents)
        _erase_from_compactions(store, target, item, change)
        target.files |= change.contents.keys() - archived  # The history has their earlier summaries.
        home.history.erase(target.files, revise, target.texts)
        _remove_leftovers(store)
    store.ledger.erase_memos(msgspec.json.encode(item).decode())
    store.library.run(lambda index: index.database.scrub())
    hits = (hit for text in target.texts for hit in store.search(split_label(text)[1], min_score=88))
    return Purged(target.id, list(dict.fromkeys(hit.id for hit in hits)) if target.id.startswith("fact:") else [])


def _erase_from_compactions(store: Store, target: _Target, item: str, change: Change) -> None:
    """A fact is known there by its value, and a message by its sentences and the words that only it had."""
    if item.startswith("fact:") and (tombstone := store.forgotten.all().get(digest(item))):
        for chat in store.ledger.chats_given(item):
            erasing.erase(store, chat, tombstone.is_named_in, change)
    elif item != target.id:
        chat, records = item.removeprefix("chat:"), (parse_line(line.encode()) for line in target.lines)
        said = "\n".join(record.content for record in records if isinstance(record, Message))
        own = set(terms(said)).difference(*(terms(message.content) for message in store.chats.load(chat).messages))
        verbatim = {sentence.strip() for sentence in sentences(said)}
        erasing.erase(store, chat, lambda s: s.strip("> \n") in verbatim or not own.isdisjoint(terms(s)), change)


def _learned(store: Store) -> set[str]:
    """Also the items that are hidden."""
    return {item_id(record.wording) for record in store.learned.folder.view().records if isinstance(record, Finding)}


def _remove(store: Store, id: str) -> _Target:
    """Also finds an item that was forgotten, or taken off the record."""
    try:
        kind, key = store.locate(id)
    except NotFound:
        kind, key = None, id.partition(":")[2]
    target = _Target(kind.resolve(key) or id if kind else id)
    name, key = target.id.partition(":")[::2]
    target.texts.update(store.learning.erase([target.id]) if name in ("learned", "chat") else ())
    with store.home.change(None) as change:
        if kind and kind.resolve(key):
            target.texts.add(kind.forget(key, change))
            for path, content in change.contents.items():
                if content is None:
                    target.files.add(path)
                elif path in change.by_line and path != store.forgotten.path:
                    before, after = (set(lines_of(path.name, data)) for data in (read_bytes(path), content))
                    target.lines |= before - after - {""}
        _find_in_history(store, target)
        if name == "chat" and not target.lines and (target.files or store.chats.is_off(key)):
            _remove_chat(store, key, target, change)
        deleted = (path for path, content in change.contents.items() if content is None)
        target.versions |= {file_id(path, data) for path in deleted if (data := read_bytes(path))}
        for version in sorted(target.versions):
            store.forgotten.add(change, version)
    if not (target.files or target.lines or target.texts):
        raise NotFound(f"Nothing has the id “{id}”, also not in the history. A search gives ids.")
    store.seeds.tidy([key] if name == "seed" else [])
    return target


def _find_in_history(store: Store, target: _Target) -> None:
    home, (name, key) = store.home, target.id.partition(":")[::2]
    ending = f"/{store.chats.path(key).name}" if name == "chat" else f"/{key}"
    for action in home.history.actions():
        for edit in home.history.edits(action):
            path = home.root / edit.path
            if name == "fact" and store.facts.owns(path):
                lines = [*(edit.added or ()), *(line for _, line in edit.removed)]
                found = {fact.text for fact in facts_of("\n".join(lines), path) if fact.id == target.id}
                target.lines |= found
                target.texts |= found
            elif name in ("chat", "seed", "note", "skill") and key and f"{ending}/" in f"{path.as_posix()}/":
                target.files.add(path)
                target.versions |= {file_id(path, edit.before)} if edit.before and name != "chat" else set()


def _remove_chat(store: Store, chat: str, target: _Target, change: Change) -> None:
    """With its own facts, its choices and its compactions."""
    save_choices(store.home, chat, Choices(), change)
    own = [fact for fact in store.facts.visible(Place(chat)) if fact.scope == "chat"]
    for fact in own:
        store.forgotten.add(change, fact.id)
    for path in (store.chats.off_path(chat), *(Path(fact.file) for fact in own), *erasing.files_of(store, chat)):
        change.write(path, None)
    named = f"{store.home.history.name(store.facts.folder)}/{file_key(chat)}_"
    edits = (edit for action in store.home.history.actions() for edit in store.home.history.edits(action))
    target.files |= {store.home.root / edit.path for edit in edits if edit.path.startswith(named)}
    target.files |= {store.chats.path(chat), *change.contents} - {store.forgotten.path}
    store.forgotten.add(change, f"chat:{chat}")
    store.ledger.erase_chat(chat)


class _Reviser:
    """Gives each line of a file as it may stay; None for one that must go."""

    def __init__(self, store: Store, target: _Target, items: Sequence[str]) -> None:
        """`items` are the target, or the chat that it is part of, and what was learned from it."""
        self._store, self._target, self._items = store, target, items
        self._message_terms = set(terms(" ".join(target.lines))) if target.id != items[0] else None

    def concerns(self, text: str) -> bool:
        return any(msgspec.json.encode(item).decode()[:-1] in text for item in self._items)

    def __call__(self, line: str) -> str | None:
        if line.strip() in self._target.lines or line in self._target.lines:
            return None
        if not self.concerns(line) or not isinstance(message := parse_line(line.encode()), Message):
            return line
        # A learned item's id may go on with its space.
        items = [item for item in message.echoes if item in self._items or item.partition("-")[0] in self._items[1:]]
        kept = [s for s in sentences(message.content) if not any(self._repeats(s, i, message.echoes[i]) for i in items)]
        if (content := "".join(kept)) == message.content:
            return line
        left = set(terms(content))
        echoes = {item: [word for word in words if word in left] for item, words in message.echoes.items()}
        return msgspec.json.encode(replace(message, content=content.strip(), echoes=echoes)).decode()

    def _repeats(self, sentence: str, item: str, echoed: Sequence[str]) -> bool:
        """This cannot be undone, so one common word in common with a long item is not enough."""
        own = set(terms(sentence))
        shared = own.intersection(echoed, own if self._message_terms is None else self._message_terms)
        if not shared or item.startswith("fact:") or len(shared) >= len(own) / 2:
            return bool(shared)
        return self._store.library.run(lambda index: any(_only_echoed(index.database, item, term) for term in shared))


def _only_echoed(database: Database, item: str, term: str) -> bool:
    """Whether nothing holds a term but replies that were given the item."""
    ids = (id for (id,) in database.query("SELECT rowid FROM postings WHERE postings MATCH ? LIMIT 200", f'"{term}"'))
    return all(item in passage.entry.echoes for passage in database.passages(ids).values())


def _remove_leftovers(store: Store) -> None:
    """Of writes that a crash cut short. Nobody is writing, since we hold the lock."""
    for path in _drafts(store):
        path.unlink(missing_ok=True)
    for folder in store.home.root.glob("index/unpacked-?"):
        shutil.rmtree(folder, ignore_errors=True)


def _drafts(store: Store) -> Iterator[Path]:
    ours = (store.home.root, store.facts.folder, exports.folder(store.home), *store.notes.folders()[:1])
    for folder in ours:
        yield from folder.rglob(f".{'[0-9a-f]' * 12}.tmp")
