"""A request's messages, grouped into exchanges and rid of what we added to earlier replies."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from backstory.base.errors import BackstoryError
from backstory.base.files import digest
from backstory.base.reasoning import without_reasoning
from backstory.kinds.archive import Message

Json = dict[str, Any]
NOTICE = "[Backstory]"
"""Starts every line that code, not the model, writes into a reply."""
MAX_MESSAGES = 50_000
LONG_EXCHANGE = 8000
"""Characters. A longer one is not kept in memory between turns."""

_LEADING_NOTICES = re.compile(rf"\A(?:\s*{re.escape(NOTICE)}[^\n]*\n*)+")
_TRAILING = re.compile(rf"\n\n(?:{re.escape(NOTICE)}[^\n]*|\*\*\*message \d+\*\*\*)\s*\Z")
_SCAFFOLDING = re.compile(
    r"\s*(?:Current runtime context\b|<environment_context>|<user_instructions>|<skill>|# AGENTS\.md instructions)"
)
_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)
_QUERY = re.compile(r"<user_query>(.*?)</user_query>", re.DOTALL)


class BadRequest(BackstoryError):
    pass


def text_of(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return content or ""


def is_system(message: Json) -> bool:
    return message["role"] in ("system", "developer")


def attachments(message: Json) -> list[str]:
    """The name, or failing that the type, of each part that is not text."""
    parts = message.get("content")
    names = []
    for part in parts if isinstance(parts, list) else []:
        if "text" not in part:
            details = part.get(kind := str(part.get("type")))
            names.append(str((isinstance(details, dict) and details.get("filename")) or kind.removesuffix("_url")))
    return names


def calls(message: Json) -> list[str]:
    if not message.get("tool_calls"):
        return []
    functions = (call.get("function") or {} for call in message["tool_calls"])
    return [f"{function.get('name', '')}({function.get('arguments', '')})" for function in functions]


def typed(message: Json) -> str | None:
    """What the human wrote; None if the message is not theirs."""
    text = text_of(message)
    if message["role"] != "user" or _SCAFFOLDING.match(text):
        return None
    if text.startswith("### Task:") and "</context>" in text:  # Open WebUI wraps a question about documents.
        after = text.rpartition("</context>")[2]
        return (match[1] if (match := _QUERY.search(after)) else after).strip() or text
    if "<system-reminder>" in text:
        return _REMINDER.sub("", text).strip() or None
    return text.strip()


def _without_ours(text: str) -> str:
    text = _LEADING_NOTICES.sub("", text)
    while match := _TRAILING.search(text, max(0, len(text) - 2000)):
        text = text[: match.start()]
    return text


def _as_the_model_wrote(message: Json) -> Json:
    content = message.get("content")
    if message["role"] != "assistant" or not content:
        return message
    if isinstance(content, str):
        return message | {"content": _without_ours(content)} if NOTICE in content or "***" in content else message
    parts = [
        part | {"text": _without_ours(part["text"])} if isinstance(part.get("text"), str) else part for part in content
    ]
    return message | {"content": parts}


def _unspaced(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, b" \t\r\n")


def _identity(ask: str, replies: tuple[str, ...], tools: tuple[str, ...]) -> tuple[str, str, str]:
    """The reply, and keys that stay the same however a client trims or re-wraps the text."""
    reply, ask_key = "\n\n".join(filter(None, map(without_reasoning, replies))), digest(_unspaced(ask))
    return reply, ask_key, digest(ask_key, _unspaced(reply), *tools)


_known_identity = lru_cache(maxsize=4096)(_identity)
"""Clients send the whole chat again with each turn."""


class Exchange:
    """A human's message and all that follows it up to their next."""

    def __init__(self, ask: str, messages: list[Json], number: int = 0) -> None:
        self.ask, self.messages = ask, messages
        self.number = number
        """Of its reply, counting the chat's assistant messages that call no tool."""
        replies, tools = [], []
        for message in messages:
            if message["role"] == "assistant":
                replies.append(text_of(message))
                tools += [call.partition("(")[0] for call in calls(message)]
        identity = _known_identity if len(ask) + sum(map(len, replies)) < LONG_EXCHANGE else _identity
        self.reply, self.ask_key, self.key = identity(ask, tuple(replies), tuple(tools))

    @property
    def begun(self) -> bool:
        """The model has already said something or called a tool."""
        return any(message["role"] == "assistant" for message in self.messages)

    @property
    def calls_tools(self) -> bool:
        return any(message.get("tool_calls") for message in self.messages)

    def answered(self, reply: Json) -> "Exchange":
        *before, last = self.messages
        if last["role"] == "assistant" and not last.get("tool_calls"):  # The model went on with a reply.
            return Exchange(
                self.ask,
                [*before, reply | {"content": text_of(last) + text_of(_as_the_model_wrote(reply))}],
                self.number,
            )
        return Exchange(self.ask, [*self.messages, _as_the_model_wrote(reply)], self.number)

    def for_archive(self) -> list[Message]:
        first, *rest = self.messages
        said = " ".join(filter(None, [self.ask, *(f"[{name}]" for name in attachments(first))]))
        answers = (
            Message(role=message["role"], content=text_of(message), calls=calls(message))
            for message in rest
            if message["role"] in ("assistant", "tool") and (text_of(message) or calls(message))
        )
        return [Message(role="user", content=said, name=str(first.get("name") or "")), *answers]


@dataclass
class Transcript:
    lead: list[Json]
    """What comes before the first human message: the system prompt, perhaps a greeting."""
    exchanges: list[Exchange]

    @property
    def system(self) -> str:
        return "\n".join(text_of(message) for message in self.lead if is_system(message))


def parse(body: Any) -> Transcript:
    lead: list[Json] = []
    groups: list[tuple[str, list[Json], int]] = []
    number = 0
    for message in map(_as_the_model_wrote, _messages(body)):
        if (ask := typed(message)) is not None:
            groups.append((ask, [], number + 1))
        (groups[-1][1] if groups else lead).append(message)
        number += message["role"] == "assistant" and not message.get("tool_calls")
    return Transcript(lead, [Exchange(*group) for group in groups])


def _messages(body: Any) -> list[Json]:
    if not isinstance(body, dict):
        raise BadRequest("The request must be a JSON object.")
    messages = body.get("messages")
    if not isinstance(messages, list) or not messages:
        raise BadRequest("`messages` must be a list with at least one message.")
    if len(messages) > MAX_MESSAGES:
        raise BadRequest(f"The request has more than the limit of {MAX_MESSAGES:,} messages.")
    for name, kind, wanted in (("model", str, "a string"), ("stream", bool, "true or false")):
        if not isinstance(body.get(name), kind | None):
            raise BadRequest(f"`{name}` must be {wanted}.")
    for i, message in enumerate(messages):
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            raise BadRequest(f"`messages[{i}]` must be an object with a `role`.")
        content = message.get("content")
        if not (isinstance(content, str) or content is None or _is_objects(content)):
            raise BadRequest(f"`messages[{i}].content` must be a string or a list of parts.")
        tool_calls = message.get("tool_calls")
        if tool_calls and not (_is_objects(tool_calls) and _is_objects([c.get("function") or {} for c in tool_calls])):
            raise BadRequest(f"`messages[{i}].tool_calls` must be a list of tool calls.")
    return messages


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
