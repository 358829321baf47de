"""Reads the many ways in which servers say that a prompt was too long."""

import re
from typing import NamedTuple

_OVERFLOW = re.compile(
    r"exceed_context_size|context[ _](?:length|size|window|overflow)|n_keep|n_ctx|tokens to keep"
    r"|keep the first \d+ tokens"
    r"|(?:prompt|input) (?:is )?too (?:long|large)|maximum context|too many tokens",
    re.IGNORECASE,
)
_CONTEXT = re.compile(
    r"(?:n_ctx\W{1,6}|context (?:length|size|window)(?: is| of| only|\W){1,4})(\d{3,8})", re.IGNORECASE
)
_PROMPT = re.compile(
    r"(?:n_prompt_tokens\W{1,6}|n_keep\W{1,6}|keep the first |resulted in |request \()(\d{2,8})", re.IGNORECASE
)


class Overflow(NamedTuple):
    """Tokens; 0 where the server did not say."""

    context: int = 0
    prompt: int = 0


def read_overflow(error: str) -> Overflow | None:
    if not _OVERFLOW.search(error):
        return None
    return Overflow(*(int(match[1]) if (match := pattern.search(error)) else 0 for pattern in (_CONTEXT, _PROMPT)))
