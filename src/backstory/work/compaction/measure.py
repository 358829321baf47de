"""How much of a context a request takes. Erring high costs an early compaction; erring low, a silent cut."""

import string

import msgspec

from backstory.work.turn.transcript import Json, attachments, calls, text_of

MESSAGE_TOKENS = 6
ATTACHMENT_TOKENS = 600
_CLASSES = {b"0": string.digits, b".": string.punctuation + "\n", b"A": string.ascii_uppercase}
_CLASS_OF = bytes(
    next((name[0] for name, members in _CLASSES.items() if chr(byte) in members), ord("u" if byte > 127 else "a"))
    for byte in range(256)
)
_WEIGHTS = {b"a": 0.2, b"A": 0.6, b"0": 1.2, b".": 0.85, b"u": 0.5}
"""Tokens a byte. Small vocabularies give each digit, and most marks, a token of its own."""


def weigh_text(text: str) -> int:
    classes = text.encode(errors="replace").translate(_CLASS_OF)
    return 1 + int(max(len(classes) / 4, sum(classes.count(name) * weight for name, weight in _WEIGHTS.items())))


def weigh(messages: list[Json]) -> int:
    text = "".join([part for message in messages for part in (text_of(message), *calls(message))])
    attached = sum(map(len, map(attachments, messages)))
    return weigh_text(text) + MESSAGE_TOKENS * len(messages) + ATTACHMENT_TOKENS * attached


def weigh_tools(request: Json) -> int:
    return weigh_text(msgspec.json.encode(request["tools"]).decode()) if request.get("tools") else 0
