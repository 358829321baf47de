"""Takes the chats of one file after another into the archive, a batch at a time."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from backstory.base.errors import BackstoryError, explain
from backstory.base.history import Action
from backstory.base.home import Change
from backstory.kinds.archive import Chat
from backstory.kinds.kind import Place
from backstory.work.importers import formats, report
from backstory.work.importers.copies import Copy, when
from backstory.work.importers.report import Imported, Skipped
from backstory.work.store import Store

if TYPE_CHECKING:
    from backstory.work.importers.tidying import Pause

CHATS_AT_ONCE = 100
CHARACTERS_AT_ONCE = 2_000_000
"""Chats wait while a batch is written, and an interruption loses no more than one."""
REPORT_SECONDS = 1.0


class Unwritable(BackstoryError):
    """The fault is the store's, not the file's, so going on with the next file is no use."""


def legible(path: Path | str) -> str:
    """A file's name need not be valid Unicode."""
    return os.fsencode(path).decode(errors="replace")


@dataclass
class Intake:
    store: Store
    action: Action | None
    """None while following."""
    report: Imported
    on_chat: Callable[[int], object] = lambda count: None
    pauses: "Sequence[Pause] | None" = None
    names: dict[Path, str] = field(default_factory=dict)
    """What the user calls each folder that files are read from, such as the archive that was unpacked to it."""
    known: bool = False
    """Something other than chats was recognised, even if none of it was new."""
    _batch: list[Chat] = field(default_factory=list)
    _to_name: dict[str, str] = field(default_factory=dict)
    _characters: int = 0
    _reported: float = field(default_factory=time.monotonic)

    def name(self, path: Path) -> str:
        top = next((folder for folder in (path, *path.parents) if folder in self.names), None)
        return legible(Path(self.names[top], path.relative_to(top)) if top else path)

    def skip(self, path: Path, cause: str) -> None:
        self.report.skipped.append(Skipped(self.name(path), cause.replace(f": {path}", "").replace(f"{path} ", "")))

    @contextlib.contextmanager
    def reading(self, path: Path, counts: bool = True) -> Iterator[None]:
        """A file that cannot be read is reported, and the import goes on."""
        try:
            yield
        except Unwritable:
            raise
        except (BackstoryError, OSError) as error:
            self.skip(path, explain(error))
        self.report.files_read += counts
        self._tell()

    @contextlib.contextmanager
    def change(self) -> Iterator[Change]:
        try:
            with contextlib.ExitStack() as stack:
                try:
                    change = stack.enter_context(self.store.home.change(self.action))
                except BackstoryError as error:
                    raise Unwritable(str(error)) from error
                yield change
        except OSError as error:
            raise Unwritable(f"{explain(error)}. What was imported so far is kept; import again to go on.") from error

    def take_chats(self, path: Path) -> None:
        for found in formats.chats_in(path, lambda cause: self.skip(path, cause)):
            if isinstance(found, Copy):
                from backstory.work.importers.tidying import tidy

                if found.identified and found.title:
                    self._to_name[found.id] = str(found.title)
                try:
                    found = tidy(self.store, found, self.pauses)
                except formats.ODD_LAYOUT as error:
                    self.skip(path, formats.odd_layout(error))
                    continue
            if found:
                self._add(found, path)
            else:
                self.report.left_out += 1
            self.on_chat(1)

    def _add(self, chat: Chat, path: Path) -> None:
        times = (message.created for message in chat.messages)
        created = chat.header.created or next(filter(None, times), "") or when(int(path.stat().st_mtime))
        self._batch.append(Chat(replace(chat.header, created=created, source=self.name(path)), chat.messages))
        self._characters += sum(len(message.content) + 100 for message in chat.messages)
        if len(self._batch) >= CHATS_AT_ONCE or self._characters >= CHARACTERS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        store, batch, added = self.store, self._batch, []
        self._batch, self._characters = [], 0
        with self.change() as change:
            for chat in batch:
                if self.is_barred(chat.header.id):
                    self.report.left_out += 1
                    continue
                try:
                    added.append(store.chats.merge(chat.header, chat.messages, change))
                except BackstoryError as error:
                    self.report.skipped.append(Skipped(chat.header.source, explain(error)))
        for number in added:
            self.count_chat(number)
        while self._to_name:
            chat_id, title = self._to_name.popitem()
            store.facts.name_chat(Place(chat_id), title)
        self._tell()

    def is_barred(self, chat: str) -> bool:
        return f"chat:{chat}" in self.store.forgotten or self.store.chats.is_off(chat)

    def count_chat(self, new_messages: int) -> None:
        self.report.messages += new_messages
        self.report.chats += bool(new_messages)
        self.report.unchanged += not new_messages

    def _tell(self) -> None:
        if time.monotonic() - self._reported > REPORT_SECONDS:
            self._reported = time.monotonic()
            with contextlib.suppress(OSError):
                report.save(self.store.home, "import" if self.action else "following", self.report)
