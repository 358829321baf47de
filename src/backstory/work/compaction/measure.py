"""How much of a context a request takes. Erring high costs an early compaction; erring low, a silent cut."""

import string

import msgspec
import numpy as np

from backstory.work.turn.transcript import Json, attachments, calls, text_of

MESSAGE_TOKENS = 6
ATTACHMENT_TOKENS = 600
_WEIGHTS = {string.digits: 24, string.punctuation + "\n": 17, string.ascii_uppercase: 12}
"""Twentieths of a token. Small vocabularies give each digit, and most marks, a token of its own."""
_WEIGHT_OF = bytes(
    next((weight for members, weight in _WEIGHTS.items() if chr(byte) in members), 10 if byte > 127 else 4)
    for byte in range(256)
)


def weigh_text(text: str) -> int:
    weights = np.frombuffer(text.encode(errors="replace").translate(_WEIGHT_OF), np.uint8)
    return 1 + max(len(weights) // 4, int(weights.sum(dtype=np.int64)) // 20)


def weigh(messages: list[Json]) -> int:
    text = "".join([part for message in messages for part in (text_of(message), *calls(message))])
    attached = sum(len(attachments(message)) for message in messages if isinstance(message.get("content"), list))
    return weigh_text(text) + MESSAGE_TOKENS * len(messages) + ATTACHMENT_TOKENS * attached


def weigh_tools(request: Json) -> int:
    return weigh_text(msgspec.json.encode(request["tools"]).decode()) if request.get("tools") else 0
