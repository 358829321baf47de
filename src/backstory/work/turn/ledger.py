"""The turns that the proxy has seen, as digests, and what each chat's prompt was given."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from backstory.base.home import Home
from backstory.base.sqlite import Tables
from backstory.work.turn.choices import Choices

T = TypeVar("T")
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS turns (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, chat TEXT, turn TEXT, key TEXT, ask TEXT, row BLOB, UNIQUE (chat, turn));
CREATE TABLE IF NOT EXISTS memos (chat TEXT, name TEXT, value BLOB, PRIMARY KEY (chat, name));
CREATE INDEX IF NOT EXISTS turns_key ON turns (key);
CREATE INDEX IF NOT EXISTS turns_ask ON turns (ask);
"""


class Row(msgspec.Struct, omit_defaults=True, kw_only=True):
    turn: str
    """Its id, also in the archive."""
    key: str = ""
    ask: str
    slot: str
    """The human's message in its place, which all regenerations share."""
    number: int
    setting: str = ""
    """A digest of the system prompt and the headers that it came with."""
    time: float = 0
    opener: bool = False
    """It came with no history."""
    left: bool = False
    open: bool = False
    """The model called a tool, so the turn goes on."""
    recorded: bool = False
    command: bool = False
    before: Choices | None = None
    """The chat's choices before the turn, if it changed them or the chat's facts."""
    removed: bool = False
    """Its command removed something, and would remove something else if it ran again."""
    saved: list[str] = []
    """Ids of the facts that it saved."""
    listing: list[str] = []
    """Ids of the items that its reply numbered."""
    pending: dict[str, Any] = {}
    """What its reply asked for, which only the very next message can give."""


_rows = msgspec.json.Decoder(Row).decode_lines


class Ledger:
    def __init__(self, home: Home) -> None:
        self._tables = Tables.open_or_replace(
            home.state / "turns.db", _SCHEMA, lambda fault: home.report(f"{fault} Chats without a header start afresh.")
        )
        self.lock = self._tables.lock
        self._passing: dict[tuple[str, str], bytes] = {}
        self.under_way: set[str] = set()
        """Chats whose turn has begun but has no row yet."""

    def close(self) -> None:
        self._tables.close()

    def rows(self, chat: str) -> list[Row]:
        """In the order in which they were first seen."""
        rows = self._tables.query("SELECT row FROM turns WHERE chat = ? ORDER BY seq", chat)
        return _rows(b"\n".join([row for (row,) in rows]))

    def chats_with(self, column: str, value: str) -> list[str]:
        """The chats that most lately had a turn with this `key` or `ask`."""
        rows = self._tables.query(f"SELECT chat FROM turns WHERE {column} = ? ORDER BY seq DESC LIMIT 64", value)
        return list(dict.fromkeys(chat for (chat,) in rows))

    def save(self, chat: str, rows: Iterable[Row]) -> None:
        values = [(chat, row.turn, row.key, row.ask, msgspec.json.encode(row)) for row in rows]
        sql = "INSERT INTO turns VALUES (NULL, ?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET key = ?3, row = ?5"
        with self._tables.transaction():
            self._tables.execute_many(sql, values)

    def memo(self, chat: str, name: str, kind: type[T]) -> T | None:
        sql = "SELECT value FROM memos WHERE chat = ? AND name = ?"
        value = self._passing.get((chat, name)) or self._tables.value(sql, chat, name)
        return msgspec.json.decode(value, type=kind) if value else None

    def set_memo(self, chat: str, name: str, value: object, durable: bool = True) -> None:
        """What is said off the record is not `durable`: it stays in this process."""
        if durable:
            self._passing.pop((chat, name), None)
            self._tables.query("REPLACE INTO memos VALUES (?, ?, ?)", chat, name, msgspec.json.encode(value))
        else:
            self._passing[chat, name] = msgspec.json.encode(value)

    def memos(self, chat: str, prefix: str, kind: type[T]) -> list[T]:
        rows = self._tables.query("SELECT value FROM memos WHERE chat = ? AND instr(name, ?) = 1", chat, prefix)
        return [msgspec.json.decode(value, type=kind) for (value,) in rows]

    def chats_given(self, item: str) -> list[str]:
        sql = "SELECT DISTINCT chat FROM memos WHERE instr(CAST(value AS TEXT), ?)"
        return [chat for (chat,) in self._tables.query(sql, msgspec.json.encode(item).decode())]

    def erase_chat(self, chat: str) -> None:
        self._passing = {key: value for key, value in self._passing.items() if key[0] != chat}
        for table in ("turns", "memos"):
            self._tables.query(f"DELETE FROM {table} WHERE chat = ?", chat)

    def erase_memos(self, holding: str) -> None:
        """Leave no trace of the memos that hold this text, as JSON spells it."""
        self._passing = {key: value for key, value in self._passing.items() if holding.encode() not in value}
        self._tables.query("DELETE FROM memos WHERE instr(CAST(value AS TEXT), ?)", holding)
        self._tables.empty_journal()

    def copy_memos(self, source: str, target: str) -> None:
        self._tables.query(
            "INSERT OR IGNORE INTO memos SELECT ?, name, value FROM memos WHERE chat = ?", target, source
        )

    def add_notice(self, chat: str, notice: str) -> None:
        """Have the chat's next reply tell the user something."""
        with self.lock:
            self.set_memo(chat, "notices", [*(self.memo(chat, "notices", list[str]) or []), notice])

    def take_notices(self, chat: str) -> list[str]:
        with self.lock:
            if notices := self.memo(chat, "notices", list[str]):
                self.set_memo(chat, "notices", [])
        return notices or []
