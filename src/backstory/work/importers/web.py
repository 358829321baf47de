"""Chats in the exports of ChatGPT, Claude and Open WebUI."""

import re
from collections.abc import Iterator

from backstory.base.files import digest
from backstory.work.importers.copies import Copy, Json, branch, called, from_blocks, role_named, said, texts, when

_NOT_SAID = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")
_CITATION = re.compile(r" ?(?:\ue200(?!entity)[^\ue200\ue201]*\ue201|【\d[^【】†]*†[^【】]*】)|[\ue203\ue204\ue206]")
_ENTITY = re.compile(r'\ue200entity\ue202\["[^"]*", ?"([^"]*)"[^\ue200\ue201]*\ue201')
_FOLDED = re.compile(r'<details\s+type="(?:reasoning|tool_calls|code_interpreter)".*?(?:</details>\s*|\Z)', re.DOTALL)


def chatgpt(data: Json) -> Copy:
    nodes = branch(data["mapping"], data.get("current_node"), lambda node: node.get("parent"))
    return Copy(
        id=data.get("conversation_id") or data.get("id") or digest(str(data.get("create_time")), *data["mapping"]),
        messages=[message for node in nodes if node.get("message") for message in _chatgpt_message(node["message"])],
        title=data.get("title") or "",
        created=when(data.get("create_time")),
        local=False,
    )


def _chatgpt_message(message: Json) -> Iterator[Json]:
    content, metadata = message.get("content") or {}, message.get("metadata") or {}
    role, time, parts = message["author"]["role"], message.get("create_time"), content.get("parts") or []
    if metadata.get("is_visually_hidden_from_conversation") or metadata.get("is_thinking_preamble_message"):
        return
    if content.get("content_type") in _NOT_SAID:
        return
    spoken = (part if isinstance(part, str) else part.get("text") for part in parts if part)
    text = "\n".join(filter(None, spoken)) or content.get("text") or ""
    if role == "assistant" and (tool := message.get("recipient") or "all") != "all":
        yield called(tool, text, time)
    elif role == "user":
        pictures = ["image" for part in parts if isinstance(part, dict) and "image" in part.get("content_type", "")]
        yield said(role, text, time, [file.get("name") for file in metadata.get("attachments") or []] or pictures)
    elif "finished_text" not in metadata:  # Early reasoning models thought aloud as a tool.
        yield said(role, _CITATION.sub("", _ENTITY.sub(r"\1", text)), time)


def claude(data: Json) -> Copy:
    kept = data["chat_messages"]
    if any(message.get("parent_message_uuid") for message in kept):
        nodes = {message["uuid"]: message for message in sorted(kept, key=lambda m: m.get("created_at") or "")}
        kept = branch(nodes, data.get("current_leaf_message_uuid"), lambda m: m.get("parent_message_uuid"))
    messages = []
    for message in kept:
        role = role_named(message["sender"])
        attached = [*(message.get("attachments") or []), *(message.get("files") or [])] if role == "user" else []
        files = dict.fromkeys(file.get("file_name") for file in attached)
        # `text` holds the reasoning too, so it serves only where there are no blocks.
        messages += from_blocks(role, message.get("content") or message.get("text"), message.get("created_at"), files)
    title, created = data.get("name") or "", when(data.get("created_at"))
    return Copy(id=data["uuid"], messages=messages, title=title, created=created, local=False)


def open_webui(data: Json) -> Copy:
    chat = data.get("chat") or data
    history = chat.get("history") or {}
    tree = branch(history.get("messages") or {}, history.get("currentId"), lambda message: message.get("parentId"))
    kept = tree or chat.get("messages") or []
    messages = [
        said(
            message["role"],
            _FOLDED.sub("", _open_webui_text(message)),
            message.get("timestamp"),
            [file.get("name") or file.get("type") for file in message.get("files") or [] if message["role"] == "user"],
        )
        for message in kept
    ]
    return Copy(
        id=data.get("id") or chat.get("id") or digest(*(f"{m.get('id')}{m.get('content')}" for m in kept[:1])),
        messages=messages,
        title=data.get("title") or chat.get("title") or "",
        created=when(data.get("created_at") or chat.get("timestamp")),
        system=(chat.get("params") or {}).get("system") or chat.get("system") or "",
    )


def _open_webui_text(message: Json) -> str:
    items = (item.get("content") for item in message.get("output") or [] if item.get("type") == "message")
    return "\n\n".join(texts(message.get("content")) or [text for item in items for text in texts(item)])
