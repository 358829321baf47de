"""Which chats have been read, how far, and what went wrong."""

import contextlib
import time
from collections.abc import Iterable, Iterator

import msgspec
from filelock import FileLock

from backstory.base.home import Home
from backstory.base.sqlite import Tables, listed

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
        self._tables = Tables.open_or_replace(
            home.state / "learning.db",
            _SCHEMA,
            lambda fault: home.report(f"{fault} Chats are read again for learning."),
        )

    def close(self) -> None:
        self._tables.close()

    @contextlib.contextmanager
    def lease(self, wait: bool) -> Iterator[bool]:
        """Only other learners wait for it. The system ends it with its process, so a crash delays nobody."""
        lock = FileLock(self._tables.path.with_suffix(".lease"))
        with contextlib.suppress(TimeoutError):
            lock.acquire(blocking=wait)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def all(self) -> dict[str, Job]:
        return {row[0]: Job(*row) for row in self._tables.query("SELECT * FROM jobs")}

    def get(self, name: str) -> Job:
        return next((Job(*row) for row in self._tables.query("SELECT * FROM jobs WHERE name = ?", name)), Job(name))

    def save(self, job: Job) -> None:
        self._tables.query("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *msgspec.structs.astuple(job))

    def finish(self, job: Job, error: str = "") -> None:
        job.pending, job.error, job.time = bool(error), error, time.time()
        job.attempts = job.attempts + 1 if error else 0
        self.save(job)

    def drop(self, name: str) -> None:
        """What was read stays known, so that a chat that comes back is not read twice."""
        self._tables.query("DELETE FROM jobs WHERE name = ?", name)

    def done(self, name: str) -> set[str]:
        """Digests of the parts of a job that need no more work."""
        return {part for (part,) in self._tables.query("SELECT part FROM done WHERE job = ?", name)}

    def mark_done(self, name: str, parts: Iterable[str]) -> None:
        self._tables.query("INSERT OR IGNORE INTO done SELECT ?, value FROM json_each(?)", name, listed(parts))

    def erase(self, name: str | None = None) -> None:
        """Without a name, every job starts afresh."""
        self._tables.query("DELETE FROM jobs WHERE name = ?1 OR ?1 IS NULL", name)
        self._tables.query("DELETE FROM done WHERE job = ?1 OR ?1 IS NULL", name)
        self._tables.empty_journal()

    def retry(self) -> None:
        self._tables.query("UPDATE jobs SET attempts = 0")

    def failures(self) -> list[Failure]:
        jobs = (Job(*row) for row in self._tables.query("SELECT * FROM jobs WHERE attempts"))
        return [Failure(f"chat:{j.chat}" if j.chat else j.name, j.error, j.attempts, not j.is_open) for j in jobs]
