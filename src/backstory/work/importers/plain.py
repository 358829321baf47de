"""Chats as JSON Lines, our own format for exchanging them."""

from typing import Any

import msgspec

from backstory.base.errors import BackstoryError
from backstory.kinds.archive import Chat, Header, Message
from backstory.kinds.kind import space_name
from backstory.work.importers.copies import Json, role_named, texts, when


class _Message(msgspec.Struct, omit_defaults=True):
    role: str
    content: str | list[str | dict[str, Any]] | None
    name: str | None = None
    id: str | int | None = None
    created: str | float | None = None
    calls: list[str] | None = None


class _Chat(msgspec.Struct, omit_defaults=True, kw_only=True):
    id: str | int
    title: str | None = None
    created: str | float | None = None
    space: str | None = None
    messages: list[_Message]


def read(data: Json) -> Chat:
    try:
        chat = msgspec.convert(data, _Chat)
    except msgspec.ValidationError as error:
        raise BackstoryError(str(error).replace("$.", "")) from error
    messages = [
        Message(
            role=role,
            content="\n".join(texts(message.content)),
            name=(message.name or "").strip(),
            id="" if message.id is None else str(message.id),
            created=when(message.created),
            calls=message.calls or [],
        )
        for message in chat.messages
        if (role := role_named(message.role)) != "system"
    ]
    id, title, space = str(chat.id).strip(), chat.title or "", space_name(chat.space or "")
    return Chat(Header(id=id, title=title, created=when(chat.created), space=space), messages)


def line(chat: Chat) -> bytes:
    header = chat.header
    messages = [
        _Message(m.role, m.content, m.name or None, m.id or None, m.created or None, m.calls or None)
        for m in chat.messages
    ]
    written = _Chat(
        id=header.id, title=header.title or None, created=header.created, space=header.space or None, messages=messages
    )
    return msgspec.json.encode(written) + b"\n"
