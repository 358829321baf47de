"""The format of an archived chat: lines of JSON, to which more are only ever added at the end."""

import codecs
import zlib
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from backstory.base.errors import BackstoryError
from backstory.base.text import shorten

FORMAT = 1
TOOL_CHARACTERS = 2000
"""Tool calls and results are kept for context only, so long ones are clipped."""


class Header(msgspec.Struct, tag="chat", kw_only=True):
    """The first line. A later one takes its place."""

    id: str
    title: str = ""
    created: str = ""
    space: str = ""
    source: str = ""
    """The file that it was imported from."""
    revised: str = ""
    version: int = FORMAT


class Message(msgspec.Struct, tag="message", omit_defaults=True, kw_only=True):
    role: str
    """`user`, `assistant` or `tool`."""
    content: str
    name: str = ""
    id: str = ""
    created: str = ""
    calls: list[str] = []
    """Tool calls, each as `name(arguments)`."""
    turn: str = ""
    """Shared by the messages that are kept or set aside together."""
    echoes: dict[str, list[str]] = {}


class Branch(msgspec.Struct, tag="branch", omit_defaults=True):
    """Turns that the user left by regenerating or editing, and turns that they went back to."""

    left: list[str] = []
    resumed: list[str] = []


Record = Header | Message | Branch
_record = msgspec.json.Decoder(Record).decode
encode = msgspec.json.Encoder().encode_lines


@dataclass
class Chat:
    header: Header
    messages: list[Message] = field(default_factory=list)
    """The branch that the user kept."""
    left: list[Message] = field(default_factory=list)
    left_turns: frozenset[str] = frozenset()

    @property
    def title(self) -> str:
        return self.header.title or shorten(self.messages[0].content if self.messages else self.header.id, 60)


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def speaker(message: Message) -> str:
    if message.role == "user":
        return message.name or "User"
    return f"{message.name} ({message.role})" if message.name else message.role.capitalize()


def for_storing(message: Message) -> Message:
    """Without reasoning or secrets."""
    from backstory.base.reasoning import without_reasoning  # Saving a fact need not compile their patterns.
    from backstory.base.secrets import redact

    content = redact(without_reasoning(message.content) if message.role == "assistant" else message.content)
    calls = [redact(call)[:TOOL_CHARACTERS] for call in message.calls]
    return replace(message, content=content[:TOOL_CHARACTERS] if message.role == "tool" else content, calls=calls)


def parse_line(line: bytes) -> Record | None:
    try:
        record: Record = _record(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None  # A line cut short by a crash, or spoilt by hand, must not hide the others.
    return record


def parse(data: bytes, path: Path) -> Chat:
    header, messages, left = None, [], set[str]()
    for record in map(parse_line, data.removeprefix(codecs.BOM_UTF8).splitlines()):
        if isinstance(record, Message):
            messages.append(record)
        elif isinstance(record, Branch):
            left = (left | set(record.left)) - set(record.resumed)
        elif record:
            header = record
    if not header:
        raise BackstoryError(f"{path} is not an archived chat. Other programs' chats come in by `backstory import`.")
    if header.version > FORMAT:
        raise BackstoryError(f"{path} was written by a newer Backstory. Upgrade to read it.")
    kept = [message for message in messages if message.turn not in left]
    return Chat(header, kept, [message for message in messages if message.turn in left], frozenset(left))


class Bookmark(msgspec.Struct, frozen=True):
    """How far a file has been read, and what a reader must know of that part to go on."""

    size: int
    checksum: int
    header: Header
    title: str
    messages: int
    left: frozenset[str]


class Sequel(NamedTuple):
    messages: list[Message]
    skipped: int
    """The number of messages before these."""
    bookmark: Bookmark


def read_on(path: Path, bookmark: Bookmark | None) -> Sequel:
    """Only the new messages, if the file has gained nothing else since the bookmark. Otherwise all of them."""
    data = path.read_bytes()
    if bookmark and bookmark.messages and zlib.crc32(memoryview(data)[: bookmark.size]) == bookmark.checksum:
        rest = data[bookmark.size :]
        records = list(map(parse_line, rest.splitlines()))
        new = [record for record in records if isinstance(record, Message) and record.turn not in bookmark.left]
        if len(new) == len(records):
            checksum, count = zlib.crc32(rest, bookmark.checksum), bookmark.messages + len(new)
            return Sequel(new, bookmark.messages, replace(bookmark, size=len(data), checksum=checksum, messages=count))
    chat = parse(data, path)
    end = Bookmark(len(data), zlib.crc32(data), chat.header, chat.title, len(chat.messages), chat.left_turns)
    return Sequel(chat.messages, 0, end)
