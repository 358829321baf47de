"""The archive: a file for each chat, `chats/<id>.jsonl`."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from backstory.base.entry import Entry, Update
from backstory.base.errors import BackstoryError, NotFound
from backstory.base.files import digest, file_key, read_bytes
from backstory.base.home import Change, Home
from backstory.base.text import shorten, squeeze
from backstory.kinds.archive import (
    Bookmark,
    Branch,
    Chat,
    Header,
    Message,
    Record,
    encode,
    for_storing,
    now,
    parse,
    parse_line,
    read_on,
    speaker,
)
from backstory.kinds.forgotten import Forgotten
from backstory.kinds.kind import Kind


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
        return self.entries_since(path, b"").entries

    def entries_since(self, path: Path, bookmark: bytes) -> Update:
        messages, skipped, end = read_on(path, msgspec.json.decode(bookmark, type=Bookmark) if bookmark else None)
        header = end.header
        entries = [
            Entry(
                item=f"chat:{header.id}",
                text=message.content,
                heading=header.title if number == 1 else "",
                title=end.title,
                date=message.created or header.created,
                line=number,
                role=message.role,
                speaker=speaker(message),
                space=file_key(header.space),
                turn=message.turn,
                echoes=message.echoes,
            )
            for number, message in enumerate(messages, skipped + 1)
            if message.role != "tool" and message.content.strip()
        ]
        return Update(entries, appended=skipped > 0, bookmark=msgspec.json.encode(end))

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
            self.home.append(path, encode([*start, *stored]))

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
    return data + (b"\n" if data and not data.endswith(b"\n") else b"") + encode(records)


def _message_id(chat: str, message: Message) -> str:
    return digest(chat, message.role, squeeze(message.content))
