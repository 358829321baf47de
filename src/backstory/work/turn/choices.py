"""What the user has chosen for one chat. Changing it is an action that can be undone."""

from pathlib import Path

import msgspec

from backstory.base.files import file_key, read_bytes
from backstory.base.home import Change, Home


class Choices(msgspec.Struct, frozen=True, omit_defaults=True):
    space: str | None = None
    """None: as the request says."""
    seeds: tuple[str, ...] = ()
    """Saved files, or `category/*.json`, that stay in the prompt."""
    removed: tuple[str, ...] = ()
    """Saved files that were taken out, and so are not recalled here either."""
    summary_prompt: str = ""


def _path(home: Home, chat: str) -> Path:
    return home.state / "chats" / f"{file_key(chat)}.json"


def load_choices(home: Home, chat: str) -> Choices:
    data = read_bytes(_path(home, chat))
    return msgspec.json.decode(data, type=Choices) if data else Choices()


def save_choices(home: Home, chat: str, choices: Choices, change: Change) -> None:
    change.write(_path(home, chat), None if choices == Choices() else msgspec.json.encode(choices))
