"""LM Studio's conversation files, and the transcripts that its compact plugin writes."""

import contextlib
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from backstory.base.files import digest
from backstory.base.text import fold, squeeze
from backstory.work.importers.copies import Copy, Json, called, said, texts, when

SUFFIX = ".conversation.json"
_STATUS_MARKS = ("🚨", "📦", "⏳", "✅", "❌")
_EXPORTED = re.compile(r"_Exported (\w{3})\w*\.? (\d+), (\d{4})(?:,| at) (\d+:\d\d)\s*([ap])", re.IGNORECASE)
_SPEAKER = re.compile(r"^### \d+\. (\w+).*$", re.MULTILINE)


def chat_id(path: Path) -> str:
    return path.name[: -len(SUFFIX)] if path.name.lower().endswith(SUFFIX) else path.stem


def conversation(data: Json, path: Path) -> Copy:
    # Persisting Memories Explicit puts the outcome of its commands in the place of replies.
    has_statuses = any(re.search(r"persisting.memories.explicit", str(name)) for name in data.get("plugins") or [])
    messages: list[Json] = []
    for versions, selected in ((m["versions"], int(m.get("currentlySelected") or 0)) for m in data["messages"]):
        found = list(_messages(versions[min(selected, len(versions) - 1)])) if versions else []
        replies = [message["content"] for message in found if message["role"] == "assistant" and message["content"]]
        if has_statuses and replies and replies[-1].startswith(_STATUS_MARKS):
            messages = messages[:-1]
        else:
            messages += found
    fields = (data.get("perChatPredictionConfig") or {}).get("fields") or []
    prompts = [field["value"] for field in fields if field["key"] == "llm.prediction.systemPrompt"]
    if messages and not messages[-1]["created"]:
        messages[-1]["created"] = when(data.get("userLastMessagedAt"))
    return Copy(
        id=chat_id(path),
        messages=messages,
        title=data.get("name") or "",
        created=when(data.get("createdAt")),
        system=prompts[-1] if prompts else data.get("systemPrompt") or "",
        identified=True,
    )


def _messages(version: Json) -> Iterator[Json]:
    """`content` is what was typed; what plugins made of it is kept beside it, and not read."""
    for block in version.get("steps") or [version | {"type": "contentBlock"}]:
        if block.get("type") != "contentBlock" or (block.get("style") or {}).get("type") == "thinking":
            continue
        if block.get("shouldIncludeInContext") is False:  # A plugin's notice.
            continue
        time = (match := re.match(r"\d{13}\b", str(block.get("stepIdentifier")))) and match[0]
        parts = [part for part in block.get("content") or [] if not part.get("isStructural")]
        role = block.get("roleOverride") or version["role"]
        files = [part.get("name") or part.get("fileType") for part in parts if part["type"] == "file"]
        yield said(role, "".join(texts(parts)), time, files if role == "user" else ())
        for part in parts:
            if part["type"] == "toolCallRequest":
                yield called(part.get("name", ""), part.get("parameters"), time)
            elif part["type"] == "toolCallResult":
                yield said("tool", str(part.get("content") or ""), time)


def is_transcript(text: str) -> bool:
    return text.lstrip().lower().startswith("# conversation export")


def transcript(text: str, path: Path) -> Copy:
    head, *rest = _SPEAKER.split(text)
    messages = [said(role.lower(), _quoted(body)) for role, body in zip(rest[::2], rest[1::2], strict=True)]
    note = re.search(r"^\*\*Note:\*\*(.*)", head, re.MULTILINE)
    # A chat that is compacted twice gives two transcripts with one start.
    opening = [squeeze(fold(message["content"])) for message in messages if message["role"] != "system"][:2]
    return Copy(
        id=f"compact-{digest(*opening)}",
        messages=messages,
        title=note[1].strip() if note else "",
        created=_exported(head, path),
        system=_quoted(head),
    )


def _quoted(text: str) -> str:
    return "\n".join(line.rstrip() for line in re.findall(r"^> ?(.*)", text, re.MULTILINE))


def _exported(head: str, path: Path) -> str:
    with contextlib.suppress(ValueError):
        if match := _EXPORTED.search(head):
            return datetime.strptime(" ".join(match.groups()) + "m", "%b %d %Y %I:%M %p").isoformat()
    match = re.search(r"(\d{4}-\d\d-\d\d)-(\d\d)(\d\d)", path.name)
    return when(match and match.expand(r"\1T\2:\3"))
