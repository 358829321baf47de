"""Made-up files as other programs write them."""

import json
import os
import zipfile

from backstory.base.files import rename

MARCH = 1772612100
"""2026-03-04T08:15:00Z."""


def write(path, value, age=60):
    """As JSON, unless it is text. The file has been at rest for `age` seconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    data = value if isinstance(value, str | bytes) else json.dumps(value)
    draft = path.with_name(".draft")
    draft.write_bytes(data.encode() if isinstance(data, str) else data)
    os.utime(draft, (changed := draft.stat().st_mtime - age, changed))
    rename(draft, path)
    return path


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in files.items():
            archive.writestr(name, value if isinstance(value, str | bytes) else json.dumps(value))
    return path


def said(memory, id):
    return [message.content for message in memory.chats.load(id).messages if message.role != "tool" and message.content]


def plain(id, *texts, **fields):
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    return {"id": id, "messages": messages, **fields}


def text(value, **fields):
    return {"type": "text", "text": value, **fields}


def block(*content, time=MARCH, **fields):
    return {"type": "contentBlock", "stepIdentifier": f"{time}000-0.5", "content": list(content), **fields}


def asked(*content, **fields):
    return {"type": "singleStep", "role": "user", "content": list(content), **fields}


def answered(*steps):
    return {"type": "multiStep", "role": "assistant", "steps": list(steps)}


def lm_studio(*texts, time=MARCH, **fields):
    versions = [answered(block(text(t), time=time)) if i % 2 else asked(text(t)) for i, t in enumerate(texts)]
    messages = [{"versions": [version], "currentlySelected": 0} for version in versions]
    return {"name": "Herbs", "createdAt": MARCH * 1000, "messages": messages, **fields}


def chatgpt(id, *texts):
    mapping = {"0": {"message": None, "parent": None}}
    for i, part in enumerate(texts):
        mapping[str(i + 1)] = node(str(i), ("user", "assistant")[i % 2], part)
    return {"id": id, "title": "Herbs", "create_time": MARCH + 0.5, "mapping": mapping, "current_node": str(len(texts))}


def node(parent, role, *parts, kind="text", **fields):
    content = {"content_type": kind, "parts": list(parts)}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, "create_time": MARCH, **fields}}


def dsh_event(kind, **data):
    return {"type": kind, "time": MARCH * 1000, "data": data}


def dsh(*texts, id="session-1", **header):
    events = [
        dsh_event("assistant/message", message={"role": "assistant", "content": [text(t)]})
        if i % 2
        else dsh_event("user/message", source={"kind": "user"}, content=[text(t)])
        for i, t in enumerate(texts)
    ]
    return [{"type": "session", "id": id, "createdAt": MARCH * 1000, "cwd": "/code/shop", **header}, *events]
