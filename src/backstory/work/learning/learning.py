"""What the rest of the program asks of learning."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from backstory.base.history import Action
from backstory.base.model import Stop
from backstory.kinds.kind import Place
from backstory.work.learning.jobs import Failure
from backstory.work.store import Store


class Learning:
    def __init__(self, store: Store) -> None:
        self._store = store

    def standing(self, place: Place) -> list[tuple[str, str, str]]:
        """The summary for a chat, most important first: each line's item id, text and source."""
        return []

    def after_turn(self, place: Place, said: str, recalled: Sequence[str]) -> None:
        """Called once a recorded turn's reply has gone out, with the ids of the items recalled for it."""

    def when_idle(self, stop: Stop) -> float | None:
        return None

    def status_lines(self) -> list[str]:
        return []

    def command(self, name: str, argument: str, place: Place) -> str:
        """The reply to `/memories model ...` or `/memories reset ...`."""
        raise NotImplementedError

    def import_folder(self, path: Path, action: Action) -> int:
        """Keep a dsh or Codex memory folder whole. Gives the number of files that are new or changed."""
        raise NotImplementedError

    def used(self, ids: Iterable[str]) -> None:
        """Count a use of each learned item among these ids."""

    def erase(self, ids: Iterable[str]) -> list[str]:
        """Really erase `learned:` items, and all that was learned from `chat:` ids. Gives the texts erased."""
        return []

    def failures(self) -> list[Failure]:
        return []

    def retry(self) -> None:
        """Give failed jobs their attempts back."""
