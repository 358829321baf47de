"""Compares statements about the user: which say the same, and which cannot both be true."""

import re
from functools import lru_cache
from typing import NamedTuple

from backstory.base.files import digest
from backstory.base.text import terms
from backstory.kinds import phrasing

_NEGATION = re.compile(
    r"\b(?:not|no|never|cannot|without|stop(?:s|ped)?|quit|hates?|detests?|dislikes?|avoids?|gave up|used to|dont"
    r"|cant|doesnt)\b|n['’]t\b",
    re.IGNORECASE,
)
_LIKING = re.compile(r"\b(?:(?:dis)?likes?|hates?|loves?|enjoys?|(?:cannot|can['’]?t) stand)\b", re.IGNORECASE)
_FILLER = frozenset(
    terms("user said never longer anymore cannot stopped quit really currently actually still called named")
)
_LIGHT_VERBS = frozenset(terms("uses owns works keeps"))
_SYNONYMS = {"owns": "has", "keeps": "has", "works": "is", "does": "", "doesn": "", "no": "", "never": ""}
_DATED = re.compile(r" \(said on [\d-]+\)$")
_RELATIVE = re.compile(
    r"\b(?:yesterday|ago|recently|(?:last|next|this) (?:week|month|year|spring|summer|autumn|fall|winter|\w+day))",
    re.IGNORECASE,
)
_WHO = r"user (?:now |currently |recently |just |has |is )*"
_SLOTS = {
    "name": rf"{_WHO}(?:called|named|goes by (?-i:[A-Z]))|(?:user asked “)?call me\b"
    r"|(?:user(?:'s)? )?(?:first )?name(?::| is)",
    "city": rf"{_WHO}(?:lives? in|living in|based in|resides in|(?:moved|relocated)(?: from .+)? to) (?-i:[A-Z])"
    r"|(?:user )?(?:city|town|location|home ?town|lives in):",
    "job": rf"{_WHO}work(?:s|ing) as\b|(?:user(?:'s)? )?(?:job|occupation|profession)(?::| is)",
    "employer": rf"{_WHO}work(?:s|ing) (?:at|for) (?-i:[A-Z])|(?:user )?(?:employer|company):",
    "reply language": r"user asked “.*\b(?:answer|reply|respond|speak|talk)(?: to me| only)? in "
    r"(?-i:[A-Z]\w+(?:ish|an|ch|ese))",
    "age": rf"{_WHO}\d+(?: years old)?$|(?:user(?:'s)? )?age(?::| is)",
}
_COUNTED = re.compile(r"User (?:now )?has (?:\d+|one|two|three|four|five|six|seven|eight|nine|ten) (\w+)(?: now)?")
_ATTRIBUTE = re.compile(r"user's ((?:favou?rite|preferred|main|primary|native|default) [\w ]+?|\w+'s name) (?:is|are) ")


class Claim(NamedTuple):
    wording: str
    """A digest that statements share if they differ only in spelling and small words."""
    topic: frozenset[str]
    """Its terms, the same whether it is for or against."""
    negated: bool
    slot: str
    """What it gives the one value of, such as `city`. Empty if several such statements can hold."""
    about: str
    """As in "User's sister". Empty for the user."""
    verb: str
    """Having a dog is not liking dogs. Empty if the text does not start with "User" and a verb."""

    @property
    def subject(self) -> str | frozenset[str]:
        """Of the claims on one subject, only one is in force."""
        return self.slot or self.topic

    @property
    def gist(self) -> object:
        """The same for a statement in other words, as far as code can tell."""
        return self.topic - _LIGHT_VERBS, self.negated, self.about

    def repeats(self, other: "Claim") -> bool:
        """It adds nothing to the other."""
        same_sense = (self.negated, self.about) == (other.negated, other.about)
        same_sense &= self.verb == other.verb or not (self.verb and other.verb)
        return same_sense and self.topic - _LIGHT_VERBS <= other.topic and not self.topic <= _LIGHT_VERBS


def around_negation(text: str) -> list[str]:
    """The text, or what comes before and after the first word that denies."""
    return _NEGATION.split(text, maxsplit=1)


def dated(text: str, day: str) -> str:
    """A word like "yesterday" means nothing without the day on which it was said."""
    return f"{text} (said on {day})" if _RELATIVE.search(text) else text


@lru_cache(maxsize=100_000)
def claim(text: str) -> Claim:
    text = _DATED.sub("", text)
    negated, owner = bool(_NEGATION.search(text)), re.match(r"User['’]s (\w+)", text)
    plain = _LIKING.sub("like", text)
    verb = match[1] if (match := re.match(r"User (?!said|asked|[\w ]+:)(?:\w+ly |now |still )?(\w+)", plain)) else ""
    topic = [term for term in terms(plain) if term not in _FILLER] or [text]
    wording = digest(str(negated), *topic, size=5)
    slot = "" if negated else _slot(text)
    return Claim(wording, frozenset(topic), negated, slot, owner[1] if owner else "", _SYNONYMS.get(verb, verb))


def _slot(text: str) -> str:
    if quoted := re.fullmatch(r"User said “(\S.*)”", text):
        text = phrasing.fact_lines(quoted[1])[0]
    for slot, pattern in _SLOTS.items():
        if re.match(pattern, text, re.IGNORECASE):
            return slot
    if counted := _COUNTED.fullmatch(text):
        return f"number of {' '.join(terms(counted[1]))}"
    attribute = _ATTRIBUTE.match(text.lower())
    label = attribute[1] if attribute else phrasing.split_label(text)[0]
    if not label or "“" in label or phrasing.holds_several(label):
        return ""
    return " ".join(term for term in terms(label.replace("ou", "o")) if term != "user")
