"""Asks the model which statements last, and keeps only what the user's own words bear out."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from backstory.base.errors import ModelError
from backstory.base.model import Answer, Json
from backstory.base.text import squeeze, terms, tokens
from backstory.kinds.claims import around_negation, claim
from backstory.work.learning.cues import FOLLOWING, OUTCOME, PASSING
from backstory.work.learning.statements import Sentence, Statement, is_instruction

Ask = Callable[[list[Json], Json], Answer]
"""Takes the messages and the answer's schema."""
LINES_AT_ONCE = 20
INSTRUCTION = (
    "You keep notes about a user. For each numbered line that the user wrote, write a short note that starts with "
    '"User", in the words of the line. Then say how long it matters. "hours": a mood, a small event, an errand, a '
    'problem of the moment or a remark on the conversation. "months": a project, a decision or a goal. "years": who '
    "they are, their family, health, home, work, tools, habits and tastes. Answer in JSON."
)
EXAMPLES = [
    [("I'm a locksmith", "User is a locksmith", "years"), ("I live in Tartu", "User lives in Tartu", "years")],
    [("I'm peeling potatoes", "User is peeling potatoes", "hours")],
    [
        ("my script crashes on startup", "User's script crashes", "hours"),
        ("my aunt Vera breeds canaries", "User's aunt Vera breeds canaries", "years"),
        ("I have a parcel to send", "User has a parcel to send", "hours"),
        ("Ik heb een zeilboot", "User has a sailing boat", "years"),
    ],
    [("We picked Svelte for the museum kiosk", "User picked Svelte for the museum kiosk", "months")],
    [("I got a blank page", "User got a blank page", "hours"), ("I'm annoyed", "User is annoyed", "hours")],
    [("i dont eat mushrooms or eels", "User does not eat mushrooms or eels", "years")],
    [("I love your idea", "User loves the idea", "hours"), ("I detest jazz", "User detests jazz", "years")],
    [("Ik ben moe", "User is tired", "hours")],
    [
        ("I missed the bus", "User missed the bus", "hours"),
        ("I'm restoring a windmill near the coast", "User is restoring a windmill near the coast", "months"),
    ],
]
_FREE = frozenset(terms("user name named called prefers owns uses years old currently person cannot"))
"""Words that a note may add to its statement."""
_NOT_LASTING = re.compile(
    r"User (?:is |was |has )?(?:not |does not |doesn't )?(?:ask|need|wonder|think|thought|understand|feel|felt|looking"
    r"|tried|trying(?! to (?:learn|lose|quit|save|cut))|want\w* to know|a question|to |curious|.*\b(?:you|there)\b"
    r"|confused|unsure|sorry|tired|bored|hungry)"
)
_BRIEF = {"seconds", "minutes", "hours", "days"}
_HABIT = re.compile(
    r"User(?:'s name| is allergic| (?:switched|moved|decided) (?:to|from)| (?:doesn't |does not |never )?"
    r"(?!has|have|is|was|does|want|get|see|know|care|mind|remember|keeps \w+ing)(?:\w+s|(?<=t )\w+) (?!the |th(?:is"
    r"|at) ))"
)
"""The simple present tells of habits and tastes, whatever the model thinks, unless it points at something."""
_OTHER = re.compile(r"\W*(?:\w+,? )??(?:my|our) (\w+)\b(?! (?:\w+ )?and i\b)", re.IGNORECASE)
_HEDGE = re.compile(r"[?/(\[<{]|\b(?:he or she|his or her|him or her)\b")
"""How a model shows that it is unsure, as in "he/she (?)". Terms leave out all of it."""
_KINDS = {
    "decision": r"\b(?:decided|chose|chosen|settled on|going with|opted|agreed|switched)\b",
    "project": r"\b(?:building|developing|writing|renovating|maintains?|work\w* on|training for|project|thesis)\b",
    "preference": r"\b(?:prefers?|likes?|loves?|hates?|dislikes?|enjoys?|favou?rite|stand|rather)\b",
}


class Note(NamedTuple):
    sentence: Sentence
    key: str
    """Of the part of the chat that it deals with."""
    text: str
    kind: str
    steps: str = ""


def batches(statements: Iterable[Statement], context: int, lines: int) -> Iterator[list[Statement]]:
    """A line's notes take about twice its tokens, and a server's count may be a third above ours."""
    room = min(500, (context * 3 // 4 - tokens(json.dumps(list(_prefix())))) // 3)
    batch: list[Statement] = []
    for statement in statements:
        if batch and (len(batch) >= lines or _cost([*batch, statement]) > room):
            yield batch
            batch = []
        batch.append(statement)
    if batch:
        yield batch


def _cost(batch: Sequence[Statement]) -> int:
    return sum(tokens(statement.text) + 8 for statement in batch)


def _question(lines: Iterable[str]) -> Json:
    return {"role": "user", "content": "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))}


def _prefix() -> Iterator[Json]:
    """The same for every call, so that the server reads it once."""
    yield {"role": "system", "content": INSTRUCTION}
    for example in EXAMPLES:
        yield _question(row[0] for row in example)
        yield {"role": "assistant", "content": json.dumps({n: row[1:] for n, row in enumerate(example, 1)})}


def extract(batch: Sequence[Statement], ask: Ask) -> tuple[list[Note], bool]:
    """The notes that hold up, and whether the model finished its answer."""
    numbers = [str(number) for number in range(1, len(batch) + 1)]
    line = {"type": "array", "items": {"type": "string"}, "maxItems": 4}
    schema = {"type": "object", "properties": dict.fromkeys(numbers, line), "required": numbers}
    messages = [*_prefix(), _question(statement.text for statement in batch)]
    answer = ask(messages, schema | {"additionalProperties": False})
    if answer.complete:
        proposed = _proposals(answer.json())
    else:
        proposed = [("", text) for text in re.findall(r'"(User[^"\\\n]+)"(?!,\s*"hours)', answer.text)]
    notes: dict[tuple[int, str], Note] = {}
    loose: list[tuple[Statement, str]] = []
    for number, proposal in dict.fromkeys(proposed):
        text = re.sub(r"(?i)^(?:the )?user", "User", squeeze(proposal).rstrip("."))
        if " " not in text or _NOT_LASTING.match(text) or PASSING.search(text):
            continue
        # Small models lose count of the lines, so the words decide which one a note belongs to.
        named = [batch[int(number) - 1]] if number in numbers else []
        if source := next((statement for statement in (*named, *batch) if _supports(statement, text)), None):
            notes.setdefault((source.sentence.number, text), Note(source.cited, source.key, text, _kind(text)))
        else:
            loose += [(statement, text) for statement in named]
    for statement, text in loose:
        if note := _in_own_words(statement, text, [n.text for n in notes.values() if n.key == statement.key]):
            notes.setdefault((statement.sentence.number, note.text), note)
    return list(notes.values()), answer.complete


def _proposals(answer: Any) -> list[tuple[str, str]]:
    """Each note with the number of its line. A server that ignores the schema lets other shapes through."""
    groups = answer if isinstance(answer, dict) else {"": answer}
    lists = {key: [notes] if isinstance(notes, str) and key.isdecimal() else notes for key, notes in groups.items()}
    if not all(isinstance(notes, list) and all(isinstance(n, str) for n in notes) for notes in lists.values()):
        raise ModelError("The model's answer is not a list of notes for each line.")
    return [(key, n) for key, notes in lists.items() for n in notes if _BRIEF.isdisjoint(notes) or _HABIT.match(n)]


def _kind(note: str) -> str:
    return next((kind for kind, cue in _KINDS.items() if re.search(cue, note)), "fact")


def _in_own_words(statement: Statement, note: str, kept: Sequence[str]) -> Note | None:
    """Code cannot check a translation or a free paraphrase, so the words that it stands for are kept instead."""
    text = statement.text
    if not statement.foreign:
        wanted = set(terms(note)) - _FREE
        text = min(statement.clauses, key=lambda clause: len(_missing(wanted, clause)))
        said = set(terms(text))
        if 2 * len(said & set(terms(note))) < min(len(said), len(wanted)) or not wanted or FOLLOWING.match(text):
            return None
        if 2 * len(said & set(terms(" ".join(kept)))) >= len(said):
            return None
    return Note(statement.cited, statement.key, f"User said “{text}”", _kind(note))


def _supports(statement: Statement, note: str) -> bool:
    wanted = set(terms(note)) - _FREE
    if statement.foreign or not note.startswith("User") or not wanted or _missing(wanted, statement.text):
        return False
    if any(hedge not in statement.text for hedge in _HEDGE.findall(note)):
        return False
    clause = min(statement.clauses, key=lambda clause: len(_missing(wanted, clause)))
    if not _same_sense(note, clause):
        return False
    # What is said of "my brother" or of "he" is not true of the user.
    if FOLLOWING.match(clause):
        return note.startswith("User's")
    other = _OTHER.match(clause)
    return not other or set(terms(other[1])) <= set(terms(note)) | _FREE


def _same_sense(note: str, clause: str) -> bool:
    """The note denies what the clause denies, or else it keeps to what comes before any denial."""
    (_, *denied), (before, *after) = around_negation(note), around_negation(clause)
    if denied:
        return bool(after) and not _missing(set(terms(denied[0])) - _FREE, after[0])
    return not after or not _missing(set(terms(note)) - _FREE, before)


def _missing(wanted: set[str], text: str) -> set[str]:
    """The model corrects typos, but a number must be exact."""
    said = terms(text)
    return {term for term in wanted - set(said) if not term.isalpha() or not get_close_matches(term, said, 1, 0.8)}


def verbatim(statement: Statement) -> Note | None:
    """An instruction or an outcome announces itself, and is best kept in the user's words. No model is needed."""
    text = statement.text
    if is_instruction(text):
        return Note(statement.cited, statement.key, f"User asked “{text}”", "correction")
    if OUTCOME.search(text):
        kind = "failure" if claim(text).negated else "procedure"
        return Note(statement.sentence, statement.key, text[0].upper() + text[1:], kind)
    return None
