"""What a message asks for: its words, the people and dates that it names, and the kind of answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from backstory.base.text import fold, squeeze, terms, words
from backstory.work.recall.dates import Span, spans

HEAD, TAIL = 250, 350
"""Characters. In a long message, the request is at the start or the end of what was pasted."""
ROLES = ("User", "Assistant")
SMALL_TALK = frozenset(
    terms(
        """hi hello hey yo morning evening night good great nice cool fine ok okay yes yeah yep nope sure thanks thank
        thx cheers bye goodbye please sorry go continue proceed next lol haha wow hmm oh right alright got perfect
        awesome sounds lot much well done see later today day"""
    )
)
ABOUT_TALKING = frozenset(
    terms(
        """mention discuss conversation chat remind remember recall tell told say said talk summary summarize summarise
        earlier previous previously please kind type many much ever likely across throughout brought"""
    )
)
"""These say that the past is asked about, not what in it."""

_POINTS_BACK = re.compile(r"\b(?:it|its|that|those|they|them|their|he|him|his|she|her|there|then|one)\b", re.IGNORECASE)
_GOES_ON = re.compile(r"\W*(?:and|but|so|also|what about|how about|what else|why|when|where|who)\b", re.IGNORECASE)
_POSSESSIVE_WORD = re.compile(r"(\w+)(?:['’]s\b)?")
CUES = {
    "when": r"\b(?:when|how long|(?:what|which) (?:year|month|date|day|time)|how many (?:days|weeks|months|years))\b",
    "amount": r"\bhow (?:many|much)\b",
    "name": r"\b(?:where|who|which|name|called)\b",
    "assistant": r"\byou(?:'ve| have| had)? (?:\w+ed|said|told|gave|wrote|made)\b|\b(?:did|had) you\b|\byour\b",
    "own": r"\b(?:my|our|mine)\b",
    "self": r"\b(?:i|we|i'm|i've)\b",
    "past": r"\b(?:(?:did|have|had|was|were|am) (?:i|we)|(?:i|we) (?:\w+ed|said|told|had)|remember|remind|last time)\b",
    "earlier": r"\b(?:did|was|were|had|ago|again|earlier|so far|ever|this year|in total)\b",
    "english": r"\b(?:the|i|my|you|is|are|what|how|and|of|to|for|did|when|who|which|it|with)\b",
    "definite": r"\b(?:the|that|those)\b",
    "indefinite": r"\ban?\b",
    "general": r"\b(?:how (?:do|does|can|to|would|should)|what(?: is|'s| are)|why (?:do|does|is|are)|difference)\b",
    "task": r"^\W*(?:(?:please|can you|could you) )*"
    r"(?:write|explain|give|tell|make|convert|translate|suggest|show|help|describe|define|create|draft)\b",
}
_CUES = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in CUES.items()}


@dataclass(frozen=True)
class Question:
    text: str
    """Without speakers' names, which would match every greeting."""
    terms: dict[str, float]
    """Each with a weight: those taken from earlier turns count less."""
    speakers: list[str]
    spans: list[Span]
    cues: dict[str, bool]


def understand(message: str, earlier: Sequence[str], speakers: Sequence[str], today: date) -> Question | None:
    """None if there is nothing to look for. `earlier` alternates between the user and the assistant."""
    message = message if len(message) <= HEAD + TAIL else f"{message[:HEAD]} {message[-TAIL:]}"
    cues = {name: bool(cue.search(message)) for name, cue in _CUES.items()}
    # "How are you today?" and "What is the weather today?" do not ask what was said today.
    named_days = [span for span in spans(message, today) if span.first != today or cues["past"]]
    if SMALL_TALK.issuperset(terms(message)) and not named_days and not (earlier and _follows_up(message)):
        return None
    context = _context(message, earlier)
    said = {fold(word) for word in words(f"{context} {message}")}
    named = [name for name in speakers if name not in ROLES and fold(name.partition(" ")[0]) in said]
    bare, context = (_without(named, text) for text in (message, context))
    weights = dict.fromkeys(terms(context), 0.6) | dict.fromkeys(terms(bare), 1.0)
    weights = {term: weight for term, weight in weights.items() if term not in ABOUT_TALKING} or weights
    cues["own"] = cues["own"] or bool(_CUES["own"].search(context))
    return Question(
        squeeze(f"{context} {bare}"), weights or dict.fromkeys(terms(message), 1.0), named, named_days, cues
    )


def _follows_up(message: str) -> bool:
    own = set(terms(message)) - ABOUT_TALKING
    if own <= SMALL_TALK and own:
        return False
    asks = "?" in message or bool(_GOES_ON.match(message)) or bool(ABOUT_TALKING.intersection(terms(message)))
    return asks and (
        not own
        or (len(own) <= 3 and bool(_POINTS_BACK.search(message)))
        or (len(own) == 1 and bool(_GOES_ON.match(message)))
    )


def _context(message: str, earlier: Sequence[str]) -> str:
    """The turns that a follow-up such as "and when was that?" leans on."""
    if len(earlier) < 2 or not _follows_up(message):
        return ""
    *before, ask, reply = earlier
    return squeeze(f"{_context(ask, before)} {ask[-200:]} {reply[:120]}")


def _without(names: Sequence[str], text: str) -> str:
    parts = {part.casefold() for name in names for part in words(name)}
    return _POSSESSIVE_WORD.sub(lambda match: "" if match[1].casefold() in parts else match[0], text) if parts else text
