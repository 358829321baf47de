"""Picks out what users say in their own voice. A small model believes every "I", so it is shown nothing else."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from backstory.base.entry import mark
from backstory.base.files import digest
from backstory.base.secrets import REDACTED, redact
from backstory.base.text import STOP_WORDS, sentences, squeeze, terms, words
from backstory.kinds.archive import Message
from backstory.work.learning import cues

LONGEST_SENTENCE = 400
LONGEST_MESSAGE = 6000
"""A longer one is mostly pasted, so only its start is read."""
_MASK = "\x00"


class Sentence(NamedTuple):
    number: int
    """Of its message in the chat."""
    said: str
    """The `mark` of that message."""
    quote: str
    """Exactly as it was written."""
    text: str
    """Without what it quotes."""

    @property
    def key(self) -> str:
        return digest(self.said, self.quote)


class Statement(NamedTuple):
    sentence: Sentence
    clauses: tuple[str, ...]
    """One that asserts something, and any that go on about a "he", a "she" or a "which" in it."""
    foreign: bool

    @property
    def key(self) -> str:
        return digest(self.sentence.key, *self.clauses)

    @property
    def cited(self) -> Sentence:
        """As little as supports it, so that one item's quote does not give away another that was forgotten."""
        quote = self.sentence.quote
        start = quote.replace("’", "'").find(self.text)
        if start < 0 or len(quote) - len(self.text) < 4:
            return self.sentence
        return self.sentence._replace(quote=quote[start : start + len(self.text)])

    @property
    def text(self) -> str:
        return "; ".join(self.clauses)


def own_sentences(messages: Sequence[Message]) -> Iterator[Sentence]:
    """The sentences that are in the user's own voice."""
    acting = awaited = False
    for number, message in enumerate(messages, 1):
        if message.role != "user":
            continue
        text = redact(message.content)
        if len(text) > LONGEST_MESSAGE:
            text = "".join(sentences(text[:LONGEST_MESSAGE])[:-1])
        masked = _masked(text.replace("’", "'").replace(_MASK, " "))
        if cues.STORY_OVER.search(masked):
            acting = False
        elif acting or awaited or cues.CASTING.match(masked):
            acting, awaited = acting or number == 1, False
            continue
        own, acting, awaited = _own(text, masked)
        said = mark(message.content)
        yield from (Sentence(number, said, quote, bare) for quote, bare in own)


def is_instruction(text: str) -> bool:
    """About all replies from now on, not only the next."""
    if cues.PASSING.search(text):
        return False
    order = cues.ONWARDS.sub("", text)
    return bool(cues.RULE.match(text)) or (order != text and len(terms(order)) > 0 and not cues.NO_ORDER.match(order))


def _masked(text: str) -> str:
    """Keeps the length, so that positions still hold. A quoted title or word is left as it is."""
    text = cues.BORROWED.sub(lambda match: _MASK * (len(match[0]) - 1) + "\n", text)
    return cues.QUOTED.sub(lambda m: _MASK * len(m[0]) if _is_personal(m[0]) or m[0].count(" ") > 6 else m[0], text)


def _own(text: str, masked: str) -> tuple[list[tuple[str, str]], bool, bool]:
    """The sentences before any that hands over other text; whether an act goes on; whether text is to follow."""
    own: list[tuple[str, str]] = []
    end, about_me = 0, False
    letter = cues.LETTER.search(masked)
    for piece in _pieces(masked[: letter.start()] if letter else masked):
        start, end = end, end + len(piece)
        quote, bare, rest = text[start:end].strip(), squeeze(piece.replace(_MASK, " ")), masked[end:].strip()
        if cues.STORY.search(bare) and not cues.STORY_OVER.search(bare):
            return own, True, False
        task, lead_in = cues.TEXT_TASK.search(bare), cues.LEAD_IN.search(bare)
        if task and not is_instruction(bare):
            before = bare[: task.start()]
            if cues.EVERY_MESSAGE.search(bare):
                return own, True, False
            given = rest or _MASK in masked or len(bare[task.end() :].split()) > 5 or (lead_in and bare[-1] != ":")
            if not given and (own or before.count(" ") > 4) and cues.POINTS_BACK.search(bare):
                return [], False, False
            return [*own, (quote, before)], False, not given and bool(cues.TO_COME.search(bare[task.end() :]))
        if supposing := cues.SUPPOSING.search(bare):
            return [*own, (quote, bare[: supposing.start()])], False, False
        if (
            lead_in
            and not cues.OWN_LEAD_IN.search(before := bare[: lead_in.start()])
            and not cues.ONWARDS.search(before)
        ):
            if not rest.startswith(_MASK) and not cues.ABOUT_ME.search(before) and not piece.rstrip().endswith(_MASK):
                return [*own, (quote, before)], False, False
            bare = before
        about_me = bool(cues.ABOUT_ME.search(bare)) or (about_me and bare.startswith(("-", "*", "•")))
        if not cues.CODE.search(quote) and not bare.endswith(":"):
            own.append((quote, f"About me: {bare[1:].strip()}" if about_me and not bare[0].isalpha() else bare))
    return own, False, False


def _pieces(text: str) -> Iterator[str]:
    """Sentences, also of those who type no capitals."""
    for sentence in sentences(text):
        yield from re.split(rf"(?<=[a-z]{{3}}[.?!] )(?<!etc\. )(?=[a-z])|(?<={re.escape(REDACTED)} )", sentence)


def statements(own: Iterable[Sentence]) -> Iterator[Statement]:
    """What may be worth keeping. One clause a line, since a small model overlooks a line's second one."""
    for sentence in own:
        if len(bare := sentence.text) <= LONGEST_SENTENCE and REDACTED not in bare:
            foreign = _is_foreign(bare)
            groups: list[list[str]] = []
            for clause in filter(terms, _asserted(bare, foreign)):
                if not cues.FOLLOWING.match(clause):
                    groups.append([clause])
                elif groups:
                    groups[-1].append(clause)
            yield from (Statement(sentence, tuple(group), foreign) for group in groups)


def _asserted(sentence: str, foreign: bool) -> list[str]:
    if is_instruction(sentence) and not re.search(r"(?i)\bremember\b", sentence):
        return [sentence.rstrip(".! ")]
    clauses = _clauses(cues.PREAMBLE.sub("", sentence))
    if sentence.endswith(("?", "？")) and (foreign or not any(map(cues.ASKING.search, clauses))):
        clauses = clauses[:-1]
    kept: list[str] = []
    for before, clause in pairwise(["", *clauses]):
        if cues.REPORTED.search(clause) or re.match(r"(?i)(?:if|wenn|si|se|если)\b|如果", clause):
            break  # What follows depends on it.
        if foreign:
            kept += [clause] if not cues.PASSING.search(clause) and "¿" not in clause else []
        elif cues.FOLLOWING.match(clause) and before not in kept:
            continue
        elif is_instruction(clause) or _asserts(clause):
            kept.append(clause.rstrip("?"))
        elif (belonging := cues.BELONGING.search(clause)) and not cues.UNREAL.search(clause):
            kept.append(belonging[0])
    return kept if not foreign or cues.FOREIGN_FIRST_PERSON.search(" ".join(kept)) else []


def _clauses(sentence: str) -> list[str]:
    clauses: list[str] = []
    for part in cues.CLAUSE.split(sentence):
        clause = part.strip(" ,.!。-*•")
        if clauses and cues.COMPANION.fullmatch(clauses[-1]) and f"{clauses[-1]} and {clause}" in sentence:
            clauses[-1] += f" and {clause}"
        elif clause:
            clauses.append(clause if "(" in clause else clause.partition(")")[0])
    return clauses


def _asserts(clause: str) -> bool:
    if cues.OUTSIDER.match(clause):
        return False
    if any(rule.search(clause) for rule in (cues.ASKING, cues.UNREAL, cues.PASSING, cues.ABOUT_THE_CHAT, cues.REQUEST)):
        return False
    if cues.OUTCOME.search(clause) and len(terms(clause)) > 3:
        return True
    if cues.AT_HAND.search(clause):
        return False
    return bool(cues.SUBJECT.search(clause) or cues.FOLLOWING.match(clause) or cues.INTRODUCTION.search(clause))


def _is_personal(text: str) -> bool:
    return bool(cues.FIRST_PERSON.search(text) or cues.FOREIGN_FIRST_PERSON.search(text))


def _is_foreign(sentence: str) -> bool:
    """Short words such as "a", "in" and "me" belong to many languages."""
    said = words(sentence.lower())
    english = sum(word in STOP_WORDS and (len(word) > 2 or word in ("i", "my", "is", "to", "of")) for word in said)
    return english < len(cues.FOREIGN_FIRST_PERSON.findall(sentence)) or (not english and not sentence.isascii())
