"""Picks the passages that a question may need, by a rough score that is cheap enough to give to all of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from backstory.base.index.catalog import PREFIX, Catalog, Mask
from backstory.base.index.passages import label
from backstory.work.recall.question import Question

Array = NDArray[Any]
CANDIDATES = 128
MAX_TERMS = 16
EXAMPLES = 24


def holders(catalog: Catalog, term: str) -> tuple[Array, Array]:
    """The passages that hold a term, and those that hold it in any form."""
    exact = catalog.postings(term)
    return exact, catalog.postings(term, prefix=True) if len(term) >= PREFIX and term.isalpha() else exact


class Words:
    """Which passages hold each of the question's terms, and how much each term tells."""

    def __init__(self, catalog: Catalog, question: Question, visible: Mask, total: int) -> None:
        found = {term: [ids[visible[ids]] for ids in holders(catalog, term)] for term in question.terms}
        terms = sorted(found, key=lambda term: len(found[term][0]) or total)[:MAX_TERMS]
        self.counts = np.array([len(found[term][0]) for term in terms])
        self.rarity = np.log((total + 20) / (self.counts + 0.5)) * [question.terms[term] for term in terms]
        self.weights = as_shares(self.rarity * (self.counts > 0))
        self.examples = [found[term][0][-EXAMPLES:] for term in terms]
        self.held = np.zeros((len(terms), catalog.size), np.uint8)
        """2 for the term itself, 1 for another form of it."""
        self.scores = np.zeros(catalog.size, np.float32)
        for row, term, weight in zip(self.held, terms, self.weights, strict=True):
            exact, forms = found[term]
            row[forms], row[exact] = 1, 2
            self.scores[exact] += weight


def candidates(catalog: Catalog, question: Question, match: Array, visible: Mask, count: int) -> tuple[Array, Array]:
    """The best by a rough score, best first, with that score."""
    rough = match + match.take(catalog["before"]) * np.float32(0.35) + match.take(catalog["after"]) * np.float32(0.2)
    rough += catalog["prior"] * np.float32(0.3 if question.cues["assistant"] else 1)
    if question.speakers:
        rough += by_named_speaker(catalog["speaker"], question) * np.float32(0.4)
    if question.spans:
        rough += timeliness(catalog["day"], question) * np.float32(0.6)
    rough[~visible] = -np.inf
    ids = np.argpartition(rough, -count)[-count:]
    ids = ids[np.lexsort((-ids, -rough[ids]))]
    return ids, rough[ids]


def by_named_speaker(speakers: Array, question: Question) -> Mask:
    named = np.zeros(len(speakers), np.bool_)
    for name in question.speakers:
        named |= speakers == label(name)
    return named


def timeliness(days: Array, question: Question) -> Array:
    """1 inside a span that the question names. Things are mostly told of in the days after they happen."""
    timely = np.zeros(len(days), np.float32)
    for span in question.spans[:4]:
        late = (days - span.last.toordinal()).astype(np.float32)
        early = (span.first.toordinal() - days).astype(np.float32)
        timely = np.maximum(timely, 1 / (1 + np.maximum(0, np.maximum(late / 6, early))))
    return timely


def as_shares(weights: Array) -> Array:
    shares: Array = (weights / max(weights.sum(), 1e-9)).astype(np.float32)
    return shares
