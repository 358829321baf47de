"""The records from which learned items are worked out. Each line stands alone, and none is ever changed."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import msgspec

from backstory.base.entry import mark
from backstory.base.errors import BackstoryError
from backstory.base.files import digest, read_bytes
from backstory.base.home import Change
from backstory.base.text import caseless
from backstory.kinds.archive import Chat, Message
from backstory.kinds.claims import claim
from backstory.kinds.kind import STORY

FORMAT = 1


class Finding(msgspec.Struct, tag="finding", frozen=True, kw_only=True):
    """One occasion on which something was said. Without a chat, the user wrote or imported it."""

    text: str
    kind: str
    date: datetime
    learned: datetime
    quote: str = ""
    chat: str = ""
    title: str = ""
    said: str = ""
    """The `mark` of its message."""
    order: tuple[int, int] = (0, 0)
    """Tells which came first within one second."""
    steps: str = ""
    """Of a procedure: what was done, which is the same however the problem was put."""
    file: str = ""
    space: str = ""
    """Only without a chat, since a chat takes what was learned from it to its new space."""
    version: int = FORMAT

    @property
    def wording(self) -> str:
        return digest(self.kind, self.steps, size=5) if self.steps else claim(self.text).wording


class Verdict(msgspec.Struct, tag="verdict", frozen=True):
    """The user stands by an item, in these words."""

    id: str
    text: str
    date: datetime
    version: int = FORMAT


class Link(msgspec.Struct, tag="link", frozen=True):
    operation: str
    """`merge` or `supersede`."""
    old: str
    new: str
    version: int = FORMAT


Record = Finding | Verdict | Link
_decode = msgspec.json.Decoder(Record).decode
encode = msgspec.json.Encoder().encode_lines


def read(path: Path) -> list[Record]:
    records: list[Record] = []
    for line in (read_bytes(path) or b"").removeprefix(b"\xef\xbb\xbf").splitlines():
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):  # A crash may have cut a line short.
            records.append(_decode(line))
    if any(record.version > FORMAT for record in records):
        raise BackstoryError(f"{path} was written by a newer Backstory. Upgrade to read it.")
    return records


def extend(path: Path, records: Iterable[Record], change: Change) -> None:
    if lines := encode(list(records)):
        before = (change.read(path) or b"").rstrip(b"\n")
        change.write(path, before + b"\n" + lines if before else lines, by_line=True)


def now() -> datetime:
    return datetime.now().astimezone()


class Origin(msgspec.Struct, frozen=True):
    """What a chat still vouches for."""

    space: str = ""
    kept: dict[str, int] = {}
    """The number of each message that a finding came from, by its mark."""

    @classmethod
    def of(cls, chat: Chat, marks: set[str], excluded: Sequence[str]) -> "Origin":
        if not may_learn_from(chat, excluded):
            return cls()
        numbered = ((mark(m.content), number) for number, m in enumerate(chat.messages, 1) if m.role == "user")
        return cls(chat.header.space, {said: number for said, number in numbered if said in marks})


def may_learn_from(chat: Chat, excluded: Sequence[str]) -> bool:
    return not chat.header.space.startswith(STORY) and not touches([*chat.messages, *chat.left], excluded)


def touches(messages: Iterable[Message], paths: Sequence[str]) -> bool:
    """Whether one of the paths is named, however its slashes, its case, its accents or the home folder are spelt."""
    if not (names := [re.escape(name) for path in paths if (name := _plain(path).rstrip("/"))]):
        return False
    named = re.compile(rf"(?<![\w-])(?:{'|'.join(names)})(?![\w-])")
    return any(named.search(_plain(text)) for message in messages for text in (message.content, *message.calls))


def _plain(text: str) -> str:
    # A tool call is JSON, which may spell any letter as an escape.
    text = re.sub(r"(?<!\\)\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)
    text = re.sub(r"(?i)(?:~|\$HOME|%USERPROFILE%)(?=[\\/])", lambda _: str(Path.home()), text).replace("%20", " ")
    return caseless(re.sub(r"[\\/]+", "/", text))
