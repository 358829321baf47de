"""Imports chats from JSON Lines."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from backstory.base.errors import BackstoryError
from backstory.base.files import read_text
from backstory.base.history import USER, Action
from backstory.kinds.chats import Header, Message, now
from backstory.work.store import Store

CHATS_AT_ONCE = 100


class _Message(msgspec.Struct):
    role: str
    content: str
    name: str = ""
    id: str = ""
    created: str = ""


class _Chat(msgspec.Struct):
    id: str
    messages: list[_Message]
    title: str = ""
    created: str = ""


@dataclass
class Imported:
    chats: int = 0
    messages: int = 0
    skipped: list[str] = field(default_factory=list)


def import_path(store: Store, path: Path, progress: Callable[[int], object]) -> Imported:
    result, action, chats = Imported(), Action.new(USER, f"Import {path.name}"), []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            chats += [msgspec.json.decode(line, type=_Chat)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise BackstoryError(f"{path}, line {number}: {error}") from error
    for start in range(0, len(chats), CHATS_AT_ONCE):
        with store.home.change(action) as change:
            for chat in chats[start : start + CHATS_AT_ONCE]:
                messages = (
                    Message(**msgspec.structs.asdict(m)) for m in chat.messages if m.role in ("user", "assistant")
                )
                added = store.chats.merge(
                    Header(id=chat.id, title=chat.title, created=chat.created or now()), messages, change
                )
                result.chats, result.messages = result.chats + bool(added), result.messages + added
    store.catch_up(progress)
    return result
