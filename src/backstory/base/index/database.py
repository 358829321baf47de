"""The index on disk: one SQLite file that every process of a home shares."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from backstory.base.entry import Entry, Update, mark
from backstory.base.files import digest
from backstory.base.index import passages
from backstory.base.sqlite import IN_LIST, Tables, listed
from backstory.base.text import size, squeeze, terms

VERSION = 4
"""Raise it when the tables, the passages or the terms change: a new file is then built."""

# Ids are never reused, so a process catches up by reading what is newer than the last id that it saw.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS meta (name TEXT PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE, stamp TEXT, problem TEXT, bookmark BLOB);
CREATE TABLE IF NOT EXISTS items (
    item TEXT PRIMARY KEY, kind TEXT, space TEXT, time REAL, first INT, last INT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, source INT, digest TEXT, item TEXT, said TEXT, turn TEXT, data BLOB);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY AUTOINCREMENT, entry INT, row BLOB, text TEXT, terms TEXT);
CREATE TABLE IF NOT EXISTS vectors (id INTEGER PRIMARY KEY AUTOINCREMENT, passage INT UNIQUE, vector BLOB);
CREATE TABLE IF NOT EXISTS unembedded (passage INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS removed (id INTEGER PRIMARY KEY AUTOINCREMENT, passage INT);
CREATE TABLE IF NOT EXISTS speakers (name TEXT PRIMARY KEY);
CREATE VIRTUAL TABLE IF NOT EXISTS postings USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii);
CREATE INDEX IF NOT EXISTS sources_problem ON sources (problem) WHERE problem != '';
CREATE INDEX IF NOT EXISTS items_time ON items (kind, time, last, space);
CREATE INDEX IF NOT EXISTS entries_source ON entries (source);
CREATE INDEX IF NOT EXISTS entries_item ON entries (item);
CREATE INDEX IF NOT EXISTS entries_said ON entries (said);
CREATE INDEX IF NOT EXISTS entries_turn ON entries (turn);
CREATE INDEX IF NOT EXISTS passages_entry ON passages (entry);
CREATE TRIGGER IF NOT EXISTS passage_removed AFTER DELETE ON passages BEGIN
    INSERT INTO postings (postings, rowid, terms) VALUES ('delete', old.id, old.terms);
    INSERT INTO removed (passage) VALUES (old.id);
    DELETE FROM vectors WHERE passage = old.id;
    DELETE FROM unembedded WHERE passage = old.id;
END;
"""
_SUM_UP_ITEM = """
INSERT INTO items
SELECT item, substr(item, 1, instr(item, ':') - 1), json_extract(CAST(data AS TEXT), '$.space'),
    julianday(json_extract(CAST(data AS TEXT), '$.date')), (SELECT min(id) FROM entries WHERE item = ?1), id
FROM entries WHERE item = ?1 ORDER BY id DESC LIMIT 1
"""
_IN_SPACE = "(?1 IS NULL OR space IS NULL OR space = ?1)"
_entry = msgspec.json.Decoder(Entry).decode


class Passage(NamedTuple):
    id: int
    text: str
    entry: Entry
    """Without its text."""
    said: str
    """The `mark` of the entry's text."""

    @property
    def embedded(self) -> str:
        return _headed(self.entry, self.text)


def path_in(folder: Path) -> Path:
    return folder / f"index-{VERSION}.db"


class Database(Tables):
    def __init__(self, path: Path) -> None:
        super().__init__(path, _SCHEMA)
        for other in path.parent.glob("index-*.db*"):  # An earlier release's would keep what is purged from now on.
            if not other.name.startswith(path.name):
                with contextlib.suppress(OSError):
                    other.unlink()
        self.born = time.time_ns()
        """Tells this opening from others, between which the file may have been built again."""

    def meta(self, name: str) -> Any:
        return self.value("SELECT value FROM meta WHERE name = ?", name)

    def set_meta(self, name: str, value: Any) -> None:
        self.query("REPLACE INTO meta VALUES (?, ?)", name, value)

    def stamps(self) -> dict[bytes, str]:
        return dict(self.query("SELECT path, stamp FROM sources"))

    def stamp(self, path: bytes) -> str:
        return self.value("SELECT stamp FROM sources WHERE path = ?", path) or ""

    def bookmark(self, path: bytes) -> bytes:
        return self.value("SELECT bookmark FROM sources WHERE path = ?", path) or b""

    def problems(self) -> list[str]:
        return [problem for (problem,) in self.query("SELECT problem FROM sources WHERE problem != ''")]

    def counts(self, space: str | None = None) -> dict[str, int]:
        """Items of each kind. `space` is a `file_key`."""
        return dict(self.query(f"SELECT kind, count(*) FROM items WHERE {_IN_SPACE} GROUP BY kind", space))

    def passages(self, ids: Iterable[int]) -> dict[int, Passage]:
        return {id: passage for id in ids if (passage := self.passage(id))}

    def passage(self, id: int) -> Passage | None:
        sql = "SELECT text, data, said FROM passages p JOIN entries e ON e.id = entry WHERE p.id = ?"
        return next((Passage(id, text, _entry(data), said) for text, data, said in self.query(sql, id)), None)

    def entries(self, column: str, values: Iterable[str], limit: int = -1) -> list[Entry]:
        """Entries, without their text, by `item` or `said`."""
        sql = f"SELECT data FROM entries WHERE {column} {IN_LIST} LIMIT ?"
        return [_entry(data) for (data,) in self.query(sql, listed(values), limit)]

    def items(self, kind: str, space: str | None = None, start: int = 0, limit: int = -1) -> list[tuple[Entry, Entry]]:
        """The first and the last entry of each item, without their text and the latest first. No file is opened."""
        page = f"SELECT * FROM items WHERE kind = ?2 AND {_IN_SPACE} ORDER BY time DESC, last DESC LIMIT ?3 OFFSET ?4"
        data = "(SELECT data FROM entries WHERE id = first), (SELECT data FROM entries WHERE id = last)"
        rows = self.query(f"SELECT {data} FROM ({page}) ORDER BY time DESC, last DESC", space, kind, limit, start)
        return [(_entry(first), _entry(last)) for first, last in rows]

    def put(self, path: bytes, stamp: str, update: Update) -> None:
        """An empty stamp says that the file is gone."""
        self.query(
            "INSERT INTO sources VALUES (NULL, ?1, ?2, ?3, ?4) "
            "ON CONFLICT (path) DO UPDATE SET stamp = ?2, problem = ?3, bookmark = ?4",
            *(path, stamp, update.problem, update.bookmark),
        )
        source = self.value("SELECT id FROM sources WHERE path = ?", path)
        entries, digests = update.entries, [digest(msgspec.json.encode(entry)) for entry in update.entries]
        held = "SELECT id, digest, item FROM entries WHERE source = ? ORDER BY id"
        stored = [] if update.appended else self.query(held, source)
        # Files mostly grow at their end, so the common start stays, and `before` never points at a removed passage.
        same = 0
        while same < min(len(stored), len(digests)) and stored[same][1] == digests[same]:
            same += 1
        vectors = self._remove([id for id, *_ in stored[same:]]) if stored[same:] else {}
        last = "SELECT max(id) FROM passages WHERE entry = (SELECT max(id) FROM entries WHERE source = ?)"
        before = self.value(last, source) or 0
        for entry, entry_digest in zip(entries[same:], digests[same:], strict=True):
            before = self._add(source, entry, entry_digest, before, vectors)
        changed = {*((item,) for *_, item in stored[same:]), *((entry.item,) for entry in entries[same:])}
        self.execute_many("DELETE FROM items WHERE item = ?", changed)
        self.execute_many(_SUM_UP_ITEM, changed)
        if not stamp:
            self.query("DELETE FROM sources WHERE id = ?", source)

    def _remove(self, entries: list[int]) -> dict[str, bytes]:
        """Gives back their vectors by text, so that what an edit left alone is not embedded again."""
        ids = listed(entries)
        rows = self.query(
            "SELECT data, text, vector FROM passages p JOIN vectors ON passage = p.id JOIN entries e ON e.id = entry "
            f"WHERE entry {IN_LIST}",
            ids,
        )
        self.query(f"DELETE FROM passages WHERE entry {IN_LIST}", ids)
        self.query(f"DELETE FROM entries WHERE id {IN_LIST}", ids)
        return {_headed(_entry(data), text): vector for data, text, vector in rows}

    def _add(self, source: int, entry: Entry, entry_digest: str, before: int, vectors: dict[str, bytes]) -> int:
        data = msgspec.json.encode(msgspec.structs.replace(entry, text=""))
        values = (source, entry_digest, entry.item, mark(entry.text), entry.turn, data)
        entry_id = self.insert("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)
        if entry.speaker:
            self.insert("INSERT OR IGNORE INTO speakers VALUES (?)", entry.speaker)
        labels, parts = passages.labels(entry), passages.cut(entry.text) or [""]
        for part, text in enumerate(parts):
            headed = _headed(entry, text)
            held = dict.fromkeys(terms(headed))
            place = entry_id, source, before, part, len(parts)
            shape = size(squeeze(text)), passages.traits(text, entry.role, len(held))
            row, words = np.array((*place, *shape, *labels), passages.ROW).tobytes(), " ".join(held)
            before = self.insert("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", entry_id, row, text, words)
            self.insert("INSERT INTO postings (rowid, terms) VALUES (?, ?)", before, words)
            if vector := vectors.get(headed):
                self.insert("INSERT INTO vectors VALUES (NULL, ?, ?)", before, vector)
            else:
                self.insert("INSERT INTO unembedded VALUES (?)", before)
        return before

    def clear(self) -> None:
        with self.transaction():
            for table in ("passages", "entries", "items", "sources", "speakers"):
                self.query(f"DELETE FROM {table}")

    def compact_postings(self) -> None:
        """After many writes a term is spread over many segments, which doubles the time to look it up."""
        with self.transaction():
            self.query("INSERT INTO postings (postings) VALUES ('optimize')")

    def scrub(self) -> None:
        """Leave nothing of removed entries in the file or its journal."""
        self.compact_postings()
        with self.transaction():
            spoke = "SELECT json_extract(CAST(data AS TEXT), '$.speaker') AS name FROM entries WHERE name NOT NULL"
            self.query(f"DELETE FROM speakers WHERE name NOT IN ({spoke})")
        self.query("VACUUM")
        self.empty_journal()


def _headed(entry: Entry, text: str) -> str:
    return f"{entry.heading}\n{text}" if entry.heading else text
