"""What the kinds hand to the index."""

from collections.abc import Set

import msgspec

from backstory.base.files import digest
from backstory.base.text import squeeze


class Entry(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One message, fact, saved reply or section of a note. The index cuts long ones into passages."""

    item: str
    """The id of what it belongs to, `<kind>:<key>`. Several entries may share one."""
    text: str
    heading: str = ""
    """Words that find the entry without being part of its text."""
    title: str = ""
    tags: tuple[str, ...] = ()
    description: str = ""
    date: str = ""
    """ISO 8601."""
    line: int = 0
    """Where it starts in what `read` gives; for a chat, the number of the message."""
    role: str = ""
    speaker: str = ""
    space: str | None = None
    """The `file_key` of the only space that sees it; "" is the default space. None: every space."""
    owner: str = ""
    """The `file_key` of the only chat that sees it."""
    turn: str = ""
    """The exchange that a message was part of."""
    echoes: dict[str, list[str]] = {}
    """For a reply: each item that its turn was given, with the terms that it repeats."""

    @property
    def kind(self) -> str:
        return self.item.partition(":")[0]


class Update(msgspec.Struct, frozen=True):
    """What the index is to hold of one file."""

    entries: list[Entry] = []
    appended: bool = False
    """They come after those that it holds, and not in their place."""
    bookmark: bytes = b""
    """Handed back at the file's next change."""
    problem: str = ""
    """Why the file cannot be read."""


class Held(msgspec.Struct, frozen=True):
    """What a prompt holds already, and must not be given again."""

    items: Set[str] = frozenset()
    marks: Set[str] = frozenset()
    turns: Set[str] = frozenset()


NOTHING = Held()


def mark(text: str) -> str:
    """Recognises a text again however it was wrapped."""
    return digest(squeeze(text))
