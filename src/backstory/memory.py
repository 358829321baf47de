"""The public API: the one object that every door holds."""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory.base.files import expanded, file_key
from backstory.base.history import USER
from backstory.base.home import Home
from backstory.kinds.kind import OUTSIDE
from backstory.work.store import Store

if TYPE_CHECKING:
    from backstory.work.compaction.manual import Compacted
    from backstory.work.export import Exported
    from backstory.work.importers.report import Imported
    from backstory.work.purging import Purged
    from backstory.work.seeds.saving import Reply, SavedReplies
    from backstory.work.status import Status
    from backstory.work.turn.conversation import Caller
    from backstory.work.turn.turn import Turn


Progress = Callable[[int], object]


def _unwatched(progress: object) -> None:
    pass


class Memory(Store):
    """The memories in a home folder: by default `$BACKSTORY_HOME`, else `~/.backstory`.

    Keyword arguments override settings. Threads may share one Memory, and processes one home.
    """

    def __init__(
        self, home: str | os.PathLike[str] | None = None, *, parent: "Memory | None" = None, **settings: Any
    ) -> None:
        root = Path(home or os.environ.get("BACKSTORY_HOME") or "~/.backstory")
        super().__init__(Home(root, settings, parent.home if parent else None), parent)
        self._started = False

    def profile(self, name: str) -> "Memory":
        """Another person's store, inside this home. No name, or `default`, is this one."""
        if (name := name.strip().casefold()) in ("", "default"):
            return self
        profile = self.part(
            f"profile {name}", lambda: Memory(self.home.root / "profiles" / file_key(name), parent=self)
        )
        if self._started:
            profile.start()
        return profile

    def start(self) -> None:
        """For a long-running process: watch the folders, and work in the background, until `close`."""
        from backstory.work.importers.following import Follower
        from backstory.work.seeds.describing import Describer

        with self._opening:
            if not self._started:
                self._started = True
                self.library.watch()
                self.idle.add(self.home, self.learning.when_idle)
                self.idle.add(self.home, Describer(self))
                self.part("follower", lambda: Follower(self))

    def turn(self, body: Any, caller: "Caller") -> "Turn | None":
        """Begin a turn for a chat completion request. None for a request that is to be passed on untouched."""
        from backstory.work.turn import grammar, side, transcript
        from backstory.work.turn.turn import Turn

        parsed = transcript.parse(body)
        if not parsed.exchanges:
            return None
        is_command = grammar.parse(parsed.exchanges[-1].ask, self.settings.compact_trigger)
        if side.is_side_request(parsed, bool(body.get("stream"))) and not is_command:
            return None
        return Turn(self, body, parsed, caller)

    def import_chats(
        self, path: str | os.PathLike[str], progress: Progress = _unwatched, on_chat: Progress = _unwatched
    ) -> "Imported":
        """Import a file, a folder or an archive. Returns once all of it is fully searchable.

        `on_chat` is told of chats as they are read, and `progress` of passages as they are embedded.
        """
        from backstory.work.importers.importer import import_path

        return import_path(self, expanded(path), progress, on_chat)

    def export(self, path: str | os.PathLike[str]) -> "Exported":
        """To a `.jsonl` file, the chats; to a `.zip` file or a folder, the whole store."""
        from backstory.work.export import export_path

        return export_path(self, expanded(path))

    def purge(self, id: str) -> "Purged":
        """Erase an item for good, also one that was forgotten, with every copy that Backstory has made of it."""
        from backstory.work.purging import purge

        return purge(self, id)

    def replies(self, chat: str) -> "list[Reply]":
        """An archived chat's replies, numbered as `save` counts them."""
        from backstory.work.seeds.saving import archived_replies

        return archived_replies(self.chats.load(self._chat(chat)).messages)

    def save(self, chat: str, category: str, name: str, numbers: Collection[int] | None = None) -> "SavedReplies":
        """Save replies of an archived chat as seeds; without numbers, the last."""
        from backstory.work.seeds import saving

        return saving.save(self, saving.chosen(self.replies(chat), numbers), category, name, OUTSIDE)

    def inject(self, chat: str, *patterns: str) -> list[str]:
        """Keep saved files in a chat's prompt, and give their names."""
        from backstory.work.seeds import selection

        return selection.inject(self, self._chat(chat), patterns, USER)

    def remove(self, chat: str, *patterns: str) -> list[str]:
        """Take saved files, by default all, out of a chat's prompt."""
        from backstory.work.seeds import selection

        return selection.remove(self, self._chat(chat), patterns, USER)

    def delete(self, pattern: str) -> list[str]:
        """Delete a saved file, or a whole category, undoably."""
        from backstory.work.seeds import saving

        saving.delete(self, names := self.seeds.select(pattern), OUTSIDE)
        return names

    def compact(
        self, chat: str | None = None, note: str = "", progress: Callable[[str], object] = _unwatched
    ) -> "Compacted":
        """Write the transcript and a summary of an archived chat, by default the latest, and compact it in place."""
        from backstory.work.compaction.manual import compact_archived

        return compact_archived(self, self._chat(chat or self.chats.latest()), note, progress)

    def _chat(self, id: str) -> str:
        """From a chat's id, with or without `chat:`, or from one of its messages'."""
        return self.chats.locate(id.removeprefix("chat:"))[0]

    def status(self) -> "Status":
        from backstory.work.status import status

        return status(self)
