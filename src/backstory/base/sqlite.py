"""SQLite files that several threads and processes share."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec
from filelock import FileLock

WAIT_SECONDS = 60
IN_LIST = "IN (SELECT value FROM json_each(?))"


def listed(values: Iterable[Any]) -> str:
    """The parameter for `IN_LIST`."""
    return msgspec.json.encode(list(values)).decode()


class Tables:
    def __init__(self, path: Path, schema: str) -> None:
        self.path = path
        self.lock = threading.RLock()
        self._writes = 0
        path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite does not wait for a busy file while it changes the journal mode.
        with FileLock(path.with_suffix(".lock"), timeout=WAIT_SECONDS):
            self._connection = sqlite3.connect(
                path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {schema}")
            except sqlite3.Error:
                self.close()
                raise

    @classmethod
    def open_or_replace(cls, path: Path, schema: str, report: Callable[[str], object]) -> Self:
        """A corrupt file is reported and begun afresh."""
        try:
            return cls(path, schema)
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
            report(f"{path} was corrupt ({error}).")
            delete(path)
            return cls(path, schema)

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        with self.lock:
            return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first row; None if there is no row."""
        return rows[0][0] if (rows := self.query(sql, *parameters)) else None

    def batches(self, sql: str, *parameters: Any) -> Iterator[list[Any]]:
        """For results too large to hold as Python objects. The caller holds a transaction."""
        cursor = self._connection.execute(sql, parameters)
        while batch := cursor.fetchmany(4096):
            yield batch

    def insert(self, sql: str, *parameters: Any) -> int:
        """Gives the new row's id. The caller holds a transaction."""
        return self._connection.execute(sql, parameters).lastrowid or 0

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    @contextlib.contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        with self.lock, self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            self._writes += write
            yield

    def version(self) -> tuple[int, int]:
        """Changes whenever another process writes, or this one does in a transaction."""
        return self.value("PRAGMA data_version"), self._writes

    def empty_journal(self) -> None:
        """It would go on holding what was deleted."""
        self.query("PRAGMA wal_checkpoint(TRUNCATE)")


def is_corruption(error: sqlite3.Error) -> bool:
    """As opposed to a lock or a full disk, which pass."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def delete(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
