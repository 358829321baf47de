"""Merges and supersedes items. Code finds the pairs and what may be done with each; the model only chooses."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from backstory.base.errors import ModelError
from backstory.base.model import Json
from backstory.base.text import shorten, terms
from backstory.kinds.findings import Link
from backstory.kinds.learned_items import Item
from backstory.work.learning.extraction import Ask

NEIGHBOURS = 2
PAIR_TOKENS = 130
INSTRUCTION = (
    'Each numbered pair has an old and a new note about one user. Answer "same" if they tell the same thing, '
    '"changed" if the new one makes the old one untrue, and "both" if both can be true. Answer in JSON.'
)
EXAMPLES = [
    [("User rows on Sundays", "User now also rows on Fridays", "both")],
    [("User rents a canal boat", "User sold up and no longer rents a boat", "changed")],
    [("User is a locksmith", "User works as a locksmith", "same"), ("User has a kiln", "User has a new loom", "both")],
    [("User writes with Scrivener", "User switched to Ulysses for writing", "changed")],
    [("User plays the oboe", "User stopped playing chess", "both")],
]
_OPERATIONS = {"same": "merge", "changed": "supersede"}
_ENDED = re.compile(r"\b(?:not|no longer|never|stopped|quit|sold|left|gave up|dropped)\b|n['’]t\b", re.IGNORECASE)
_REPLACED = re.compile(r"\b(?:instead|switched|changed|replaced|migrated|upgraded)\b", re.IGNORECASE)
_NOWADAYS = re.compile(r"\b(?:now|these days|nowadays)\b(?! on)", re.IGNORECASE)
_ADDITION = re.compile(r"\b(?:also|too|as well|another|second)\b", re.IGNORECASE)
_SEVERAL = {"", "has", "is", "like", "speaks", "plays", "knows", "takes", "eats", "can"}
"""Verbs that hold of many things at once."""
_COMMON = frozenset(terms("like asked said uses works prefers"))


class Pair(NamedTuple):
    old: Item
    new: Item
    choices: list[str]


def pairs(
    items: Sequence[Item], new: Iterable[Item], similar: Callable[[Item], Collection[str]]
) -> Iterator[list[Pair]]:
    """For each new item, the pairs that are worth a question. `similar` finds ids by meaning."""
    by_id = {item.id: item for item in items}
    by_term: dict[tuple[str, str], list[str]] = {}
    for item in items:
        for term in item.claim.topic - _COMMON:
            by_term.setdefault((item.space, term), []).append(item.id)
    for item in new:
        said = {*item.claim.topic, *terms(item.sources[-1].quote)}
        shared = Counter(id for term in sorted(said) for id in by_term.get((item.space, term), ()))
        near = [id for id, _ in shared.most_common(20)]
        near += similar(item) if _REPLACED.search(item.sources[-1].quote) else ()
        others = (by_id[id] for id in dict.fromkeys(near) if id in by_id and id != item.id)
        by_age = (sorted((other, item), key=lambda i: i.age) for other in others)
        found = (Pair(older, newer, _choices(older, newer)) for older, newer in by_age)
        yield [pair for pair in found if len(pair.choices) > 1][:NEIGHBOURS]


def _may_end(old: Item, new: Item) -> bool:
    """A small model finds a change in any two notes, even of two allergies, so the user's words must point to it."""
    quote, a, b = new.sources[-1].quote, old.claim, new.claim
    if _ADDITION.search(quote):
        return False
    if ended := _ENDED.search(new.text):
        what = set(terms(new.text[ended.end() :])) & b.topic - _COMMON
        return not a.negated and bool(what) and what <= a.topic
    if _REPLACED.search(quote):
        return a.verb not in ("has", "is") or bool(a.topic & b.topic)
    return bool(_NOWADAYS.search(quote)) and a.verb == b.verb and a.verb not in _SEVERAL


def _choices(old: Item, new: Item) -> list[str]:
    """A merge may lose no word, and only the user's own talk of a change can end an item."""
    choices, a, b = ["both"], old.claim, new.claim
    outcomes = {"procedure", "failure"} & {old.kind, new.kind}
    if old.confirmed or old.space != new.space or (outcomes and old.kind != new.kind):
        return choices
    if a.repeats(b) or (b.repeats(a) and not new.confirmed):
        return [*choices, "same"]
    same_message = (old.findings[-1].chat, old.findings[-1].said) == (new.findings[-1].chat, new.findings[-1].said)
    if not outcomes and not same_message and a.about == b.about and _may_end(old, new):
        choices.append("changed")
    return choices


def _question(notes: Iterable[tuple[str, str]]) -> Json:
    lines = (f"{n}. Old: {shorten(old, 200)}\nNew: {shorten(new, 200)}" for n, (old, new) in enumerate(notes, 1))
    return {"role": "user", "content": "\n".join(lines)}


def decide(batch: Sequence[Pair], ask: Ask) -> list[Link]:
    """Raises ModelError unless every pair has one of its choices for an answer."""
    messages: list[Json] = [{"role": "system", "content": INSTRUCTION}]
    for example in EXAMPLES:
        answers = json.dumps({number: row[2] for number, row in enumerate(example, 1)})
        messages += [_question(row[:2] for row in example), {"role": "assistant", "content": answers}]
    asked = {str(number): pair for number, pair in enumerate(batch, 1)}
    properties = {number: {"enum": pair.choices} for number, pair in asked.items()}
    schema = {"type": "object", "properties": properties, "required": list(asked), "additionalProperties": False}
    answer = ask([*messages, _question((pair.old.text, pair.new.text) for pair in batch)], schema).json()
    if not isinstance(answer, dict) or answer.keys() != asked.keys():
        raise ModelError("The model did not answer for each pair of items, so nothing was changed.")
    if any(answer[number] not in ("both", *_OPERATIONS) for number in asked):
        raise ModelError("The model asked for something other than a merge or a replacement, so nothing was changed.")
    chosen = ((pair, answer[number]) for number, pair in asked.items())
    return [_link(pair, choice) for pair, choice in chosen if choice in pair.choices[1:]]


def _link(pair: Pair, choice: str) -> Link:
    old, new = pair.old, pair.new
    if choice == "same" and not old.claim.repeats(new.claim):
        old, new = new, old  # The fuller wording stays.
    return Link(_OPERATIONS[choice], old.id, new.id)
