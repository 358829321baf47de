"""Sessions of DeepSeek Harness, Codex CLI and Claude Code. A subagent's run gives None."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from backstory.base.files import stamp
from backstory.work.importers.copies import Copy, Json, branch, called, from_blocks, said, texts, when
from backstory.work.importers.reading import records
from backstory.work.turn.transcript import typed

_SCAFFOLDING = re.compile(
    r"\s*(?:<(?:command-(?:name|message|args)|local-command-\w+|bash-(?:input|stdout|stderr)|ide_\w+|task-notification"
    r"|turn_aborted|user_shell_command|subagent_notification|permissions instructions|/?image)\b[^>]*>"
    r"|\[Request interrupted by user)"
)
_CITATIONS = re.compile(r"\s*<oai-mem-citation>.*", re.DOTALL)
_IDE_CONTEXT = re.compile(r"\A# Context from my IDE setup:.*?^## My request for Codex:\s*", re.DOTALL | re.MULTILINE)


def _humans(content: object) -> list[str]:
    """Agents add parts of their own to the user's message."""
    parts = (typed({"role": "user", "content": text}) for text in texts(content))
    return [_IDE_CONTEXT.sub("", part) for part in parts if part and not _SCAFFOLDING.match(part)]


def dsh(header: Json, events: Iterator[Json]) -> Copy | None:
    if header.get("parentSession") or header.get("delegationDepth"):
        return None
    copy = Copy(id=header["id"], messages=[], created=when(header.get("createdAt")), folder=header.get("cwd") or "")
    for event in events:
        kind, data, time = event.get("type"), event.get("data") or {}, event.get("time")
        if isinstance(event.get("surfaceOp"), dict):  # A compaction's summary.
            continue
        if kind == "session/title":
            copy.title = data.get("title") or copy.title
        elif kind == "user/message" and (data.get("source") or {}).get("kind") == "user":
            copy.messages.append(said("user", "\n".join(_humans(data.get("content"))), time))
        elif kind == "assistant/message":
            copy.messages.append(said("assistant", "".join(texts(data["message"].get("content"))), time))
        elif kind == "tool/call":
            copy.messages.append(called(data["name"], data.get("arguments"), time))
        elif kind == "tool/result":
            content = data["message"].get("content") or []
            nested = [part.get("content") for part in content if isinstance(part, dict) and "toolCallId" in part]
            copy.messages.append(said("tool", "\n".join(t for part in nested or [content] for t in texts(part)), time))
    return copy


def superseded(path: Path) -> bool:
    """dsh leaves a session's file in place when it rewrites it in a newer format."""
    ours = _generation(path)
    return bool(ours) and any(_generation(other) > ours for other in path.parent.glob("session.*"))


def _generation(path: Path) -> int:
    match = re.fullmatch(r"session(?:\.v(\d+))?\.jsonl(?:\.zstd)?", path.name)
    return int(match[1] or 0) + 1 if match else 0


def codex(header: Json, lines: Iterator[Json], path: Path) -> Copy | None:
    meta = header.get("payload") or header  # The oldest files have no envelope.
    if isinstance(meta.get("source"), dict) and "custom" not in meta["source"]:
        return None
    messages: list[Json] = []
    for line in lines:
        item, time = line.get("payload") or line, line.get("timestamp")
        kind = str(item.get("type"))
        if kind == "thread_rolled_back":
            asks = [number for number, message in enumerate(messages) if message["role"] == "user"]
            if taken_back := asks[::-1][: int(item["num_turns"])]:
                del messages[taken_back[-1] :]
        elif "payload" in line and line.get("type") != "response_item":
            continue
        elif kind == "message" and item["role"] == "user" and (parts := _humans(item["content"])):
            messages.append(said("user", "\n".join(parts), time))
        elif kind == "message" and item["role"] == "assistant":
            messages.append(said("assistant", _CITATIONS.sub("", "".join(texts(item["content"]))), time))
        elif kind in ("function_call", "custom_tool_call"):
            messages.append(called(item["name"], item.get("arguments") or item.get("input"), time))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            messages.append(said("tool", "\n".join(texts(item.get("output"))), time))
    indexes = (folder / "session_index.jsonl" for folder in list(path.parents)[:5])
    titles = next((_codex_titles(index, stamp(index)) for index in indexes if index.is_file()), {})
    return Copy(
        id=meta["id"],
        messages=messages,
        title=titles.get(meta["id"], ""),
        created=when(meta.get("timestamp") or header.get("timestamp")),
        folder=meta.get("cwd") or "",
    )


@lru_cache(maxsize=2)
def _codex_titles(index: Path, stamp: str) -> dict[object, str]:
    rows = (record.value for record in records(index) if isinstance(record.value, dict))
    return {row.get("id"): row.get("thread_name") or "" for row in rows}


def claude_code(lines: Iterator[Json], path: Path) -> Copy | None:
    nodes: dict[str, tuple[str | None, list[Json]]] = {}
    titles: dict[str, str] = {}
    id, folder, leaf = path.stem, "", None
    for line in lines:
        titles |= {key: line[key] for key in ("customTitle", "aiTitle", "summary") if isinstance(line.get(key), str)}
        if "uuid" not in line or line.get("isSidechain") or line["uuid"] in nodes:
            continue
        # A compaction starts a new tree, and not every line that is named as a parent is written.
        parent = line.get("parentUuid") or line.get("logicalParentUuid")
        nodes[line["uuid"]] = leaf if parent and parent not in nodes else parent, _claude_code_messages(line)
        if line.get("type") in ("user", "assistant"):
            id, folder, leaf = line.get("sessionId") or id, folder or line.get("cwd") or "", line["uuid"]
    if not leaf:
        return None
    messages = [message for _, found in branch(nodes, leaf, lambda node: node[0]) for message in found]
    title = titles.get("customTitle") or titles.get("aiTitle") or titles.get("summary", "")
    return Copy(id=id, messages=messages, title=title, folder=folder)


def _claude_code_messages(line: Json) -> list[Json]:
    role = line.get("type")
    if role not in ("user", "assistant") or any(map(line.get, ("isMeta", "isCompactSummary", "isApiErrorMessage"))):
        return []
    content = line["message"].get("content")
    if role == "user":
        others = [block for block in content if block.get("type") != "text"] if isinstance(content, list) else []
        content = [*_humans(content), *others]
    return [] if line["message"].get("model") == "<synthetic>" else from_blocks(role, content, line.get("timestamp"))
