"""How an entry is cut into passages, and the numbers that are kept about each."""

import re
import zlib
from datetime import datetime

import numpy as np

from backstory.base.entry import Entry
from backstory.base.files import digest
from backstory.base.text import split

SHORTEST, LONGEST = 200, 480
"""Characters. Shorter passages lose the sense of their sentences; longer ones crowd out other evidence."""

_PATTERNS = {
    "first_person": r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur)\b",
    "second_person": r"\b[Yy]our?\b",
    "question": r"[?？]",
    "exclamation": r"[!！]",
    "past": r"(?<=\w{3})ed\b| (?:went|got|had|was|took|made|bought|saw|met|did)\b",
    "time": r"\b(?:[Yy]esterday|[Tt]o(?:day|night|morrow)|ago|[Rr]ecently|since|weekend|years|months|weeks"
    r"|(?:19|20)\d\d"
    r"|(?:[Ll]ast|[Nn]ext|[Tt]his) (?:night|week|month|year|summer)|[MTWFS][a-z]{2,5}day"
    r"|(?:Jan|Feb|Mar|Apr|May|June?|July?|Aug|Sept?|Oct|Nov|Dec)(?:r?uary|ch|il|ust|[eo]m?ber)?)\b",
    "number": r"\d+| (?:two|three|four|five|six|seven|eight|nine|ten|twice)\b",
    "name": r"[a-z] [\"“']?[A-Z][a-zA-Z]",
    "code": r"```|[{};] *\n|\):?\n| = ",
    "lasting": r"\b(?:[Aa]lways|[Nn]ever|prefer|favou?rite|usually|[Ff]rom now on)",
}
_FINDERS = [re.compile(pattern).findall for pattern in _PATTERNS.values()]
TRAITS = ("assistant", "terms", *_PATTERNS)
"""What is counted in each passage."""

ROW = np.dtype(
    [
        ("entry", "i4"),
        ("source", "i4"),
        ("before", "i4"),  # The passage before it in its file, or 0.
        ("part", "i4"),  # Its place in its entry.
        ("parts", "i4"),
        ("length", "i4"),
        ("traits", "u1", len(TRAITS)),
        ("day", "i4"),  # As `date.toordinal`; 0 if undated.
        ("kind", "u4"),  # This and the rest are labels.
        ("speaker", "u4"),
        ("space", "i8"),
        ("owner", "i8"),
    ]
)


def cut(text: str) -> list[str]:
    return split(text, SHORTEST, LONGEST)


def traits(text: str, role: str, terms: int) -> list[int]:
    return [role == "assistant", min(terms, 255), *(min(len(find(text)), 6) for find in _FINDERS)]


def labels(entry: Entry) -> tuple[int, ...]:
    """The end of the row of each of its passages."""
    place = private_label(entry.space), private_label(entry.owner or None)
    return _day(entry.date), label(entry.kind), label(entry.speaker), *place


def _day(date: str) -> int:
    try:
        return datetime.fromisoformat(date).toordinal()
    except ValueError:
        return 0


def label(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


def private_label(name: str | None) -> int:
    """Wide enough that two spaces or chats never share one. None, for "anyone", is 0."""
    return 0 if name is None else int(digest(name, size=7), 16)
