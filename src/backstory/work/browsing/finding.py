"""Search while the last word is still being typed, and where a text matches."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backstory.base.index.database import Database
from backstory.base.text import terms, word_terms, words
from backstory.work.browsing.paging import SIZE, Page, page_from
from backstory.work.recall.results import Hit
from backstory.work.recall.search import MAX_QUERY_CHARACTERS
from backstory.work.store import Store

SAMPLE = 200
"""Passages that vote on how a word goes on."""
LONGEST_ENDING = 3
_HOLDERS = "SELECT terms FROM passages WHERE id IN (SELECT rowid FROM postings WHERE postings MATCH ? LIMIT ?)"


class Found(NamedTuple):
    hits: Page[Hit]
    query: str
    """With its last word completed."""


def find(store: Store, typed: str, kinds: Sequence[str], number: int) -> Found:
    query = typed[:MAX_QUERY_CHARACTERS]
    last = "".join(words(query)[-1:])
    if len(last) > 1 and query.endswith(last) and len(stems := word_terms(last)) == 1:
        completed = store.library.run(lambda index: _completed(index.database, stems[0]))
        query = query.removesuffix(last) + (last if completed == stems[0] else completed)
    return Found(page_from(store.search(query, kinds, number * SIZE + 1), number), query)


def _completed(database: Database, stem: str) -> str:
    """The stem if it is known, else the commonest that starts with it, else one that it has run past."""
    if database.query(_HOLDERS, f'"{stem}"', 1):
        return stem
    rows = database.query(_HOLDERS, f'"{stem}"*', SAMPLE)
    if longer := Counter[str](term for (held,) in rows for term in held.split() if term.startswith(stem)):
        return longer.most_common(1)[0][0]
    shorter = (stem[:-cut] for cut in range(1, LONGEST_ENDING + 1) if len(stem) - cut > 3)
    return next((term for term in shorter if database.query(_HOLDERS, f'"{term}"', 1)), stem)


def matches(text: str, query: str) -> Iterator[tuple[str, bool]]:
    """Pieces that join up to the text again, each with whether search takes it for a word of the query."""
    wanted, position = set(terms(query)), 0
    # Scripts without spaces make one word of a whole phrase, of which only a part was asked for.
    unspaced = "|".join(re.escape(word) for word in words(query) if not word.isascii())
    for word in words(text):
        start = text.index(word, position)
        yield text[position:start], False
        position = start + len(word)
        if unspaced and len(word_terms(word)) > 1 and len(parts := re.split(f"({unspaced})", word)) > 1:
            yield from ((part, bool(i % 2)) for i, part in enumerate(parts))
        else:
            yield word, not wanted.isdisjoint(word_terms(word))
    yield text[position:], False
