"""Imports other programs' chat folders as they change. The folders are only read."""

import contextlib
import math
import threading
import time
from pathlib import Path

import msgspec

from backstory.base import watching
from backstory.base.files import changed_at, inode, read_bytes, stamp
from backstory.base.history import BACKGROUND
from backstory.base.text import well_formed
from backstory.work.store import Store

REST_SECONDS = 3.0
"""A file is read once it has been left alone for so long, and counts as deleted once it has been gone as long."""
TICK_SECONDS = 1.0
RETRY_SECONDS = 30.0
SWEEP_SECONDS = 600.0
"""Network drives tell of no changes."""


class Seen(msgspec.Struct, omit_defaults=True):
    stamp: str
    folder: int | None
    """The inode of its folder. In another folder of that name, such as an empty mount point, it was not deleted."""
    faults: list[str] = []


class State(msgspec.Struct):
    files: dict[str, Seen] = {}
    pauses: list[tuple[float, float | None]] = []
    """When the setting `record` was off. What was said then is never taken in."""
    version: int = 1


class Follower:
    """Starts when it is made. Of all the processes on a home, one follows, and the others stand by."""

    def __init__(self, store: Store) -> None:
        self._store, self._home = store, store.home
        self._path = store.home.state / "imports" / "followed.json"
        self._state = State()
        self._gone: dict[str, float] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="follower", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        from filelock import FileLock, Timeout

        lock, pause = FileLock(self._home.state / "follow.lock"), 0.0
        while not self._closing.wait(pause):
            pause = RETRY_SECONDS
            with self._home.tolerating("Following chat folders"):
                if self._store.settings.follow:
                    with contextlib.suppress(Timeout), lock.acquire(blocking=False):
                        self._follow()
                pause = TICK_SECONDS

    def _wanted(self) -> tuple[list[Path], bool]:
        settings = self._store.settings
        return [folder for folder in map(self._home.folder, settings.follow) if folder.is_dir()], settings.record

    def _follow(self) -> None:
        """Returns when the settings change, or a folder comes or goes."""
        try:
            self._state = msgspec.json.decode(read_bytes(self._path) or b"{}", type=State)
        except msgspec.DecodeError:
            self._state = State()  # Reading every file again adds nothing twice.
        folders, recording = wanted = self._wanted()
        self._note_pause(not recording)
        # If a folder comes back without some chats, they were not deleted in LM Studio.
        files = self._state.files.items()
        self._state.files = {name: seen for name, seen in files if any(map(Path(name).is_relative_to, folders))}
        self._take({})
        if not folders or not recording:
            while not self._closing.wait(TICK_SECONDS) and self._wanted() == wanted:
                pass
            return
        due = 0.0
        for changes in watching.changes(folders, self._closing, TICK_SECONDS):
            if self._wanted() != wanted:
                return
            if changes:
                due = min(due, time.monotonic() + REST_SECONDS)
            if time.monotonic() >= due:
                unsettled = self._sweep(folders)
                due = time.monotonic() + (REST_SECONDS if unsettled else SWEEP_SECONDS)

    def _note_pause(self, paused: bool) -> None:
        pauses = self._state.pauses
        if paused != (bool(pauses) and pauses[-1][1] is None):
            # The setting may have been changed while no process ran.
            changed = self._home.config.stat().st_mtime if self._home.config.exists() else 0
            since = changed if changed > (self._path.stat().st_mtime if self._path.exists() else 0) else time.time()
            if paused:
                pauses.append((since, None))
            else:
                pauses[-1] = pauses[-1][0], since
            self._save()

    def _save(self) -> None:
        with self._home.change(None) as change:
            change.write(self._path, msgspec.json.encode(self._state))

    def _sweep(self, folders: list[Path]) -> bool:
        """True if some file has to be looked at again soon."""
        from backstory.work.importers.formats import JSON_SUFFIXES
        from backstory.work.importers.importer import files_below

        files = self._state.files
        paths = (path for folder in folders for path in files_below(folder))
        stamps = {str(path): stamp(path) for path in paths if path.name.lower().endswith(JSON_SUFFIXES)}
        # A name that is not valid Unicode cannot be noted, and no chat program writes one.
        stamps = {path: now for path, now in stamps.items() if now and path == well_formed(path)}
        changed = [path for path, now in stamps.items() if path not in files or files[path].stamp != now]
        rested = [path for path in changed if abs(time.time() - changed_at(stamps[path])) >= REST_SECONDS]
        known = len(files)
        self._forget_deleted(set(stamps))
        if rested or len(files) != known:
            self._take({path: stamps[path] for path in rested})
        return len(rested) < len(changed) or bool(self._gone)

    def _take(self, stamps: dict[str, str]) -> None:
        from backstory.work.importers import formats, report
        from backstory.work.importers.intake import Intake

        def on_chat(count: int) -> None:
            if self._closing.is_set() or not self._store.settings.record:
                raise _Stopped

        pauses = [(start, end or math.inf) for start, end in self._state.pauses]
        result, seen = report.Imported(files=len(stamps)), {}
        intake = Intake(self._store, None, result, on_chat, pauses)
        with contextlib.suppress(_Stopped):
            for name, current in stamps.items():
                earlier, folder = len(result.skipped), inode(Path(name).parent)
                with intake.reading(Path(name)), contextlib.suppress(formats.Unknown):
                    try:
                        intake.take_chats(Path(name))
                    except OSError:
                        current = ""  # On Windows, another program may have it locked, so the next sweep tries again.
                        raise
                seen[name] = Seen(current, folder, [skipped.cause for skipped in result.skipped[earlier:]])
        intake.flush()
        self._state.files |= seen
        self._save()
        result.skipped = [report.Skipped(n, cause) for n, file in self._state.files.items() for cause in file.faults]
        result.state = "done" if len(seen) == len(stamps) else "interrupted"
        report.save(self._home, "following", result)
        if result.messages:
            self._store.idle.wake()

    def _forget_deleted(self, present: set[str]) -> None:
        """Only LM Studio's chats: coding agents clear out old sessions by themselves."""
        from backstory.work.importers import lmstudio

        files, now = self._state.files, time.monotonic()
        missing = files.keys() - present
        self._gone = {name: self._gone.get(name, now) for name in missing}
        names = {Path(name).name for name in present} if missing else set()
        # All of several chats gone at once is a new installation or a sync gone wrong.
        several = sum(name.endswith(lmstudio.SUFFIX) for name in missing) > 1
        wiped = several and not any(name.endswith(lmstudio.SUFFIX) for name in names)
        for path in [Path(name) for name, since in self._gone.items() if now - since >= REST_SECONDS]:
            deleted = inode(path.parent) == files.pop(str(path)).folder and not path.exists()
            del self._gone[str(path)]
            if deleted and path.name.endswith(lmstudio.SUFFIX) and path.name not in names and not wiped:
                with self._home.change(BACKGROUND) as change:
                    if self._store.chats.path(chat := lmstudio.chat_id(path)).exists():
                        title = self._store.chats.forget(chat, change)
                        change.describe(f"Forget {title}, which was deleted in LM Studio")


class _Stopped(Exception):
    pass
