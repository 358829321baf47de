"""Recognises commands. A command starts the message; anything else is an ordinary message."""

import re
from functools import lru_cache
from typing import NamedTuple

from backstory.work.seeds import grammar as seeds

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
        return Command({"forget": "delete", "remember": "help"}.get(name, name), match[2] or "")
    for word, name in ((compact_trigger, "compact"), ("/resume", "resume")):
        start, rest = text[: len(word)], text[len(word) :]
        if word and start.lower() == word.lower() and not rest[:1].strip():
            return Command(name, rest.strip())
    return _old_form(text) if len(text) <= 1000 else None


@lru_cache(maxsize=4096)
def _old_form(text: str) -> Command | None:
    if seeds.means_to_save(text):
        return Command("save", text)
    if match := seeds.TABLE.fullmatch(text):
        return Command("table", "-".join(re.findall(r"^\w|\w$", match[1] or match[2] or "")))
    if match := seeds.FIND.fullmatch(text):
        return Command("find", match[1])
    plain = {"exit": seeds.EXIT, "compactions": seeds.LIST_COMPACTIONS, "list": seeds.LIST_SEEDS}
    return next((Command(name) for name, form in plain.items() if form.fullmatch(text)), None)
