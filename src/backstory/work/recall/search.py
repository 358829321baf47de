"""Search: items with a score that means the same for every query."""

from collections.abc import Sequence

import numpy as np

from backstory.base.embedder import Floats
from backstory.base.index.catalog import Catalog
from backstory.base.index.database import Passage
from backstory.base.text import shorten, terms
from backstory.kinds.kind import Place
from backstory.work.library import Index
from backstory.work.recall.results import Hit, id_of
from backstory.work.recall.veil import Veil

MAX_QUERY_CHARACTERS = 1000
BY_WORDS = ([0, 0.5, 1], [0, 60, 88])
"""From the share of the query's words that a passage holds, rare words counting more, to a score."""
BY_MEANING = ([0, 0.36, 0.6, 1], [0, 60, 85, 100])
"""From the cosine to a score."""


def search(
    index: Index, veil: Veil, text: str, kinds: Sequence[str], place: Place | None, limit: int, min_score: int
) -> list[Hit]:
    text = text[:MAX_QUERY_CHARACTERS]
    words = list(dict.fromkeys(terms(text)))
    vector = index.vectors.query(text) if words else None
    with index.database.lock:
        catalog = index.catalog
        catalog.refresh()
        mask = catalog.visible(kinds, place.space if place else None, place.chat if place else None)
        scores = _scores(catalog, words, vector) * mask
        found = np.flatnonzero(scores >= max(1, min_score - 0.5))
        found = found[np.argsort(-scores[found], kind="stable")]
        hits: dict[str, Hit] = {}
        for passage in filter(None, map(index.database.passage, found.tolist())):
            score = round(float(scores[passage.id]))
            if passage.entry.item not in hits and (hit := _hit(passage, veil, words, score)):
                hits[passage.entry.item] = hit
            if len(hits) == limit:
                break
    return list(hits.values())


def _scores(catalog: Catalog, words: list[str], vector: Floats | None) -> Floats:
    """Words alone or meaning alone can make a match; both together make a better one."""
    share, total = np.zeros(catalog.size, np.float32), 0.0
    for word in words:
        holders = catalog.postings(word)
        # In a small store every word is rare, and a word that the store lacks says little.
        weight = np.log1p((catalog.size + 50) / (len(holders) + 2)) * (1 if len(holders) else 0.7)
        share[holders] += weight
        total += weight
    cosines = np.zeros_like(share) if vector is None else catalog.cosines(vector)
    near = np.flatnonzero((share > 0) | (cosines > 0.1))
    by_words, by_meaning = np.interp(share[near] / (total or 1), *BY_WORDS), np.interp(cosines[near], *BY_MEANING)
    best, other = np.maximum(by_words, by_meaning), np.minimum(by_words, by_meaning)
    scores = np.zeros_like(share)
    scores[near] = best + (100 - best) * (other / 100) ** 2
    return scores


def _hit(passage: Passage, veil: Veil, words: list[str], score: int) -> Hit | None:
    entry, shown = passage.entry, veil.lift(passage.text, passage.entry)
    if not shown and passage.text.strip():
        return None
    if set(words) & set(terms(passage.text)) - set(terms(shown)):
        return None  # It was found by a sentence that may not be shown.
    return Hit(
        id=id_of(entry),
        kind=entry.kind,
        title=entry.title,
        tags=entry.tags,
        score=score,
        date=entry.date[:10],
        description=entry.description,
        excerpt=_around(shown, words),
        line=entry.line,
    )


def _around(text: str, words: list[str], length: int = 200) -> str:
    """Starts shortly before the first word of the query, if that would otherwise be cut off."""
    pieces = text.split(" ")
    first = next((i for i, piece in enumerate(pieces) if not set(terms(piece)).isdisjoint(words)), 0)
    if len(" ".join(pieces[: first + 1])) < length - 40:
        return shorten(text, length)
    return "…" + shorten(" ".join(pieces[max(0, first - 6) :]), length)
