"""Recognises commands. A command starts the message; anything else is an ordinary message."""

import re
from typing import NamedTuple

_FACT = re.compile(r"(remember|forget)(?:[ \t]+(global|chat))?[ \t]*[:：]\s*(\S.*)", re.IGNORECASE | re.DOTALL)
_MEMORIES = re.compile(r"/memor(?:ies|y)(?:\s+(\S+)\s*(.*))?", re.IGNORECASE | re.DOTALL)


class Command(NamedTuple):
    name: str
    argument: str = ""
    scope: str | None = None


def parse(text: str, compact_trigger: str) -> Command | None:
    text = text.strip()
    if match := _FACT.fullmatch(text):
        return Command(match[1].lower(), match[3], match[2] and match[2].lower())
    if match := _MEMORIES.fullmatch(text):
        name = (match[1] or "help").lower()
        return Command("delete" if name == "forget" else "help" if name == "remember" else name, match[2] or "")
    return None
