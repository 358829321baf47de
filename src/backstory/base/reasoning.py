"""Separates a model's answer from the reasoning that some servers leave inside it."""

import re

_TAGS = "think|thinking|thought|reasoning|seed:think"
_OPENING = rf"<(?:{_TAGS})>|\[THINK\]|<\|channel\|>analysis|<\|channel>thought"
_CLOSING = (
    rf"</(?:{_TAGS})>|\[/THINK\]|<\|channel\|>final<\|message\|>|<channel\|>"
    r"|__LM_STUDIO_INTERNAL_LSEP_SYNTHETIC_REASONING_END_\w+?__"
)
_STARTS_REASONING = re.compile(rf"\s*(?:<\|start\|>assistant)?(?:{_OPENING})", re.IGNORECASE)
_ENDS_REASONING = re.compile(_CLOSING, re.IGNORECASE)
# A tag inside code is being talked about, not used.
_MARKS = re.compile(rf"```.*?```|`[^`\n]*`|(?P<opening>{_OPENING})|(?P<closing>{_CLOSING})", re.DOTALL | re.IGNORECASE)
_STOP_MARKER = re.compile(r"<\|(?:end|return|im_end)\|>\s*\Z")


def without_reasoning(reply: str) -> str:
    if not ("<" in reply or "THINK]" in reply or "__LM" in reply):
        return reply.strip()
    if _STARTS_REASONING.match(reply):
        end = _ENDS_REASONING.search(reply)
        reply = reply[end.end() :] if end else ""
    kept, position, opened = list[str](), 0, None
    for mark in _MARKS.finditer(reply):
        if mark["opening"] and opened is None:
            opened = mark.start()
        elif mark["closing"]:
            # Some templates open the reasoning in the prompt, so that only its end is in the reply.
            kept = [] if opened is None else [*kept, reply[position:opened]]
            position, opened = mark.end(), None
    return _STOP_MARKER.sub("", "".join([*kept, reply[position:]])).strip()
