"""A chat as one request shows it: its identity and state, and the archiving of its turns."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher

from msgspec.structs import replace

from backstory.base.entry import mark
from backstory.base.files import digest
from backstory.base.secrets import redact
from backstory.base.text import squeeze, terms
from backstory.kinds.chats import Branch, Header, Message, Record, now
from backstory.kinds.kind import Place, space_name
from backstory.work.store import Store
from backstory.work.turn import grammar, identity
from backstory.work.turn.character import implied_space
from backstory.work.turn.choices import Choices, load_choices, save_choices
from backstory.work.turn.ledger import Before, Row
from backstory.work.turn.transcript import Exchange, Transcript

REGENERATION_SECONDS = 3600
Given = Mapping[str, set[str]]
"""The terms of each item that a turn was given."""


@dataclass(frozen=True)
class Caller:
    """What a request says about itself besides its body."""

    chat: str = ""
    name: str = ""
    space: str = ""
    seeds: tuple[str, ...] = ()
    options: Mapping[str, object] | None = None
    """Settings for this request alone."""


class Conversation:
    def __init__(self, store: Store, transcript: Transcript, caller: Caller) -> None:
        self._store, self._ledger, self._caller = store, store.ledger, caller
        *self.history, self.newest = transcript.exchanges
        self._setting = digest(transcript.system, caller.space, caller.chat)
        self._twin: tuple[str, Row] | None = None
        with self._ledger.lock:
            self._found = self._identify()
            self.id = self._found.chat
            self._ledger.under_way.add(self.id)
        self.rows = dict(self._found.matched)
        self._asked_space = self._remembered(
            "space", space_name(caller.space) or implied_space(transcript.system, store.settings)
        )
        self._name = self._remembered("name", squeeze(caller.name))
        self._renumber(transcript)
        unfinished = [row for row in self._found.dropped if row.ask == self.newest.ask_key and self.newest.begun]
        self.row = self._new_row(
            self.newest, self.history[-1] if self.history else None, unfinished[-1] if unfinished else None
        )
        self.row.opener = not self.history

    def _identify(self) -> identity.Alignment:
        history, newest = self.history, self.newest
        if chat := self._caller.chat:
            found = identity.align(chat, self._ledger.rows(chat), history, newest)
            if (
                not history
                and len(kept := [row for row in found.rows if not row.left]) == 1
                and self._edits_opener(chat)
            ):
                found.dropped = kept
            return found
        if not (known := identity.find(self._ledger, history, newest, self._setting)):
            self._twin = None if history else self._find_twin()
            return identity.Alignment(identity.new_id(), [], {}, {}, [])
        again = [row.ask for row in known.dropped] == [newest.ask_key]
        return self._fork(known) if not again and any(row.before for row in known.dropped) else known

    def _edits_opener(self, chat: str) -> bool:
        """A lone message is an edit of the first one, or comes from a program that sends no history."""
        messages = self._store.chats.load(chat).messages if self._store.chats.path(chat).exists() else []
        old, new = messages[0].content.split()[:200] if messages else [], self.newest.ask.split()[:200]
        return SequenceMatcher(None, old, new).ratio() >= 0.7

    def _find_twin(self) -> tuple[str, Row] | None:
        """A chat that this first message may be regenerating. Its turn is set aside until somebody continues it."""
        for chat in self._ledger.chats_with("ask", self.newest.ask_key)[:1]:
            row, *more = self._ledger.rows(chat)
            recent = time.time() - row.time < REGENERATION_SECONDS
            if not more and recent and row.setting == self._setting:
                return chat, row
        return None

    def _fork(self, parent: identity.Alignment) -> identity.Alignment:
        """A history that lacks the commands that shaped a chat must not inherit what they did."""
        store, chat = self._store, identity.new_id()
        before = next(row.before for row in parent.dropped if row.before)
        later = {id for row in parent.dropped for id in row.saved}
        with store.home.change(None) as change:
            save_choices(store.home, chat, before.choices, change)
            if before.off:
                store.chats.set_off(chat, True, change)
            for fact in store.facts.visible(Place(parent.chat)):
                if fact.scope == "chat" and fact.id not in later:
                    store.facts.add(fact.text, "chat", Place(chat), change)
        rows = [replace(row, saved=[]) for row in parent.rows if row not in parent.dropped]
        self._ledger.save(chat, rows)
        self._ledger.copy_memos(parent.chat, chat)
        return identity.align(chat, rows, self.history, self.newest)

    def _remembered(self, name: str, value: str) -> str:
        """A space or a name holds until a request gives another, so a story never drifts into the default space."""
        known = self._ledger.memo(self.id, name, str) or ""
        if value and value != known:
            self._ledger.set_memo(self.id, name, value)
            if name == "name":
                self._store.name_chat(self.id, value)
            elif self.choices.space is None:
                with self._store.home.change(None) as change:
                    self._store.chats.revise(self.id, change, space=value)
        return value or known

    def _renumber(self, transcript: Transcript) -> None:
        """Numbers stay the same when the client drops the start of the chat."""
        if self.history and (first := self.rows.get(self.history[0])):
            offset = first.number - self.history[0].number
            for exchange in transcript.exchanges:
                exchange.number += offset

    def _new_row(self, exchange: Exchange, previous: Exchange | None, like: Row | None) -> Row:
        slot = digest(previous.key if previous else "", exchange.ask_key)
        row = like or Row(turn="", ask=exchange.ask_key, slot=slot, number=exchange.number)
        return replace(
            row, turn=os.urandom(6).hex(), key=exchange.key, setting=self._setting, time=time.time(), open=False
        )

    @property
    def choices(self) -> Choices:
        return load_choices(self._store.home, self.id)

    @property
    def state(self) -> Before:
        return Before(self.choices, self._store.chats.is_off(self.id))

    @property
    def place(self) -> Place:
        chosen = self.choices.space
        return Place(self.id, self._asked_space if chosen is None else chosen)

    @property
    def recording(self) -> bool:
        return self._store.settings.record and not self._store.chats.is_off(self.id)

    @property
    def earlier_rows(self) -> list[Row]:
        """The kept turns before this one, also those that the client no longer sends."""
        dropped = {row.turn for row in self._found.dropped}
        kept = [row for row in self._found.rows if not row.left and row.turn not in dropped]
        return [self.rows[exchange] for exchange in self.history if exchange in self.rows] or kept

    @property
    def kept_keys(self) -> set[str]:
        dropped = {row.turn for row in self._found.dropped}
        return {row.key for row in self._found.rows if not row.left and row.turn not in dropped}

    @property
    def abandoned(self) -> list[str]:
        """Turns that this one replaces, and that it therefore must not recall."""
        return [row.turn for row in (*self._found.dropped, *(self._twin[1:] if self._twin else ()))]

    def name(self, name: str = "") -> None:
        """Without a name, give the one that the chat has to a facts file made since."""
        self._name = self._remembered("name", name)
        self._store.facts.name_chat(Place(self.id), self._name)

    def adopt_history(self, given: Callable[[], Given]) -> None:
        """Archive the turns that did not pass through us as the client now has them."""
        unseen = [exchange for exchange in self.history if exchange not in self.rows]
        resumed = [row for row in self.rows.values() if row.left]
        if not unseen and not resumed:
            return
        store, trigger = self._store, self._store.settings.compact_trigger
        switches = [grammar.parse(exchange.ask, trigger) for exchange in unseen if exchange not in self._found.altered]
        if [command.name for command in switches if command and command.name in ("off", "on")][-1:] == ["off"]:
            with store.home.change(None) as change:
                store.chats.set_off(self.id, True, change)
        archived = store.chats.load(self.id).messages if store.chats.path(self.id).exists() else []
        ours = {row.turn for row in self._found.rows}
        imported = {mark(message.content) for message in archived if message.turn not in ours}
        recording = self.recording and f"chat:{self.id}" not in store.forgotten
        previous, messages = dict(zip(self.history[1:], self.history, strict=False)), []
        items = given()
        for exchange in unseen:
            seen = self._found.altered.get(exchange)
            row = self.rows[exchange] = self._new_row(exchange, previous.get(exchange), seen)
            command = grammar.parse(exchange.ask, trigger)
            row.command = row.command or bool(command and command.name != "remember")
            allowed = (seen.recorded or seen.open) if seen else mark(redact(exchange.ask)) not in imported
            row.recorded = recording and allowed and not command and not row.command
            messages += _messages(exchange, row, items) if row.recorded else []
        self._write([self.rows[exchange] for exchange in unseen], messages, resumed, list(self._found.altered.values()))

    def record(self, exchange: Exchange, given: Given, *, archive: bool) -> None:
        """Note the finished turn and, if it belongs there, put it in the archive."""
        row = self.row
        row.key, row.open = exchange.key, bool(exchange.messages[-1].get("tool_calls"))
        row.recorded = archive and not row.open and self.recording
        self._write([row], _messages(exchange, row, given) if row.recorded else [], [], [])
        if self._twin and row.recorded:
            chat, twin = self._twin
            with self._ledger.lock:
                if (
                    chat not in self._ledger.under_way
                    and self._ledger.rows(chat) == [twin]
                    and self._store.chats.path(chat).exists()
                ):
                    self._store.chats.append(Header(id=chat), [Branch(left=[twin.turn])])
                    self._ledger.save(chat, [replace(twin, left=True)])

    def _write(self, rows: list[Row], messages: list[Message], resumed: list[Row], replaced: list[Row]) -> None:
        left = [row for row in (*self._found.dropped, *replaced) if not row.left]
        branch = Branch([row.turn for row in left if row.recorded], [row.turn for row in resumed if row.recorded])
        records: list[Record] = (
            [branch] if (branch.left or branch.resumed) and self._store.chats.exists(self.id) else []
        )
        if records or messages:
            header = Header(id=self.id, title=self._name, created=now(), space=self.place.space)
            self._store.chats.append(header, [*records, *messages])
        for row in (*left, *resumed):
            row.left = not row.left
        self._ledger.save(self.id, [*left, *resumed, *rows])


def _messages(exchange: Exchange, row: Row, given: Given) -> list[Message]:
    """A reply is marked with the words that it shares with each item that it was given."""
    messages = [replace(message, turn=row.turn, created=now()) for message in exchange.for_archive()]
    asked = set(terms(exchange.ask))
    for message in messages:
        if message.role == "assistant" and given:
            said = set(terms(redact(message.content)))
            shared = {item: said & words for item, words in given.items()}
            # A fact is given away by confirming it too; words of the question say nothing about other items.
            shared = {item: words if item.startswith("fact:") else words - asked for item, words in shared.items()}
            message.echoes = {item: sorted(words) for item, words in shared.items() if words}
    return messages
