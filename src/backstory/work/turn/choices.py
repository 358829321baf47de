"""What the user has chosen for one chat. Changing it is an action that can be undone."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from backstory.base.files import file_key, read_bytes
from backstory.base.home import Change, Home
from backstory.kinds.chats import Chats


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
    off: bool = False
    """Off the record. The chat's file follows this."""
    seeds: tuple[str, ...] = ()
    """Saved files, or `category/*.json`, that stay in the prompt."""
    compaction: Compaction | None = None
    resumed: Compaction | None = None
    """The summary that the chat started from."""
    summary_prompt: str = ""


def _folder(home: Home) -> Path:
    return home.state / "chats"


def _path(home: Home, chat: str) -> Path:
    return _folder(home) / f"{file_key(chat)}.json"


def follow(home: Home, chats: Chats, paths: Iterable[Path]) -> None:
    """Move chats' files off or on the record as their choices now say, whether a command or an undo wrote them."""
    for path in paths:
        if path.parent == _folder(home):
            chats.file_away(path.stem, _load(path).off)


def _load(path: Path) -> Choices:
    return msgspec.json.decode(data, type=Choices) if (data := read_bytes(path)) else Choices()


def load_choices(home: Home, chat: str) -> Choices:
    return _load(_path(home, chat))


def save_choices(home: Home, chat: str, choices: Choices, change: Change) -> None:
    change.write(_path(home, chat), None if choices == Choices() else msgspec.json.encode(choices))


def rename_seeds(home: Home, moves: Mapping[str, str], change: Change) -> None:
    """Every chat goes on getting a saved file under its new name."""
    for path in _folder(home).glob("*.json"):
        if not moves.keys().isdisjoint((choices := _load(path)).seeds):
            seeds = tuple(dict.fromkeys(moves.get(name, name) for name in choices.seeds))
            change.write(path, msgspec.json.encode(msgspec.structs.replace(choices, seeds=seeds)))
