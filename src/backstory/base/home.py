"""A home folder: its settings, and the one path by which its files are written."""

import contextlib
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory.base.errors import BackstoryError, explain
from backstory.base.files import append_lines, expanded, read_bytes, read_text, rename, replace_files, stamp
from backstory.base.history import USER, Action, Edit, History
from backstory.base.settings import Settings, load_settings, parse_settings, settings_in

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger("backstory")
LOCK_SECONDS = 60
STATE_FORMAT = 1
"""Of all that is in `state/`."""


class Change:
    """Edits that are made together when the `with` block ends, and undone together."""

    def __init__(self, action: Action | None) -> None:
        self.action = action
        self.contents: dict[Path, bytes | None] = {}
        self.by_line: set[Path] = set()

    def write(self, path: Path, content: str | bytes | None, *, by_line: bool = False) -> None:
        """None deletes. `by_line` says that each line stands alone, so undo can work around later edits."""
        self.contents[path] = content.encode(errors="replace") if isinstance(content, str) else content
        if by_line:
            self.by_line.add(path)

    def read(self, path: Path) -> bytes | None:
        """The file as this change would leave it."""
        return self.contents[path] if path in self.contents else read_bytes(path)

    def describe(self, summary: str) -> None:
        if self.action:
            self.action.summary = summary


class Home:
    def __init__(self, root: Path, overrides: Mapping[str, Any], parent: "Home | None" = None) -> None:
        self.root = expanded(root).resolve()
        self.state = self.root / "state"
        self.config = self.root / "config.toml"
        self.history = History(self.root)
        self.faults: deque[str] = deque(maxlen=5)
        self.observers: list[Callable[[Collection[Path]], None]] = []
        """Told of each write, under the lock, for files that are derived from others."""
        self._stale = self.root / "index" / "stale"
        self._overrides, self._parent = overrides, parent
        self._settings_source = self._source()
        self._values = settings_in(self.config)
        self._settings = self._load_settings(self._values)
        self._version = self.state / "version"
        if (version := (read_bytes(self._version) or b"").strip()).isdigit() and int(version) > STATE_FORMAT:
            raise BackstoryError(f"{self.root} was written by a newer Backstory. Upgrade to open it.")
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.root.stat().st_mode & 0o077:
            with contextlib.suppress(OSError):  # Some file systems have no modes.
                self.root.chmod(0o700)

    @property
    def settings(self) -> Settings:
        """Follows `config.toml`."""
        if (source := self._source()) != self._settings_source:
            with self.tolerating("Reading the settings"):
                self._reload_settings()
            self._settings_source = source
        return self._settings

    def _source(self) -> object:
        return stamp(self.config), self._parent and self._parent.settings

    def _load_settings(self, values: Mapping[str, Any]) -> Settings:
        return load_settings(values, str(self.config), self._overrides, self._parent.settings if self._parent else None)

    def _reload_settings(self) -> None:
        """A typo must not hold back a `record = false` beside it. While there is one, no setting is dropped."""
        written, good = settings_in(self.config), {}
        for name, value in written.items():
            with self.tolerating("Reading the settings"):
                parse_settings({name: value}, str(self.config))
                good[name] = value
        self._values = good if good == written else self._values | good
        self._settings = self._load_settings(self._values)

    def configure(self, values: Mapping[str, Any], actor: str = USER) -> None:
        """Change `config.toml`, keeping its comments. None puts a setting back to its default."""
        import tomlkit

        checked = parse_settings({name: value for name, value in values.items() if value is not None}, "the change")
        with self.change(actor, f"Set {', '.join(values)}") as change:
            document = tomlkit.parse(read_text(self.config) if self.config.exists() else "")
            for name, value in values.items():
                if value is None:
                    document.pop(name, None)
                else:
                    document[name] = getattr(checked, name)
            change.write(self.config, tomlkit.dumps(document))

    @property
    def memories(self) -> Path:
        """The folder that facts and saved exchanges share."""
        return self.folder(self.settings.memories_dir)

    def folder(self, setting: str) -> Path:
        return Path(os.path.normpath(self.root / expanded(setting)))

    @contextlib.contextmanager
    def tolerating(self, task: str) -> Iterator[None]:
        """For work whose failure must not stop a chat: it is logged and shown by `status`."""
        try:
            yield
        except Exception as error:
            self.report(f"{task} failed: {explain(error)}", trace=not isinstance(error, BackstoryError | OSError))

    def report(self, fault: str, trace: bool = False) -> None:
        log.warning("%s", fault, exc_info=trace)
        self.faults.append(f"{time.strftime('%Y-%m-%d %H:%M')} {fault}")

    @cached_property
    def _lock(self) -> "BaseFileLock":
        from filelock import FileLock

        return FileLock(self.state / "write.lock")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Excludes other threads and processes; re-entrant. Never hold it across a model call."""
        try:
            self._lock.acquire(timeout=LOCK_SECONDS, poll_interval=0.002)
        except TimeoutError as error:
            raise BackstoryError(f"Another process has been writing to {self.root} for a minute.") from error
        try:
            if not self._version.exists():
                replace_files({self._version: b"%d\n" % STATE_FORMAT})
            yield
        finally:
            self._lock.release()

    @contextlib.contextmanager
    def change(self, actor: str | Action | None = USER, summary: str = "") -> Iterator[Change]:
        """Read, then write, under the lock. An Action gains more edits; with None there is nothing to undo."""
        with self.locked():
            change = Change(Action.new(actor, summary) if isinstance(actor, str) else actor)
            yield change
            before = {path: read_bytes(path) for path in change.contents}
            contents = {path: content for path, content in change.contents.items() if content != before[path]}
            if not contents:
                return
            if change.action:
                name = self.history.name
                edits = [Edit.between(name(p), before[p], new, p in change.by_line) for p, new in contents.items()]
                self.history.record(change.action, edits)
            try:
                self._replace(contents)
            except OSError:
                if change.action and isinstance(actor, str):
                    self.history.file(change.action).unlink()
                raise

    def append(self, path: Path, lines: bytes) -> None:
        """For logs such as the archive, which must not be rewritten to grow."""
        with self.locked():
            append_lines(path, lines)
            self._written([path])

    def move(self, old: Path, new: Path) -> None:
        """A rename that is no action of the user's. Earlier actions follow the file to its new name."""
        with self.locked():
            self.history.record_move(old, new)
            rename(old, new)
            self.mark_stale([old, new])

    def undo(self, actor: str = USER, id: str | None = None) -> Action:
        with self.locked():
            action = self.history.find(actor, id)
            try:
                contents = self.history.reversal(action)
            except BackstoryError as error:
                self.history.mark(action, "stuck")
                message = f"Cannot undo “{action.summary}”: {error}. The next undo goes to the action before it."
                raise BackstoryError(message) from error
            self._replace(contents)
            self.history.mark(action, "undone")
            return action

    def _replace(self, contents: Mapping[Path, bytes | None]) -> None:
        replace_files(contents)
        self._written(contents)

    def _written(self, paths: Collection[Path]) -> None:
        self.mark_stale(paths)
        for observe in self.observers:
            with self.tolerating("Following a change"):
                observe(paths)

    def mark_stale(self, paths: Iterable[Path]) -> None:
        """Leave word for whichever process searches next, so that writing never has to load the index."""
        with self.tolerating("Telling the index of a change"):
            self._stale.mkdir(parents=True, exist_ok=True)
            draft = self._stale.parent / f".{os.urandom(8).hex()}"
            draft.write_bytes(b"\0".join(map(os.fsencode, paths)))
            draft.replace(self._stale / draft.name[1:])

    def stale(self) -> dict[Path, list[str]]:
        """The notes that `mark_stale` left, with their paths. Delete a note once its paths are indexed."""
        try:
            notes = list(self._stale.iterdir())
        except FileNotFoundError:
            return {}
        return {note: [os.fsdecode(path) for path in (read_bytes(note) or b"").split(b"\0") if path] for note in notes}
