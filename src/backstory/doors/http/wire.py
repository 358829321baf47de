"""The chat completion format: reading a reply as it streams by, and writing one of our own."""

import os
import re
import time
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from backstory.work.turn.transcript import Json, text_of

DONE = b"data: [DONE]\n\n"
_EVENT_END = re.compile(rb"\r?\n\r?\n")


async def events(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Each server-sent event, byte for byte."""
    pending = b""
    async for chunk in chunks:
        pending, start = pending + chunk, 0
        for match in _EVENT_END.finditer(pending):
            yield pending[start : match.end()]
            start = match.end()
        pending = pending[start:]
    if pending.strip():
        yield pending + b"\n\n"


def event(data: Any) -> bytes:
    return b"data: " + msgspec.json.encode(data) + b"\n\n"


def parsed(data: bytes) -> Json:
    """The object in an event or a body; empty if it holds none."""
    if not data.lstrip().startswith(b"{"):
        lines = [line.partition(b":") for line in data.splitlines()]
        if failure := b"".join(value for name, _, value in lines if name == b"error"):
            return {"error": failure.decode(errors="replace")}
        data = b"\n".join(value for name, _, value in lines if name == b"data")
    try:
        return msgspec.json.decode(data, type=Json)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return {}


def first_choice(completion: Json) -> Json:
    choices = completion.get("choices")
    usable = (choice for choice in choices if isinstance(choice, dict)) if isinstance(choices, list) else ()
    return next((choice for choice in usable if not choice.get("index")), {})


class Reply:
    """The model's message, put together from a completion or its chunks."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: dict[object, dict[str, str]] = {}
        self.has_output = False

    def add(self, choice: Json) -> None:
        part = choice.get("delta") or choice.get("message") or {}
        self._text.append(text_of(part))
        for position, call in enumerate(part.get("tool_calls") or []):
            function = self._calls.setdefault(call.get("index", position), {"name": "", "arguments": ""})
            for name in function:
                function[name] += str((call.get("function") or {}).get(name) or "")
        self.has_output = self.has_output or any(value for name, value in part.items() if name != "role")

    @property
    def message(self) -> Json:
        calls = [{"function": function} for function in self._calls.values()]
        return {"role": "assistant", "content": "".join(self._text), "tool_calls": calls}


class OwnReply:
    """Text that code writes, in the form that the client asked for."""

    def __init__(self, model: str) -> None:
        self._head = {
            "id": f"chatcmpl-{os.urandom(9).hex()}",
            "created": int(time.time()),
            "model": model or "backstory",
        }
        self._usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        self._role = {"role": "assistant"}

    def _chunk(self, **fields: Any) -> bytes:
        return event({**self._head, "object": "chat.completion.chunk", **fields})

    def chunk(self, text: str) -> bytes:
        delta, self._role = {**self._role, "content": text}, {}
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])

    def end(self, with_usage: bool) -> bytes:
        usage = self._chunk(choices=[], usage=self._usage) if with_usage else b""
        return self._chunk(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}]) + usage + DONE

    def whole(self, text: str) -> Json:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": self._usage}
