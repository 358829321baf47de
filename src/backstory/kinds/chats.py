"""The archive: a file for each chat, `chats/<id>.jsonl`, that only ever grows at its end."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from backstory.base.entry import Entry
from backstory.base.errors import BackstoryError, NotFound
from backstory.base.files import digest, file_key, read_bytes
from backstory.base.home import Change, Home
from backstory.base.reasoning import without_reasoning
from backstory.base.secrets import redact
from backstory.base.text import shorten, squeeze
from backstory.kinds.forgotten import Forgotten
from backstory.kinds.kind import Kind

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
_encode = msgspec.json.Encoder().encode_lines


@dataclass
class Chat:
    header: Header
    messages: list[Message] = field(default_factory=list)
    """The branch that the user kept."""
    left: list[Message] = field(default_factory=list)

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
    content = redact(without_reasoning(message.content) if message.role == "assistant" else message.content)
    calls = [redact(call)[:TOOL_CHARACTERS] for call in message.calls]
    return replace(message, content=content[:TOOL_CHARACTERS] if message.role == "tool" else content, calls=calls)


class Chats(Kind):
    """A key is a chat's id, or `<id>#<n>` for its nth message. A chat off the record is kept outside the archive."""

    names = ("chat",)

    def __init__(self, home: Home, forgotten: Forgotten) -> None:
        super().__init__(home)
        self.folder, self.off_folder = home.root / "chats", home.state / "off-the-record"
        self._forgotten = forgotten

    def folders(self) -> list[Path]:
        return [self.folder]

    def owns(self, path: Path) -> bool:
        return path.parent == self.folder and path.suffix == ".jsonl"

    def path(self, id: str) -> Path:
        return self.folder / f"{file_key(id)}.jsonl"

    def off_path(self, id: str) -> Path:
        return self.off_folder / self.path(id).name

    def entries(self, path: Path) -> list[Entry]:
        chat = parse(path.read_bytes(), path)
        return [
            Entry(
                item=f"chat:{chat.header.id}",
                text=message.content,
                heading=chat.header.title if number == 1 else "",
                title=title,
                date=message.created or chat.header.created,
                line=number,
                role=message.role,
                speaker=speaker(message),
                space=space,
                turn=message.turn,
                echoes=message.echoes,
            )
            for title, space in [(chat.title, file_key(chat.header.space))]
            for number, message in enumerate(chat.messages, 1)
            if message.role != "tool" and message.content.strip()
        ]

    def resolve(self, key: str) -> str | None:
        return f"chat:{key}" if self.path(self.locate(key)[0]).exists() else None

    def locate(self, key: str) -> tuple[str, int]:
        id, _, number = key.rpartition("#")
        return (id, int(number)) if id and number.isdecimal() and not self.path(key).exists() else (key, 0)

    def read(self, key: str) -> str:
        chat = self.load(self.locate(key)[0])
        blocks = [f"# {chat.title}\n"]
        for message in chat.messages:
            when = (message.created or chat.header.created)[:16].replace("T", " ")
            body = "\n".join(filter(None, [message.content, *(f"Called {call}" for call in message.calls)]))
            blocks.append(f"{speaker(message)} ({when}):\n{body}\n")
        return "\n".join(blocks)

    def forget(self, key: str, change: Change) -> str:
        """A message's id forgets that message alone."""
        id, number = self.locate(key)
        chat = self.load(id)
        if not number:
            change.write(self.path(id), None, by_line=True)
            self._forgotten.add(change, f"chat:{id}")
            return chat.title
        if number > len(chat.messages):
            raise NotFound(f"The chat “{chat.title}” has only {len(chat.messages)} messages.")
        message, lines = chat.messages[number - 1], self.path(id).read_bytes().splitlines(keepends=True)
        change.write(self.path(id), b"".join(line for line in lines if parse_line(line) != message), by_line=True)
        self._forgotten.add(change, _message_id(id, message))
        return shorten(message.content, 60)

    def load(self, id: str) -> Chat:
        if (data := read_bytes(self.path(id))) is None:
            raise NotFound(f"No chat has the id {id}.")
        return parse(data, self.path(id))

    def latest(self) -> str:
        if not (path := max(self.folder.glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns, default=None)):
            raise NotFound("No chat is archived yet.")
        return parse(path.read_bytes(), path).header.id

    def is_off(self, id: str) -> bool:
        return self.off_path(id).exists()

    def exists(self, id: str) -> bool:
        return self.path(id).exists() or self.is_off(id)

    def file_away(self, key: str, off: bool) -> None:
        """Take a chat's file, named by its `file_key`, off the record, or put it back."""
        on_record, off_record = self.folder / f"{key}.jsonl", self.off_folder / f"{key}.jsonl"
        if off != off_record.exists() or (off and on_record.exists()):
            with self.home.change(None) as change:
                content = (read_bytes(off_record) or b"") + (read_bytes(on_record) or b"")
                change.write(off_record, content if off else None)
                change.write(on_record, None if off else content or None)

    def append(self, header: Header, records: Sequence[Record]) -> None:
        """`header` is written only if the chat has no file yet."""
        with self.home.locked():
            path = self.off_path(header.id) if self.is_off(header.id) else self.path(header.id)
            if first := _first_line(path):
                _check_owner(parse_line(first), header.id)
            start = [] if first else [header]
            stored = [for_storing(record) if isinstance(record, Message) else record for record in records]
            stored = [record for record in stored if not isinstance(record, Message) or record.content or record.calls]
            self.home.append(path, _encode([*start, *stored]))

    def revise(self, id: str, change: Change, **fields: str) -> None:
        """Give a chat another title or space, also while it is off the record."""
        for path in (self.path(id), self.off_path(id)):
            if data := change.read(path):
                header = parse(data, path).header
                if (revised := replace(header, **fields)) != header:
                    change.write(path, _extended(data, [replace(revised, revised=now())]), by_line=True)

    def merge(self, header: Header, messages: Iterable[Message], change: Change) -> int:
        """Take in another program's copy of a chat, and give the number of messages that are new to us."""
        if f"chat:{header.id}" in self._forgotten or self.is_off(header.id):
            return 0
        path = self.path(header.id)
        data = change.read(path) or b""
        chat = parse(data, path) if data else Chat(header)
        _check_owner(chat.header, header.id)
        ours: dict[str, list[Message]] = {}
        for message in [*reversed(chat.left), *reversed(chat.messages)]:
            ours.setdefault(_message_id(header.id, message), []).append(message)
        shared, new = [], []
        for number, message in enumerate(map(for_storing, messages)):
            id = _message_id(header.id, message)
            if ours.get(id):
                shared.append(ours[id].pop().turn)
            elif (message.content.strip() or message.calls) and id not in self._forgotten:
                new.append(replace(message, turn=digest(id, str(number))))
        if not data and not new:
            return 0
        kept, known = [message.turn for message in chat.messages], set(shared)
        # A shorter copy is only an older one. Ours was left only if theirs goes on differently.
        fork = max((number + 1 for number, turn in enumerate(kept) if turn in known), default=len(kept))
        resumed = sorted(known - set(kept))
        branch = Branch(kept[fork:] if new or resumed else [], resumed)
        revised = replace(chat.header, title=header.title or chat.header.title, source=header.source)
        records: list[Record] = [revised] if not data or revised.title != chat.header.title else []
        records += [branch] if branch.left or branch.resumed else []
        if records or new:
            change.write(path, _extended(data, [*records, *new]), by_line=bool(data))
        return len(new)


def _first_line(path: Path) -> bytes:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        return file.readline()
    return b""


def _check_owner(first: Record | None, id: str) -> None:
    """On Windows and macOS, ids that differ only in letter case name one file."""
    if isinstance(first, Header) and first.id != id and first.id.lower() == id.lower():
        raise BackstoryError(f"This disk cannot tell the chat id “{id}” from “{first.id}”. Give the chat another id.")


def _extended(data: bytes, records: Sequence[Record]) -> bytes:
    return data + (b"\n" if data and not data.endswith(b"\n") else b"") + _encode(records)


def _message_id(chat: str, message: Message) -> str:
    return digest(chat, message.role, squeeze(message.content))


def parse_line(line: bytes) -> Record | None:
    try:
        record: Record = _record(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None  # A line cut short by a crash, or spoilt by hand, must not hide the others.
    return record


def parse(data: bytes, path: Path) -> Chat:
    header, messages, left = None, [], set[str]()
    for record in map(parse_line, data.removeprefix(b"\xef\xbb\xbf").splitlines()):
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
    return Chat(header, [m for m in messages if m.turn not in left], [m for m in messages if m.turn in left])
