"""Another program's copy of a chat, and what its readers share."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from backstory.base.errors import BackstoryError
from backstory.kinds.archive import TOOL_CHARACTERS

T = TypeVar("T")
Json = dict[str, Any]
_ROLES = {name: name for name in ("user", "assistant", "tool", "system")} | {
    "human": "user",
    "function": "tool",
    "developer": "system",
}
_REASONING = re.compile("reasoning|think|thought|summary", re.IGNORECASE)
_CLIP = 3 * TOOL_CHARACTERS
"""More than the archive keeps, so that a secret at the cut is still whole when it is looked for."""


@dataclass(kw_only=True)
class Copy:
    id: str
    messages: list[Json]
    """The selected branch, as a request would hold it, with `created` added."""
    title: str = ""
    created: str = ""
    system: str = ""
    folder: str = ""
    """A coding agent's working folder."""
    local: bool = True
    """Its program can talk to Backstory, so the chat may hold our commands and be in the archive already."""
    identified: bool = False
    """If it went through the proxy, it did so under this id."""


def when(value: object) -> str:
    """ISO 8601 from itself, or from seconds or milliseconds since 1970. A time in UTC becomes local."""
    if not value:
        return ""
    try:
        if re.fullmatch(r"\d{9,13}(?:\.\d*)?", text := str(value).strip()):
            time = datetime.fromtimestamp(number / 1000 if (number := float(text)) > 1e11 else number).astimezone()
        else:
            time = datetime.fromisoformat(text.upper())
            time = time.astimezone() if text[-1] in "Zz" else time
    except (ValueError, OverflowError, OSError) as error:
        raise BackstoryError(f"the date “{str(value)[:40]}” is not written like 2026-03-04T08:15:00") from error
    return time.isoformat(timespec="seconds")


def role_named(name: str) -> str:
    if not (role := _ROLES.get(name.strip().lower())):
        raise BackstoryError(f"the role “{name[:40]}” is not user, assistant, tool or system")
    return role


def said(role: str, text: str, time: object = None, files: Iterable[object] = ()) -> Json:
    if (role := role_named(role)) == "tool":
        text = text[:_CLIP]
    attached = [{"type": "file", "file": {"filename": name}} for name in files]
    return {"role": role, "content": [{"text": text}, *attached] if attached else text, "created": when(time)}


def called(name: str, arguments: object, time: object = None) -> Json:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return said("assistant", "", time) | {"tool_calls": [{"function": {"name": name, "arguments": text[:_CLIP]}}]}


def texts(content: Any) -> list[str]:
    """Of a string, or of a list of parts. Reasoning is no text."""
    parts = content if isinstance(content, list) else [content] if content else []
    return [
        part if isinstance(part, str) else part["text"]
        for part in parts
        if isinstance(part, str) or (part.get("text") and not _REASONING.search(str(part.get("type"))))
    ]


def from_blocks(role: str, content: Any, time: object, files: Iterable[object] = ()) -> list[Json]:
    """The messages in a list of blocks as Anthropic's programs write them."""
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    pictures = ["image" for block in blocks if block.get("type") == "image"]
    return [
        said(role, "\n\n".join(texts(content)), time, [*files, *pictures]),
        *(called(b.get("name", ""), b.get("input"), time) for b in blocks if b.get("type") == "tool_use"),
        *(said("tool", "\n".join(texts(b.get("content"))), time) for b in blocks if b.get("type") == "tool_result"),
    ]


def branch(nodes: Mapping[Any, T], leaf: object, parent: Callable[[T], object]) -> list[T]:
    """From the root of a tree to a leaf: the one given, or else the last node."""
    chain: dict[object, T] = {}
    id = leaf if leaf in nodes else next(reversed(list(nodes)), None)
    while id in nodes and id not in chain:
        chain[id] = nodes[id]
        id = parent(nodes[id])
    return list(reversed(chain.values()))
