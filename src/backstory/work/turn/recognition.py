"""Settles which chat a request belongs to where its history alone cannot tell."""

import time
from collections.abc import Sequence
from difflib import SequenceMatcher

from msgspec.structs import replace

from backstory.kinds.archive import Branch, Header, now
from backstory.kinds.kind import Place
from backstory.work.store import Store
from backstory.work.turn import identity
from backstory.work.turn.choices import save_choices
from backstory.work.turn.identity import Alignment
from backstory.work.turn.ledger import Row
from backstory.work.turn.transcript import Exchange

REGENERATION_SECONDS = 3600
ALIKE = 0.7


def recognise(store: Store, chat: str, history: Sequence[Exchange], newest: Exchange, setting: str) -> Alignment:
    """`chat` is what a header names, if any. A chat that is found without one is claimed."""
    ledger = store.ledger
    if chat:
        found = identity.align(chat, ledger.rows(chat), history, newest)
        if not history and _edits_opener(store, found, newest):
            found.dropped = [row for row in found.rows if not row.left]
        return found
    with ledger.lock:
        if not (known := identity.find(ledger, history, newest, setting)):
            return Alignment(identity.new_id(), twin=None if history else _twin(store, newest, setting))
        again = [row.ask for row in known.dropped] == [newest.ask_key]
        if again or not any(row.before for row in known.dropped):
            ledger.under_way.add(known.chat)
            known.claimed = True
            return known
    return identity.align(*_fork(store, known), history, newest)


def _edits_opener(store: Store, found: Alignment, newest: Exchange) -> bool:
    """Any other lone message comes from a program that sends no history, or is a task of the client's own."""
    kept = [row for row in found.rows if not row.left]
    if not kept or sum(row.opener for row in kept) > 1:
        return False
    messages = store.chats.load(found.chat).messages if store.chats.path(found.chat).exists() else []
    old, new = messages[0].content[:600] if messages else "", newest.ask[:600]
    return kept[0].ask == newest.ask_key or SequenceMatcher(None, old.split(), new.split()).ratio() >= ALIKE


def _twin(store: Store, newest: Exchange, setting: str) -> tuple[str, Row] | None:
    """A chat of one turn that this first message may be regenerating."""
    for chat in store.ledger.chats_with("ask", newest.ask_key)[:1]:
        row, *more = store.ledger.rows(chat)
        if not more and row.setting == setting and time.time() - row.time < REGENERATION_SECONDS:
            return chat, row
    return None


def set_aside(store: Store, chat: str, rows: Sequence[Row]) -> None:
    """Until somebody continues that chat. Nothing happens if it has gone on meanwhile."""
    with store.home.locked(), store.ledger.lock:
        if chat not in store.ledger.under_way and store.ledger.rows(chat) == list(rows):
            if store.chats.exists(chat):
                store.chats.append(Header(id=chat), [Branch(left=[row.turn for row in rows if row.recorded])])
            store.ledger.save(chat, [replace(row, left=True) for row in rows])


def _fork(store: Store, parent: Alignment) -> tuple[str, list[Row]]:
    """A history that lacks the commands that shaped a chat must not inherit what they did.

    It becomes a chat of its own, with the state from before them, and takes the shared turns with it.
    """
    chat, before = identity.new_id(), next(row.before for row in parent.dropped if row.before)
    later = {id for row in parent.dropped for id in row.saved}
    with store.home.change(None) as change:
        save_choices(store.home, chat, before, change)
        for fact in store.facts.visible(Place(parent.chat)):
            if fact.scope == "chat" and fact.id not in later:
                store.facts.add(fact.text, "chat", Place(chat), change)
    rows = [replace(row, saved=[]) for row in parent.rows if row not in parent.dropped and not row.left]
    if store.chats.path(parent.chat).exists():
        archived, shared = store.chats.load(parent.chat), {row.turn for row in rows}
        header = replace(archived.header, id=chat, revised=now())
        store.chats.append(header, [message for message in archived.messages if message.turn in shared])
    store.ledger.save(chat, rows)
    store.ledger.copy_memos(parent.chat, chat)
    set_aside(store, parent.chat, parent.rows)
    return chat, rows
