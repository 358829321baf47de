"""How an entry is cut into passages, and the numbers that are kept about each."""

import re
import zlib
from datetime import datetime
from enum import IntFlag, auto

import numpy as np

from backstory.base.files import digest
from backstory.base.text import split

SHORTEST, LONGEST = 220, 480
"""Characters. Shorter passages lose the sense of their sentences; longer ones crowd out other evidence."""

ROW = np.dtype(
    [
        ("entry", "i4"),
        ("source", "i4"),
        ("before", "i4"),  # The passage before it in its file, or 0.
        ("part", "i4"),  # Its place in its entry.
        ("parts", "i4"),
        ("length", "i2"),
        ("traits", "i2"),
        ("day", "i4"),  # As `date.toordinal`; 0 if undated.
        ("kind", "u4"),  # This and the rest are labels.
        ("speaker", "u4"),
        ("space", "i8"),
        ("owner", "i8"),
    ]
)


class Trait(IntFlag):
    ASSISTANT = auto()
    FIRST_PERSON = auto()
    SECOND_PERSON = auto()
    QUESTION = auto()
    TIME = auto()
    NUMBER = auto()
    NAME = auto()
    CODE = auto()
    LASTING = auto()


_PATTERNS = {
    Trait.FIRST_PERSON: re.compile(r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur)\b"),
    Trait.SECOND_PERSON: re.compile(r"\b[Yy]our?\b"),
    Trait.QUESTION: re.compile(r"[?？]\W*\Z"),
    Trait.TIME: re.compile(
        r"\b(?i:yesterday|today|tonight|tomorrow|ago|recently|since|(?:last|next|this) (?:night|week|month|year|summer)"
        r"|weekend|(?:mon|tues|wednes|thurs|fri|satur|sun)day|years|months|weeks|(?:19|20)\d\d)"
        r"|\b(?:Jan|Feb|Mar|Apr|May|June?|July?|Aug|Sept?|Oct|Nov|Dec)(?:r?uary|ch|il|ust|[eo]m?ber)?\b"
    ),
    Trait.NUMBER: re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice)\b"),
    Trait.NAME: re.compile(r"[a-z] [\"“']?[A-Z][a-zA-Z]"),
    Trait.CODE: re.compile(r"```|[{};]\s*\n|\w\(.{0,80}\):?\n| = "),
    Trait.LASTING: re.compile(r"\b(?i:always|never|prefer|favou?rite|usually|from now on)"),
}


def cut(text: str) -> list[str]:
    return split(text, SHORTEST, LONGEST)


def traits(text: str, role: str) -> int:
    found = sum(trait.value for trait, pattern in _PATTERNS.items() if pattern.search(text))
    return found + (Trait.ASSISTANT.value if role == "assistant" else 0)


def day(date: str) -> int:
    try:
        return datetime.fromisoformat(date).toordinal()
    except ValueError:
        return 0


def label(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


def private_label(name: str | None) -> int:
    """Wide enough that two spaces or chats never share one. None, for "anyone", is 0."""
    return 0 if name is None else int(digest(name, size=7), 16)
