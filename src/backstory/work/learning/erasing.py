"""Really erases what was learned: from the records, the pages and the history."""

import contextlib
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from backstory.base.entry import mark
from backstory.base.files import read_bytes
from backstory.base.history import Edit
from backstory.base.home import Home
from backstory.base.secrets import redact
from backstory.base.text import squeeze
from backstory.kinds import findings, learned_pages
from backstory.kinds.archive import Message
from backstory.kinds.findings import Finding, Link, Record
from backstory.kinds.learned_items import item_id
from backstory.work.learning.procedures import procedures
from backstory.work.learning.statements import own_sentences
from backstory.work.store import Store


def erase(store: Store, ids: Collection[str]) -> list[str]:
    """Also finds what is only hidden: an item that was rejected, or one from a chat that was forgotten."""
    folder = store.learned.folder
    if not folder.path.is_dir():
        return []
    with store.home.locked():
        view = folder.current()
        items = [view.items[id] for id in ids if id in view.items]
        wordings = {finding.wording for item in items for finding in item.findings}
        wordings |= {_wording(id) for id in ids if id.startswith("learned:") and "/" not in id}
        files = [id[8:] for id in ids if id.startswith("learned:") and "/" in id and store.learned.resolve(id[8:])]
        chats, messages = _sources(store, ids)
        retold = {(chat, text) for chat, said in messages for text in _retellings(store, chat, said)}
        found = [record for record in view.records if isinstance(record, Finding)]
        doomed = {
            f
            for f in found
            if f.wording in wordings or f.chat in chats or f.file in files or (f.chat, f.said) in messages
        }
        doomed |= {f for f in found for chat, text in retold if f.chat == chat and f.text.startswith(text)}
        lost = {finding.wording for finding in doomed} - {f.wording for f in found if f not in doomed}

        def is_doomed(record: Record) -> bool:
            if isinstance(record, Finding):
                return record in doomed
            return any(
                _wording(id) in lost for id in ((record.old, record.new) if isinstance(record, Link) else [record.id])
            )

        erased = [record for record in view.records if is_doomed(record)]
        texts = list(dict.fromkeys(record.text for record in erased if not isinstance(record, Link)))
        # The user may have edited these pages, and then they would otherwise stay.
        pages = {learned_pages.summary_name(finding.chat) for finding in doomed if finding.chat}
        pages |= {learned_pages.skill_name(i) for i in view.items.values() if not doomed.isdisjoint(i.findings)}
        with folder.writing(chats, afresh=pages), store.home.change(None) as change:
            for log in filter(read_bytes, folder.logs):
                change.write(log, findings.encode([record for record in findings.read(log) if not is_doomed(record)]))
            for name in (*files, *pages):
                change.write(folder.path / name, None)
            for wording in wordings:
                if item_id(wording) not in store.forgotten:
                    store.forgotten.add(change, item_id(wording))
        spelt = [findings.encode([record]) for record in erased]
        paths = {f"learned/{name}" for name in (*files, *pages)}

        def holds(edit: Edit) -> bool:
            content = (edit.before or b"") + "".join(f"{line}\n" for line in edit.added or ()).encode()
            return edit.path in paths or any(line in content for line in spelt)

        _drop_actions(store.home, texts, holds)
    for wording in lost:  # Other chats were given these items, and keep a copy for their next turn.
        store.ledger.erase_memos(f'"{item_id(wording)}')
    return texts


def _wording(id: str) -> str:
    return id.removeprefix("learned:").partition("-")[0]


def _sources(store: Store, ids: Collection[str]) -> tuple[set[str], set[tuple[str, str]]]:
    """Whole chats, and single messages by their chat and mark."""
    chats = {id.removeprefix("chat:") for id in ids if id.startswith("chat:")}
    places = (store.chats.locate(key) for key in chats if store.chats.resolve(key))
    named = ((chat, store.chats.load(chat).messages[number - 1 : number]) for chat, number in places if number)
    return chats, {(chat, mark(message.content)) for chat, found in named for message in found}


def _retellings(store: Store, chat: str, said: str) -> set[str]:
    """A procedure cites only the user's verdict, but also repeats the problem and the advice before it."""

    def told(messages: Sequence[Message]) -> set[str]:
        own = list(own_sentences(messages))
        either = ((), store.settings.knowledge_dirs)  # The setting may have changed since.
        return {redact(note.text) for knowledge in either for note in procedures(messages, own, knowledge)}

    messages = store.chats.load(chat).messages
    return told(messages) - told([message for message in messages if mark(message.content) != said])


def erase_all(store: Store) -> None:
    folder = store.learned.folder
    with store.home.locked():
        texts = [record.text for record in folder.view().records if not isinstance(record, Link)]
        indexed = list(map(Path, store.learned.files()))
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder.path)
        store.home.mark_stale(indexed)
        _drop_actions(store.home, texts, lambda edit: True)


def _drop_actions(home: Home, texts: Collection[str], holds: Callable[[Edit], bool]) -> None:
    """An action that only partly concerns learning, such as an import, keeps its other edits."""
    history, summaries = home.history, {f"Forget {squeeze(text)}" for text in texts}
    for action in list(history.actions()):
        edits = history.edits(action)
        kept = [edit for edit in edits if not (edit.path.startswith("learned/") and holds(edit))]
        if len(kept) < len(edits) or action.summary in summaries:
            history.file(action).unlink()
            if action.state == "done" and any(not edit.path.startswith(("learned/", "state/")) for edit in kept):
                history.record(action, kept)
