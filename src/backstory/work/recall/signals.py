"""Picks candidate passages for a question, and measures all that speaks for or against each."""

from dataclasses import dataclass
from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

from backstory.base.embedder import Floats, unit
from backstory.base.index.catalog import Catalog, Mask
from backstory.base.index.passages import TRAITS, label
from backstory.base.index.vectors import quantize
from backstory.work.recall.question import Question

Array = NDArray[Any]
CANDIDATES = 128
MAX_TERMS = 16
PREFIX = 5
"""Words that start with so many of the same letters are likely forms of one word, in any language."""
LINK = 0.25
"""Unrelated sentences seldom reach this cosine."""
EXAMPLES = 24
REPLY_PASSAGES = np.arange(8)
_TRAIT = {name: column for column, name in enumerate(TRAITS)}


@dataclass
class Signals:
    ids: Array
    each: dict[str, Array]
    """A value for each candidate, under `<group>.<name>`."""
    whole: dict[str, float]
    """About the question and the store as a whole: does anything bear on it?"""
    likeness: Array
    """The cosine of each pair of candidates."""
    linked: Mask
    """Whether anything at all ties a candidate, or a passage near it, to the question."""
    total: int
    """Passages that were searched."""


class Words:
    """Which passages hold each of the question's terms, and how much each term tells."""

    def __init__(self, catalog: Catalog, question: Question, visible: Mask, total: int) -> None:
        holders = {term: (ids := catalog.postings(term))[visible[ids]] for term in question.terms}
        terms = sorted(holders, key=lambda term: len(holders[term]) or total)[:MAX_TERMS]
        self.counts = np.array([len(holders[term]) for term in terms])
        self.rarity = np.log((total + 20) / (self.counts + 0.5)) * [question.terms[term] for term in terms]
        self.weights = _shares(self.rarity * (self.counts > 0))
        self.examples = [holders[term][-EXAMPLES:] for term in terms]
        self.held = np.zeros((len(terms), catalog.size), np.uint8)
        """2 for the term itself, 1 for another form of it."""
        self.scores = np.zeros(catalog.size, np.float32)
        for row, term, weight in zip(self.held, terms, self.weights, strict=True):
            if len(term) >= PREFIX and term.isalpha():
                forms = catalog.postings(term[:PREFIX], prefix=True)
                row[forms[visible[forms]]] = 1
            row[holders[term]] = 2
            self.scores[holders[term]] += weight


def measure(catalog: Catalog, question: Question, vector: Floats | None, visible: Mask) -> Signals | None:
    if not (total := int(np.count_nonzero(visible))) or not question.terms:
        return None
    words = Words(catalog, question, visible, total)
    # What all of a store's passages share says nothing about any of them. A few passages have no such thing.
    centre = catalog.centre * (total / (total + 100))
    probe = None if vector is None or len(vector) != len(centre) else unit(vector - centre)
    meaning = np.zeros_like(words.scores) if probe is None else catalog.cosines(probe, centre)
    match = words.scores * np.float32(0.6 / max(words.scores.max(), 1e-6))
    match += meaning / max(meaning.max(where=visible, initial=0), np.float32(0.2))
    match *= visible
    ids, rough = _candidates(catalog, question, match, visible, min(total, CANDIDATES))
    named, timely = _named(catalog["speaker"][ids], question), _timeliness(catalog["day"][ids], question)

    before, after = catalog["before"][ids], catalog["after"][ids]
    near = np.stack([ids, before, after, catalog["before"][before], catalog["after"][after]])
    """Rows: the candidates, the passages before and after them, and the ones beyond those."""
    raw = catalog.vectors(ids) * np.float32(probe is not None)
    vectors = unit(raw - centre * raw.any(axis=1, keepdims=True))
    likeness = _pairwise(vectors)
    flow = np.einsum("kd,nkd->nk", vectors, catalog.vectors(near[1:3])) - vectors @ centre
    held, nearby, belief = words.held[:, near], meaning[near] * visible[near], _belief(rough)
    holds, count = held[:, 0] == 2, len(ids)
    each = {
        **_keywords(words, held, catalog["length"][ids]),
        **_meaning(nearby, vectors, probe),
        **_associations(catalog, words, holds, vectors, centre),
        **_setting(catalog, ids, match, rough, belief),
        **_novelty(catalog, ids, likeness, holds, words.weights, belief),
        **_style(catalog, near, question),
        "novelty.commonplace": raw @ unit(catalog.centre),
        "novelty.like_before": flow[0],
        "novelty.like_after": flow[1],
        "question.terms": np.full(count, np.log(len(words.counts))),
        "question.best_meaning": np.full(count, nearby[0].max()),
        "question.best_words": np.full(count, words.scores[ids].max()),
        "question.clarity": np.full(count, belief[0]),
        "speaker.named": named,
        "speaker.other": ~named & bool(question.speakers),
        "date.named": timely,
        "date.other": (1 - timely) * (timely.max() > 0.3),
    }
    cosines = np.zeros(1) if probe is None or vector is None else (raw @ vector - catalog.floor) / (1 - catalog.floor)
    close = cosines >= min(LINK, max(cosines.max(), LINK / 2))
    linked = held.any(axis=(0, 1)) | close | (nearby.max(axis=0) > LINK) | (timely > 0.3)
    return Signals(ids, each, _whole(question, words, each, cosines, total), likeness, linked, total)


def _candidates(catalog: Catalog, question: Question, match: Array, visible: Mask, count: int) -> tuple[Array, Array]:
    """The best by a rough score, best first, with that score."""
    rough = match + match.take(catalog["before"]) * np.float32(0.35) + match.take(catalog["after"]) * np.float32(0.2)
    rough += catalog["prior"] * np.float32(0.3 if question.cues["assistant"] else 1)
    if question.speakers:
        rough += _named(catalog["speaker"], question) * np.float32(0.4)
    if question.spans:
        rough += _timeliness(catalog["day"], question) * np.float32(0.6)
    rough[~visible] = -np.inf
    ids = np.argpartition(rough, -count)[-count:]
    ids = ids[np.lexsort((-ids, -rough[ids]))]
    return ids, rough[ids]


def _named(speakers: Array, question: Question) -> Mask:
    named = np.zeros(len(speakers), np.bool_)
    for name in question.speakers:
        named |= speakers == label(name)
    return named


def _pairwise(vectors: Floats) -> Array:
    """NumPy would start threads for this, and wait long for them while a language model has the cores."""
    if not vectors.any():
        return np.zeros((len(vectors), len(vectors)), np.float32)
    small = quantize(vectors)
    dots = np.asarray(numkong.dots_packed(small, numkong.dots_pack(small, dtype="int8")), np.float32)
    lengths = np.sqrt(dots.diagonal().clip(1))
    cosines: Array = dots / lengths / lengths[:, None]
    return cosines


def _shares(weights: Array) -> Array:
    shares: Array = (weights / max(weights.sum(), 1e-9)).astype(np.float32)
    return shares


def _relative(values: Array) -> Array:
    relative: Array = values / max(values.max(), 1e-6)
    return relative


def _timeliness(days: Array, question: Question) -> Array:
    """1 inside a span that the question names. Things are mostly told of in the days after they happen."""
    timely = np.zeros(len(days), np.float32)
    for span in question.spans[:4]:
        late, early = (
            (days - span.last.toordinal()).astype(np.float32),
            (span.first.toordinal() - days).astype(np.float32),
        )
        timely = np.maximum(timely, 1 / (1 + np.maximum(0, np.maximum(late / 6, early))))
    return timely


def _keywords(words: Words, held: Array, lengths: Array) -> dict[str, Array]:
    """An answer often shares no word with the question, while the message before it does."""
    exact = (held == 2).astype(np.float32)
    own, before, after = words.weights @ exact[:, :3].swapaxes(0, 1)
    two, three, five = (_relative(words.weights @ exact[:, :width].max(axis=1)) for width in (2, 3, 5))
    best, all_terms = max(own.max(), 1e-6), _shares(words.rarity)
    # A word that most candidates hold does not tell them apart, however rare it is in the store.
    local = np.log((len(own) + 1) / (exact[:, 0].sum(axis=1) + 0.5))
    return {
        "keywords.share": own,
        "keywords.of_all": all_terms @ exact[:, 0],
        "keywords.relative": own / best,
        "keywords.per_length": _relative(own / (lengths + 250)),
        "keywords.rarest": _relative((exact[:, 0] * words.weights[:, None]).max(axis=0)),
        "keywords.telling": _relative(local @ exact[:, 0]),
        "keywords.forms": all_terms @ (held[:, 0] > 0),
        "neighbours.words_before": before / best,
        "neighbours.words_after": after / best,
        "neighbours.words_in_two": two,
        "neighbours.words_in_three": three,
        "neighbours.words_in_five": five,
    }


def _meaning(cosines: Array, vectors: Array, probe: Floats | None) -> dict[str, Array]:
    own = np.zeros(len(vectors)) if probe is None else vectors @ probe
    return {
        "meaning.cosine": own,
        "meaning.behind_best": own - own.max(),
        "meaning.uncentred": cosines[0],
        "neighbours.meaning_before": cosines[1],
        "neighbours.meaning_after": cosines[2],
        "neighbours.meaning_two_before": cosines[3],
        "neighbours.meaning_two_after": cosines[4],
    }


def _associations(catalog: Catalog, words: Words, held: Array, vectors: Floats, centre: Floats) -> dict[str, Array]:
    """A word stands for the passages that hold it, so a passage like those matches the word without holding it."""
    senses = np.zeros((len(held), len(centre)), np.float32)
    for sense, examples in zip(senses, words.examples, strict=True):
        if len(examples):
            sense += catalog.vectors(examples).sum(axis=0) - centre * len(examples)
    likeness = np.einsum("td,kd->tk", unit(senses), vectors)
    return {
        "associations.all": words.weights @ likeness,
        "associations.each": words.weights @ np.minimum(likeness, 0.3),
        "associations.missing": words.weights @ (likeness * ~held),
    }


def _belief(rough: Array) -> Array:
    return _shares(np.exp((rough - rough[0]) * 5))


def _setting(catalog: Catalog, ids: Array, match: Array, rough: Array, belief: Array) -> dict[str, Array]:
    """How well the rest of its message, the next message and its chat match. A message's passages have adjacent ids."""
    first = ids - catalog["part"][ids]
    following = catalog["after"][first + catalog["parts"][ids] - 1]
    starts = np.stack([first, following])
    inside = catalog["parts"][starts][..., None] > REPLY_PASSAGES
    matches = match.take(starts[..., None] + REPLY_PASSAGES, mode="clip") * inside
    best, mean = matches.max(axis=2), matches.sum(axis=2) / inside.sum(axis=2).clip(1)
    same_chat = catalog["source"][ids][:, None] == catalog["source"][ids]
    chat_best = rough[same_chat.argmax(axis=1)]
    return {
        "message.best": best[0] - match[ids],
        "message.mean": mean[0],
        "message.next_best": best[1],
        "message.next_mean": mean[1],
        "chat.best": chat_best - rough[0],
        "chat.behind_best": rough - chat_best,
        "chat.belief": same_chat @ belief,
        "rough.score": rough - rough[0],
        "rough.rank": np.log1p(np.arange(len(ids))),
    }


def _novelty(
    catalog: Catalog, ids: Array, likeness: Array, held: Array, weights: Array, belief: Array
) -> dict[str, Array]:
    """The first telling of a thing has the details; later ones refer to it."""
    order = (catalog["day"][ids].astype(np.int64) << 32) + ids
    earlier = (order[None, :] < order[:, None]).astype(np.float32)
    speakers, chats = catalog["speaker"][ids], catalog["source"][ids]
    same_speaker, earlier_in_chat = (
        (speakers[:, None] == speakers).astype(np.float32),
        earlier * (chats[:, None] == chats),
    )
    held = held.astype(np.float32)
    agreement = likeness @ belief
    return {
        "novelty.first_by_speaker": weights @ (held / (1 + held @ (earlier * same_speaker).T)),
        "novelty.first_in_chat": weights @ (held * (held @ earlier_in_chat.T == 0)),
        "novelty.rare_for_speaker": weights @ (held / np.maximum(held @ same_speaker, 1)),
        "novelty.like_earlier": (likeness * earlier).max(axis=1),
        "novelty.belief_before": earlier_in_chat @ belief,
        "novelty.lateness": earlier @ belief,
        "agreement.with_best": agreement,
        "agreement.with_others": agreement - belief * likeness.diagonal(),
        "agreement.with_all": likeness.mean(axis=1),
    }


def _style(catalog: Catalog, near: Array, question: Question) -> dict[str, Array]:
    """People's statements about themselves are evidence more often than questions, praise or advice."""
    ids = near[0]
    own, before, after = np.log1p(catalog["traits"][near[:3]], dtype=np.float32).transpose(0, 2, 1)
    sought = {"when": "time", "amount": "number", "name": "name", "assistant": "assistant"}
    return {
        **{f"style.{name}": own[column] for name, column in _TRAIT.items()},
        **{f"style.{name}_before": before[_TRAIT[name]] for name in ("question", "first_person", "second_person")},
        **{f"style.{name}_after": after[_TRAIT[name]] for name in ("question", "first_person", "second_person")},
        **{f"sought.{cue}": (own[_TRAIT[name]] > 0) & question.cues[cue] for cue, name in sought.items()},
        "style.density": catalog["traits"][ids, _TRAIT["terms"]] / (catalog["length"][ids] + 20),
        "style.length": np.log1p(catalog["length"][ids]),
        "style.part": np.log1p(catalog["part"][ids].clip(0, 20)),
        "style.parts": np.log(catalog["parts"][ids].clip(1, 30)),
        "style.opens_chat": near[3] == 0,
    }


def _whole(question: Question, words: Words, each: dict[str, Array], cosines: Array, total: int) -> dict[str, float]:
    best = np.sort(cosines)[-5:]
    both = each["keywords.forms"] * cosines.clip(0)
    return {
        "best_cosine": best[-1],
        "good_cosines": best.mean(),
        "best_centred": each["meaning.cosine"].max(),
        "best_words": each["keywords.of_all"].max(),
        "best_forms": each["keywords.forms"].max(),
        "best_both": both.max(),
        "known_words": float(np.mean(words.counts > 0)),
        "no_known_word": not words.counts.any(),
        "words": np.log(len(words.counts)),
        "store": np.log(min(total, 2000)),
        "names_speaker": bool(question.speakers),
        "names_date": bool(each["date.named"].max() > 0.5),
        **{f"cue_{name}": question.cues[name] for name in ("own", "self", "past", "assistant")},
    }
