"""A chat as one request shows it: its identity and state, and the archiving of its turns."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from backstory.base.entry import mark
from backstory.base.files import digest
from backstory.base.secrets import redact
from backstory.base.text import squeeze, terms
from backstory.kinds.archive import Branch, Header, Message, Record, now
from backstory.kinds.kind import Place, space_name
from backstory.work.store import Store
from backstory.work.turn import grammar, identity, recognition
from backstory.work.turn.character import implied_space
from backstory.work.turn.choices import Choices, load_choices, save_choices
from backstory.work.turn.ledger import Row
from backstory.work.turn.transcript import Exchange, Transcript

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
        self._store, self._ledger = store, store.ledger
        *self.history, self.newest = transcript.exchanges
        self._setting = digest(transcript.system, caller.space, caller.chat)
        self._found = recognition.recognise(store, caller.chat, self.history, self.newest, self._setting)
        self.id = self._found.chat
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

    def _remembered(self, name: str, value: str) -> str:
        """A space or a name holds until a request gives another, so a story never drifts into the default space."""
        known = self._ledger.memo(self.id, name, str) or ""
        if value and value != known:
            self._ledger.set_memo(self.id, name, value)
            if name == "name":
                self._store.name_chat(self.id, value)
            elif self._found.matched and self.choices.space is None:
                moved = (
                    f"This chat has moved to the space “{value}”. `/memories space {known or 'default'}` moves it back."
                )
                self._ledger.add_notice(self.id, moved)
        return value or known

    def _renumber(self, transcript: Transcript) -> None:
        """Numbers stay the same when the client drops the start of the chat."""
        if self.history and (first := self.rows.get(self.history[0])):
            offset = first.number - self.history[0].number
            for exchange in transcript.exchanges:
                exchange.number += offset

    def _new_row(self, exchange: Exchange, previous: Exchange | None, like: Row | None) -> Row:
        slot = identity.slot(previous, exchange.ask_key)
        row = like or Row(turn="", ask=exchange.ask_key, slot=slot, number=exchange.number)
        return replace(
            row,
            turn=os.urandom(6).hex(),
            key=exchange.key,
            ask=exchange.ask_key,
            setting=self._setting,
            time=time.time(),
            open=False,
        )

    @property
    def choices(self) -> Choices:
        return load_choices(self._store.home, self.id)

    @property
    def place(self) -> Place:
        chosen = self.choices.space
        return Place(self.id, self._asked_space if chosen is None else chosen)

    @property
    def recording(self) -> bool:
        return self._store.settings.record and not self.choices.off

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
        return [row.turn for row in (*self._found.dropped, *(self._found.twin or ())[1:])]

    @property
    def first_attempt(self) -> Row | None:
        """The turn that this one regenerates or goes on with."""
        rows = (row for row in self._found.dropped if row.slot == self.row.slot)
        return next(rows, None) if self.history or self.newest.begun else None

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
                save_choices(store.home, self.id, replace(self.choices, off=True), change)
        archived = store.chats.load(self.id).messages if store.chats.path(self.id).exists() else []
        ours = {row.turn for row in self._found.rows}
        imported = {mark(message.content) for message in archived if message.turn not in ours}
        recording = self.recording and f"chat:{self.id}" not in store.forgotten
        previous, messages = dict(zip(self.history[1:], self.history, strict=False)), []
        items = given()
        was_off = False
        for exchange in unseen:
            seen = self._found.altered.get(exchange)
            row = self.rows[exchange] = self._new_row(exchange, previous.get(exchange), seen)
            command = grammar.parse(exchange.ask, trigger)
            was_command = row.command and bool(seen and seen.ask == row.ask)
            row.command = was_command or bool(command and command.name != "remember")
            allowed = (seen.recorded or seen.open) if seen else mark(redact(exchange.ask)) not in imported
            was_off = command.name == "off" if command and command.name in ("off", "on") else was_off
            row.recorded = recording and allowed and not was_off and not command and not row.command
            messages += _messages(exchange, row, items) if row.recorded else []
        self._write([self.rows[exchange] for exchange in unseen], messages, resumed, list(self._found.altered.values()))

    def record(self, exchange: Exchange, given: Given, *, archive: bool) -> None:
        """Note the finished turn and, if it belongs there, put it in the archive."""
        row = self.row
        row.key, row.open = exchange.key, bool(exchange.messages[-1].get("tool_calls"))
        row.recorded = archive and not row.open and self.recording
        self._write([row], _messages(exchange, row, given) if row.recorded else [], [], [])
        self.release()
        if self._found.twin and row.recorded:
            recognition.set_aside(self._store, self._found.twin[0], self._found.twin[1:])

    def release(self) -> None:
        """Once only, since the chat's next turn may begin before this one is closed."""
        if self._found.claimed:
            self._found.claimed = False
            self._ledger.under_way.discard(self.id)

    def _file_in_space(self) -> None:
        """The whole chat follows when its space changes, by a header, a command or an undo."""
        if (space := self.place.space) != (self._ledger.memo(self.id, "filed in", str) or ""):
            with self._store.home.change(None) as change:
                self._store.chats.revise(self.id, change, space=space)
            self._ledger.set_memo(self.id, "filed in", space)

    def _write(self, rows: list[Row], messages: list[Message], resumed: list[Row], replaced: list[Row]) -> None:
        self._file_in_space()
        left = [row for row in (*self._found.dropped, *replaced) if not row.left]
        branch = Branch([row.turn for row in left if row.recorded], [row.turn for row in resumed if row.recorded])
        branches = (branch.left or branch.resumed) and self._store.chats.exists(self.id)
        records: list[Record] = [branch] if branches else []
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
