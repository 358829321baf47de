"""SQLite files that several processes share."""

import sqlite3
from pathlib import Path

from filelock import FileLock

WAIT_SECONDS = 60


def connect(path: Path, schema: str) -> sqlite3.Connection:
    """For use under the caller's own lock, with explicit transactions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # SQLite does not wait for a busy file while it changes the journal mode.
    with FileLock(path.with_suffix(".lock"), timeout=WAIT_SECONDS):
        connection = sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {schema}")
        except sqlite3.Error:
            connection.close()
            raise
    return connection


def is_corruption(error: sqlite3.Error) -> bool:
    """As opposed to a lock or a full disk, which pass."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def delete(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
