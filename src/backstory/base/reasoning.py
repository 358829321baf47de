"""Separates a model's answer from the reasoning that some servers leave inside it."""

import re

_TAGS = r"think|thinking|thought|reasoning|seed:think"
# A tag in backticks is being talked about, not used.
_BLOCK = re.compile(rf"(?<!`)(?:<({_TAGS})>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z))", re.DOTALL | re.IGNORECASE)
_END = re.compile(
    rf"(?<!`)</(?:{_TAGS})>|<\|channel\|>final<\|message\|>|<channel\|>"
    r"|__LM_STUDIO_INTERNAL_LSEP_SYNTHETIC_REASONING_END_\w+?__",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(r"(?<!`)(?:<\|channel\|>analysis|<\|channel>thought).*", re.DOTALL)
_STOP_MARKER = re.compile(r"<\|(?:end|return|im_end)\|>\s*\Z")


def without_reasoning(reply: str) -> str:
    if "<" in reply or "[THINK]" in reply or "__LM" in reply:
        reply = _STOP_MARKER.sub("", _UNFINISHED.sub("", _END.split(_BLOCK.sub("", reply))[-1]))
    return reply.strip()
