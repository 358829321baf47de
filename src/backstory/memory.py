"""The public API: the one object that every door holds."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory.base.files import file_key
from backstory.base.home import Home
from backstory.work.store import Store

if TYPE_CHECKING:
    from backstory.work.importers.importer import Imported
    from backstory.work.status import Status
    from backstory.work.turn.conversation import Caller
    from backstory.work.turn.turn import Turn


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

        with self._opening:
            if not self._started:
                self._started = True
                self.library.watch()
                self.idle.add(self.home, self.learning.when_idle)
                self.part("follower", lambda: Follower(self))

    def turn(self, body: Any, caller: "Caller") -> "Turn | None":
        """Begin a turn for a chat completion request. None for a request that is to be passed on untouched."""
        from backstory.work.turn import side, transcript
        from backstory.work.turn.turn import Turn

        parsed = transcript.parse(body)
        if not parsed.exchanges or side.is_side_request(parsed, bool(body.get("stream"))):
            return None
        return Turn(self, body, parsed, caller)

    def import_chats(
        self, path: str | os.PathLike[str], progress: Callable[[int], object] = lambda count: None
    ) -> "Imported":
        """Returns once they are fully searchable."""
        from backstory.work.importers.importer import import_path

        return import_path(self, Path(path).expanduser(), progress)

    def status(self) -> "Status":
        from backstory.work.status import status

        return status(self)
