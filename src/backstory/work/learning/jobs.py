"""Which chats have been read, how far, and what went wrong."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from filelock import FileLock

from backstory.base import sqlite
from backstory.base.home import Home

ATTEMPTS = 3
RETRY_SECONDS = 120
MERGE = "merge"
_SCHEMA = """
PRAGMA secure_delete = ON;
PRAGMA user_version = 1;
CREATE TABLE IF NOT EXISTS jobs (
    name TEXT PRIMARY KEY, stamp TEXT, chat TEXT, date REAL, pending INT, attempts INT, error TEXT, time REAL);
CREATE TABLE IF NOT EXISTS done (job TEXT, part TEXT, PRIMARY KEY (job, part)) WITHOUT ROWID;
"""


class Job(msgspec.Struct):
    name: str
    """The name of a chat's file, or `merge`."""
    stamp: str = ""
    """Of the file when it was last looked at."""
    chat: str = ""
    date: float = 0
    """Of the chat's last message."""
    pending: int = False
    attempts: int = 0
    error: str = ""
    time: float = 0
    """Of the last attempt."""

    @property
    def is_open(self) -> bool:
        return bool(self.pending) and self.attempts < ATTEMPTS

    @property
    def due(self) -> float:
        return self.time + RETRY_SECONDS * self.attempts**2 if self.attempts else 0


class Failure(msgspec.Struct, frozen=True):
    job: str
    """`chat:<id>`, or `merge`."""
    error: str
    attempts: int
    given_up: bool

    def __str__(self) -> str:
        outlook = "`backstory learn --retry` tries again" if self.given_up else "it will be tried again"
        return f"{self.job} failed ({self.attempts} of {ATTEMPTS} attempts; {outlook}): {self.error}"


class Jobs:
    def __init__(self, home: Home) -> None:
        self._path = home.state / "learning.db"
        self._lock = threading.Lock()
        try:
            self._connection = sqlite.connect(self._path, _SCHEMA)
        except sqlite3.DatabaseError as error:
            if not sqlite.is_corruption(error):
                raise
            home.report(f"{self._path} was corrupt ({error}). Chats are read again for learning.")
            sqlite.delete(self._path)
            self._connection = sqlite.connect(self._path, _SCHEMA)

    def close(self) -> None:
        self._connection.close()

    def _query(self, sql: str, *parameters: Any) -> list[Any]:
        with self._lock:
            return self._connection.execute(sql, parameters).fetchall()

    @contextlib.contextmanager
    def lease(self, wait: bool) -> Iterator[bool]:
        """Only other learners wait for it. The system ends it with its process, so a crash delays nobody."""
        lock = FileLock(self._path.with_suffix(".lease"))
        with contextlib.suppress(TimeoutError):
            lock.acquire(blocking=wait)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def all(self) -> dict[str, Job]:
        return {row[0]: Job(*row) for row in self._query("SELECT * FROM jobs")}

    def get(self, name: str) -> Job:
        return next((Job(*row) for row in self._query("SELECT * FROM jobs WHERE name = ?", name)), Job(name))

    def save(self, job: Job) -> None:
        self._query("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *msgspec.structs.astuple(job))

    def finish(self, job: Job, error: str = "") -> None:
        job.pending, job.attempts, job.error, job.time = (
            bool(error),
            job.attempts + 1 if error else 0,
            error,
            time.time(),
        )
        self.save(job)

    def drop(self, name: str) -> None:
        """What was read stays known, so that a chat that comes back is not read twice."""
        self._query("DELETE FROM jobs WHERE name = ?", name)

    def done(self, name: str) -> set[str]:
        """Digests of the parts of a job that need no more work."""
        return {part for (part,) in self._query("SELECT part FROM done WHERE job = ?", name)}

    def mark_done(self, name: str, parts: Iterable[str]) -> None:
        listed = msgspec.json.encode(list(parts)).decode()
        self._query("INSERT OR IGNORE INTO done SELECT ?, value FROM json_each(?)", name, listed)

    def erase(self, name: str | None = None) -> None:
        """Without a name, every job starts afresh."""
        self._query("DELETE FROM jobs WHERE name = ?1 OR ?1 IS NULL", name)
        self._query("DELETE FROM done WHERE job = ?1 OR ?1 IS NULL", name)
        self._query("PRAGMA wal_checkpoint(TRUNCATE)")

    def retry(self) -> None:
        self._query("UPDATE jobs SET attempts = 0")

    def failures(self) -> list[Failure]:
        jobs = (Job(*row) for row in self._query("SELECT * FROM jobs WHERE attempts"))
        return [Failure(f"chat:{j.chat}" if j.chat else j.name, j.error, j.attempts, not j.is_open) for j in jobs]
