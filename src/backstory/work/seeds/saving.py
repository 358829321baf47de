"""Turns a chat's replies into seeds."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from backstory.base.errors import BackstoryError
from backstory.base.secrets import redact
from backstory.base.text import counted, terms
from backstory.kinds.archive import Message
from backstory.kinds.kind import Place
from backstory.kinds.seeds import Seed, saved_now
from backstory.work.store import Store

_POINTS_BACK = re.compile(
    r"^\W*(?:and|but|also|so|then|what about|how about)\b|\b(?:it|they|them|those|these|he|she|her|him)\b",
    re.IGNORECASE,
)
_NEW_TOPIC = re.compile(
    r"^\W*(?:unrelated|(?:new|different|another) (?:topic|question|subject)|by the way|changing)", re.IGNORECASE
)


class Reply(NamedTuple):
    number: int
    ask: str
    text: str


class SavedReplies(NamedTuple):
    name: str
    added: int
    known: int

    def __str__(self) -> str:
        known = f" {self.known} {'was' if self.known == 1 else 'were'} there already." if self.known else ""
        return f"Saved {counted(self.added, 'exchange')} to `{self.name}`.{known}"


def archived_replies(messages: Sequence[Message]) -> list[Reply]:
    replies, ask = list[Reply](), ""
    for message in messages:
        if message.role == "user":
            ask = message.content
        elif message.role == "assistant" and not message.calls:
            replies.append(Reply(len(replies) + 1, ask, message.content))
    return replies


def chosen(replies: Sequence[Reply], numbers: Collection[int] | None) -> list[Seed]:
    """No numbers: the last reply."""
    if not replies:
        raise BackstoryError("This chat has no reply to save yet.")
    numbers = [replies[-1].number] if numbers is None else numbers
    seeds = [
        Seed(saved_now(), redact(_root(replies[: position + 1])), redact(reply.ask), redact(reply.text))
        for position, reply in enumerate(replies)
        if reply.number in numbers and reply.ask.strip() and reply.text.strip()
    ]
    if not seeds:
        known = f"{replies[0].number} to {replies[-1].number}"
        raise BackstoryError(
            f"No reply of the model has that number: they run from {known}. "
            "`/memories messages` lists them for a chat, and `backstory messages` for the command line."
        )
    return seeds


def save(store: Store, seeds: Sequence[Seed], category: str, name: str, place: Place) -> SavedReplies:
    with store.home.change(place.actor) as change:
        file = store.seeds.name_for(category, name)
        added = store.seeds.add(file, seeds, change)
        change.describe(f"Save to {file}")
    return SavedReplies(file, added, len(seeds) - added)


def _root(replies: Sequence[Reply]) -> str:
    """Go back for as long as each message leans on the exchange before it."""
    position = len(replies) - 1
    while position and replies[position - 1].ask and _continues(replies[position].ask, replies[position - 1]):
        position -= 1
    return replies[position].ask


def _continues(ask: str, before: Reply) -> bool:
    own = set(terms(ask[:500]))
    shared = own.intersection(terms(f"{before.ask[:1000]} {before.text[:3000]}"))
    leans = len(own) < 2 or len(shared) >= max(1, len(own) / 4) or (len(own) < 8 and _POINTS_BACK.search(ask))
    return bool(leans) and not _NEW_TOPIC.match(ask)


def delete(store: Store, names: Sequence[str], place: Place) -> None:
    with store.home.change(place.actor, f"Delete {', '.join(names[:5])}{' and more' * (len(names) > 5)}") as change:
        for name in names:
            store.seeds.forget(name, change)
    store.seeds.tidy(names)
