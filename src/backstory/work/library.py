"""Keeps the index in step with the files, whoever changes them."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from backstory.base import sqlite, watching
from backstory.base.entry import Update
from backstory.base.errors import BackstoryError, explain
from backstory.base.files import inode
from backstory.base.home import Home
from backstory.base.index.catalog import Catalog
from backstory.base.index.database import Database, path_in
from backstory.base.index.vectors import Vectors
from backstory.kinds.kind import Kind

T = TypeVar("T")
WATCH_SECONDS = 1.0
FILES_AT_ONCE = 50
"""In one transaction: other processes wait while it is open."""


class Closed(BackstoryError):
    pass


class Index:
    def __init__(self, home: Home) -> None:
        self.database = Database(path_in(home.root / "index"))
        self.catalog = Catalog(self.database)
        self.vectors = Vectors(home, self.database)
        self.inode = inode(self.database.path)

    def close(self) -> None:
        self.vectors.close()
        self.database.close()


class Library:
    def __init__(self, home: Home, kinds: Sequence[Kind]) -> None:
        self._home, self._kinds = home, kinds
        self._index: Index | None = None
        self._opening, self._scanning = threading.RLock(), threading.Lock()
        self._next_scan = 0.0
        self._watcher: threading.Thread | None = None
        self._closing = threading.Event()

    def close(self) -> None:
        self._closing.set()
        if self._watcher:
            self._watcher.join()
        self._drop()

    def run(self, job: Callable[[Index], T]) -> T:
        """Do a job on an up-to-date index. A corrupt one is built again."""
        try:
            try:
                return job(self._synced())
            except sqlite3.DatabaseError as error:
                if not sqlite.is_corruption(error):
                    raise
                self._home.report(f"The index was corrupt ({error}) and was built again from your files.")
                self._drop()
                sqlite.delete(path_in(self._home.root / "index"))
                return job(self._synced())
        except sqlite3.Error as error:
            hint = " Is the disk full or read-only?" if "disk" in str(error) or "readonly" in str(error) else ""
            raise BackstoryError(f"The index in {self._home.root / 'index'} cannot be used: {error}.{hint}") from error

    def settle(self, seconds: float) -> bool:
        """Wait for a scan that is under way, and briefly for the embedding. False if keyword search is incomplete."""
        self.run(lambda index: None)  # Scans, unless another thread already does.
        if not self._scanning.acquire(timeout=seconds):
            return False
        self._scanning.release()
        self.run(warm_up)
        self.run(lambda index: index.vectors.wait(min(2, seconds)))
        return True

    @property
    def as_it_stands(self) -> Index | None:
        """The index if it is open, however stale."""
        return self._index

    def rescan(self) -> None:
        """Have the next job look at every file first."""
        self._next_scan = 0

    def _drop(self) -> None:
        with self._opening:
            if self._index:
                self._index.close()
            self._index = None

    def _synced(self) -> Index:
        with self._opening:
            if self._index and inode(self._index.database.path) != self._index.inode:
                self._drop()  # The user deleted the index, as they may.
            if not self._index:
                self._index = Index(self._home)
                self.rescan()
            index = self._index
        for note, paths in self._home.stale().items():
            self._update(index, paths)
            with contextlib.suppress(PermissionError):  # On Windows, whoever is still reading it will delete it.
                note.unlink(missing_ok=True)
        # A chat does not wait for the watcher's first pass over a large folder.
        if time.monotonic() >= self._next_scan and self._scanning.acquire(blocking=not self._watcher):
            try:
                self._scan(index)
            finally:
                self._scanning.release()
        return index

    def _scan(self, index: Index) -> None:
        start = time.monotonic()
        known = {os.fsdecode(path): value for path, value in index.database.stamps().items()}
        changed = []
        for kind in self._kinds:
            for path in kind.files():
                if known.get(path) == kind.stamp(path):
                    known[path] = ""
                elif kind.owns(Path(path)):
                    changed.append(path)
        took = time.monotonic() - start
        self._update(index, [*changed, *(path for path, value in known.items() if value)])
        # With no watcher to tell of outside edits, look again as often as costs next to nothing.
        self._next_scan = float("inf") if self._watcher else time.monotonic() + min(2, took * 200)

    def _update(self, index: Index, paths: Iterable[str]) -> None:
        distinct = list(dict.fromkeys(paths))
        for start in range(0, len(distinct), FILES_AT_ONCE):
            with index.database.transaction():
                for path in distinct[start : start + FILES_AT_ONCE]:
                    key = os.fsencode(path)
                    index.database.put(key, *self._read(Path(path), index.database.bookmark(key)))
            if self._closing.is_set():
                raise Closed("This Memory is closed.")

    def _read(self, path: Path, bookmark: bytes) -> tuple[str, Update]:
        kind = self._owner(path)
        if not kind or not (current := kind.stamp(str(path))):
            return "", Update()
        try:
            return current, kind.entries_since(path, bookmark)
        except (BackstoryError, OSError) as error:
            return current, Update(problem=explain(error))
        except Exception as error:  # One odd file must not stop every search.
            return current, Update(problem=f"{path}: {explain(error)}")

    def _owner(self, path: Path) -> Kind | None:
        return next((kind for kind in self._kinds if kind.owns(path)), None)

    def watch(self) -> None:
        """Follow outside edits from now on, and keep the index ready so that no search waits for it."""
        if not self._watcher:
            self._watcher = threading.Thread(target=self._watch, name="watcher", daemon=True)
            self._watcher.start()

    def _watch(self) -> None:
        while not self._closing.is_set():
            with self._home.tolerating("Watching files"), contextlib.suppress(Closed):
                self._watch_folders()
                continue
            self.rescan()
            self._closing.wait(10)

    def _folders(self) -> list[Path]:
        return list(dict.fromkeys(folder for kind in self._kinds for folder in kind.folders() if folder.is_dir()))

    def _affects_others(self, path: Path) -> bool:
        """A folder that is moved tells nothing of the files in it."""
        kind = self._owner(path)
        return kind.governs(path) if kind else not path.is_file()

    def _take_in(self, paths: Sequence[Path], index: Index) -> None:
        """Our own writes are reported too, and are in the index already."""
        owned = ((str(path), kind) for path in paths if (kind := self._owner(path)))
        self._update(
            index, [path for path, kind in owned if kind.stamp(path) != index.database.stamp(os.fsencode(path))]
        )
        warm_up(index)

    def _watch_folders(self) -> None:
        """Returns when there are other folders to watch."""
        self._home.state.mkdir(exist_ok=True)
        folders, started = self._folders(), False
        for changed in watching.changes(folders or [self._home.state], self._closing, WATCH_SECONDS):
            paths = [path for path in changed if folders and not path.name.startswith(".")]
            if not started or any(map(self._affects_others, paths)):
                self.rescan()
            if paths or not started:
                self.run(partial(self._take_in, paths))
            started = True
            if self._folders() != folders:
                return


def warm_up(index: Index) -> None:
    """Do now what the next search would otherwise wait for."""
    index.vectors.ready()
    refresh(index)


def refresh(index: Index) -> None:
    with index.database.lock:
        index.catalog.refresh()
