"""What the user has chosen for one chat. Changing it is an action that can be undone."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from backstory.base.files import file_key, read_bytes
from backstory.base.home import Change, Home


class Compaction(msgspec.Struct, frozen=True, omit_defaults=True):
    """A summary, and the turns at the start of a chat that it stands for."""

    summary: str = ""
    keys: tuple[str, ...] = ()
    last: int = 0
    """So many of those turns, counted from their end, are still sent verbatim."""
    first: int = 0
    lacking: int = 0
    """So many, counted from their end, are missing from the summary because the model failed."""
    made: str = ""

    def covered(self, keys: Sequence[str]) -> int:
        """How many of a history's first turns are ours; 0 unless it has all of them but for a dropped start."""
        starts = (i for i, key in enumerate(self.keys) if keys and key == keys[0])
        return next((len(self.keys) - i for i in starts if self.keys[i:] == tuple(keys[: len(self.keys) - i])), 0)

    def summarized(self, keys: Sequence[str]) -> int:
        return max(0, self.covered(keys) - self.lacking)


class Choices(msgspec.Struct, frozen=True, omit_defaults=True):
    space: str | None = None
    """None: as the request says."""
    seeds: tuple[str, ...] = ()
    """Saved files, or `category/*.json`, that stay in the prompt."""
    compaction: Compaction | None = None
    summary_prompt: str = ""


def _path(home: Home, chat: str) -> Path:
    return home.state / "chats" / f"{file_key(chat)}.json"


def load_choices(home: Home, chat: str) -> Choices:
    data = read_bytes(_path(home, chat))
    return msgspec.json.decode(data, type=Choices) if data else Choices()


def save_choices(home: Home, chat: str, choices: Choices, change: Change) -> None:
    change.write(_path(home, chat), None if choices == Choices() else msgspec.json.encode(choices))
