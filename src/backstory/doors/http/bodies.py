"""Reads a request's body, and refuses one beyond the limits before it takes much time or memory."""

import re
from typing import Any

import msgspec
from starlette.requests import Request

from backstory.work.turn.transcript import BadRequest

MAX_BYTES = 64 * 2**20
MAX_PUNCTUATION = 2_000_000
"""Short values take many times their length in memory, and these marks bound their number."""
MAX_DEPTH = 200
_HALF_CHARACTER = re.compile(rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)
"""JavaScript clients send half an emoji when they cut a string. The group is what must stay."""


async def read_body(request: Request) -> bytes:
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_BYTES:
            raise BadRequest(f"The request is larger than the limit of {MAX_BYTES // 2**20} MB.")
    return b"".join(chunks)


def decoded(body: bytes) -> Any:
    if len(body) > MAX_PUNCTUATION and sum(map(body.count, b",[{")) > MAX_PUNCTUATION:
        raise BadRequest(f"The request has more than the limit of {MAX_PUNCTUATION:,} commas and opening brackets.")
    if b"\\ud" in body or b"\\uD" in body:
        body = _HALF_CHARACTER.sub(lambda match: match[1] or rb"\ufffd", body)
    try:
        _descend(value := msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf")))
    except RecursionError as error:
        raise BadRequest(f"The request is nested more deeply than the limit of {MAX_DEPTH} levels.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadRequest(f"The request is not valid JSON: {error}.") from error
    return value


def _descend(value: Any) -> None:
    """What could only just be decoded could not be encoded again for the model server."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        if not containers:
            return
        level = [item for container in containers for item in container]
    raise RecursionError
