"""Advice that the user said worked, or did not. Its steps are copied, so no model can garble a command."""

import re
from collections.abc import Iterator, Sequence

from backstory.base.files import digest
from backstory.base.secrets import redact
from backstory.base.text import sentences, shorten, terms
from backstory.kinds.archive import Message
from backstory.kinds.findings import touches
from backstory.work.learning.extraction import Note
from backstory.work.learning.statements import Sentence

PLACEHOLDER = "[from the knowledge folder]"
STEPS_CHARACTERS = 1500
_OPENING = r"\W*(?:[\w']+[,!]* ){0,3}?"
_WORKED = re.compile(
    rf"{_OPENING}(?:(?:that|this|it)(?: one| command)?(?: \w+ly| has)? (?:work(?:ed|s)|fixed it|solved it|did (?:it"
    r"|the trick))|(?:works|working) now|worked (?:perfectly|like a charm)|problem solved)\b(?!.*\b(?:but|if|except"
    r"|until)\b)",
    re.IGNORECASE,
)
_FAILED = re.compile(
    rf"{_OPENING}(?:(?:that|this|it) (?:still )?(?:(?:did|does)(?:n'?t| not) (?:work|help|fix)|made it worse)"
    r"|still (?:fails|failing|broken|not working|the same error))\b",
    re.IGNORECASE,
)


def procedures(messages: Sequence[Message], own: Sequence[Sentence], knowledge: Sequence[str]) -> Iterator[Note]:
    verdicts = {
        sentence.number: (sentence, "failure" if _FAILED.match(sentence.text) else "procedure")
        for sentence in reversed(own)
        if not sentence.text.endswith("?") and (_FAILED.match(sentence.text) or _WORKED.match(sentence.text))
    }
    problem, confidential = "", False
    advice: list[Message] = []
    for number, message in enumerate(messages if verdicts else (), 1):
        # Any later reply may repeat what was read.
        confidential = confidential or touches([message], knowledge)
        if message.role != "user":
            advice += [message] if message.role == "assistant" else []
            continue
        sentence, kind = verdicts.get(number, (None, ""))
        if sentence and problem and (steps := _steps(advice)):
            steps = PLACEHOLDER if confidential else steps
            outcome = "Worked" if kind == "procedure" else "Did not work"
            text = f"{outcome} for “{problem}”: {shorten(steps.replace(chr(10), '; '), 200)}"
            yield Note(sentence, digest(sentence.key, text), text, kind, "" if confidential else steps)
        if kind != "failure":
            problem = shorten(redact(message.content), 100)
        advice = []


def _steps(replies: Sequence[Message]) -> str:
    """Commands if there are any, else the tool calls, else the advice itself, less what it repeats from memory."""
    echoed = {term for reply in replies for item, said in reply.echoes.items() for term in said if item[:5] == "fact:"}
    text = "\n".join(reply.content for reply in replies)
    commands = re.findall(r"(?s)```[^\n]*\n(.*?)```", text) or re.findall(r"`([^`\n]+ [^`\n]+)`", text)
    calls = [call for reply in replies for call in reply.calls]
    prose = [sentence for sentence in sentences(text) if len(terms(sentence)) > 1][:3]
    steps = [step.strip() for step in commands or calls or prose if echoed.isdisjoint(terms(step))]
    return redact("\n".join(steps))[:STEPS_CHARACTERS]
