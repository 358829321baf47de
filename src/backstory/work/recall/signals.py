"""Measures all that speaks for or against each candidate passage."""

import math
from dataclasses import dataclass

import numkong
import numpy as np

from backstory.base.embedder import Floats, unit
from backstory.base.index.catalog import Catalog, Mask
from backstory.base.index.passages import TRAITS
from backstory.work.recall.candidates import (
    CANDIDATES,
    Array,
    Words,
    as_shares,
    by_named_speaker,
    candidates,
    timeliness,
)
from backstory.work.recall.question import Question

LINK = 0.25
"""Unrelated sentences seldom reach this cosine."""
REPLY_PASSAGES = np.arange(8).reshape(-1, 1, 1)
_LOG1P = np.log1p(np.arange(256, dtype=np.float32))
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
    ids, rough = candidates(catalog, question, match, visible, min(total, CANDIDATES))
    named, timely = by_named_speaker(catalog["speaker"][ids], question), timeliness(catalog["day"][ids], question)

    before, after = catalog["before"][ids], catalog["after"][ids]
    near = np.array([ids, before, after, catalog["before"][before], catalog["after"][after]])
    """Rows: the candidates, the passages before and after them, and the ones beyond those."""
    raw, embedded = catalog.vectors(ids), (catalog["scale"][ids] > 0) & (probe is not None)
    raw[~embedded] = 0
    vectors = raw - centre
    vectors[~embedded] = 0
    vectors = unit(vectors)
    likeness = _pairwise(vectors)
    flow = np.vecdot(vectors, catalog.vectors(near[1:3])) - vectors @ centre
    held, nearby, belief = words.held.take(near, axis=1), meaning[near] * visible[near], _belief(rough)
    holds = held[:, 0] == 2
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
        "speaker.named": named,
        "speaker.other": ~named & bool(question.speakers),
        "date.named": timely,
        "date.other": (1 - timely) * (timely.max() > 0.3),
    }
    each |= _rivals(each) | _circumstances(question, words, each, belief, total)
    cosines = np.zeros(1) if probe is None or vector is None else (raw @ vector - catalog.floor) / (1 - catalog.floor)
    close = cosines >= min(LINK, max(cosines.max(), LINK / 2))
    linked = held.any(axis=(0, 1)) | close | (nearby.max(axis=0) > LINK) | (timely > 0.3)
    return Signals(ids, each, _whole(question, words, each, cosines, total), likeness, linked, total)


def _pairwise(vectors: Floats) -> Array:
    """NumPy would start threads for this, and wait long for them while a language model has the cores."""
    if not (peak := max(vectors.max(initial=0), -vectors.min(initial=0))):
        return np.zeros((len(vectors), len(vectors)), np.float32)
    small = np.rint(vectors * (127 / peak)).astype(np.int8)
    cosines = np.asarray(numkong.dots_packed(small, numkong.dots_pack(small, dtype="int8")), np.float32)
    scales = np.maximum(cosines.diagonal(), 1) ** -0.5
    cosines *= scales
    cosines *= scales[:, None]
    return cosines


def _relative(values: Array) -> Array:
    relative: Array = values / max(values.max(), 1e-6)
    return relative


def _keywords(words: Words, held: Array, lengths: Array) -> dict[str, Array]:
    """An answer often shares no word with the question, while the message before it does."""
    exact = (held == 2).astype(np.float32)
    own, before, after = words.weights @ exact[:, :3].swapaxes(0, 1)
    two, three, five = (_relative(words.weights @ exact[:, :width].max(axis=1)) for width in (2, 3, 5))
    best, all_terms = max(own.max(), 1e-6), as_shares(words.rarity)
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
    return as_shares(np.exp((rough - rough[0]) * 5))


def _setting(catalog: Catalog, ids: Array, match: Array, rough: Array, belief: Array) -> dict[str, Array]:
    """How well the rest of its message, the next message and its chat match. A message's passages have adjacent ids."""
    first = ids - catalog["part"][ids]
    following = catalog["after"][first + catalog["parts"][ids] - 1]
    starts = np.array([first, following])
    parts = catalog["parts"][starts]
    matches = match.take(starts + REPLY_PASSAGES, mode="clip") * (parts > REPLY_PASSAGES)
    best, mean = matches.max(axis=0), matches.sum(axis=0) / np.maximum(1, np.minimum(parts, len(REPLY_PASSAGES)))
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
    same_speaker = (speakers[:, None] == speakers).astype(np.float32)
    earlier_in_chat = earlier * (chats[:, None] == chats)
    held = held.astype(np.float32)
    agreement = likeness @ belief
    return {
        "novelty.first_by_speaker": weights @ (held / (1 + held @ (earlier * same_speaker).T)),
        "novelty.first_in_chat": weights @ (held * (held @ earlier_in_chat.T == 0)),
        "novelty.rare_for_speaker": weights @ (held / np.maximum(held @ same_speaker, 1)),
        "novelty.like_earlier": (likeness * (order[:, None] < order)).max(axis=0),
        "novelty.belief_before": earlier_in_chat @ belief,
        "novelty.lateness": earlier @ belief,
        "agreement.with_best": agreement,
        "agreement.with_others": agreement - belief * likeness.diagonal(),
        "agreement.with_all": likeness.sum(axis=0) / len(ids),
    }


def _style(catalog: Catalog, near: Array, question: Question) -> dict[str, Array]:
    """People's statements about themselves are evidence more often than questions, praise or advice."""
    ids = near[0]
    own, before, after = _LOG1P.take(catalog["traits"].take(near[:3], axis=0)).transpose(0, 2, 1)
    sought = {"when": "time", "amount": "number", "name": "name", "assistant": "assistant"}
    return {
        **{f"style.{name}": own[column] for name, column in _TRAIT.items()},
        **{f"style.{name}_before": before[_TRAIT[name]] for name in ("question", "first_person", "second_person")},
        **{f"style.{name}_after": after[_TRAIT[name]] for name in ("question", "first_person", "second_person")},
        **{f"sought.{cue}": (own[_TRAIT[name]] > 0) & question.cues[cue] for cue, name in sought.items()},
        "style.density": catalog["traits"][ids, _TRAIT["terms"]] / (catalog["length"][ids] + 20),
        "style.length": np.log1p(catalog["length"][ids]),
        "style.part": np.log1p(np.minimum(catalog["part"][ids], 20)),
        "style.parts": np.log(np.minimum(catalog["parts"][ids], 30)),
        "style.opens_chat": near[3] == 0,
    }


def _rivals(each: dict[str, Array]) -> dict[str, Array]:
    """A reply that repeats the question's words easily outscores the user, so each side is also ranked by itself."""
    by_assistant = each["style.assistant"] > 0
    values = np.array([each["meaning.cosine"], each["keywords.of_all"], each["rough.score"]], np.float32)
    assistants, users = (
        values.max(axis=1, keepdims=True, where=side, initial=-9) for side in (by_assistant, ~by_assistant)
    )
    meaning, words, rough = values - np.where(by_assistant, assistants, users)
    rank = np.where(by_assistant, by_assistant.cumsum(), (~by_assistant).cumsum())
    return {"rivals.meaning": meaning, "rivals.words": words, "rivals.rough": rough, "rivals.rank": np.log1p(rank)}


def _circumstances(
    question: Question, words: Words, each: dict[str, Array], belief: Array, total: int
) -> dict[str, Array]:
    """The same for every candidate. They tell the network which of the other signals to trust."""
    values = {
        "question.terms": math.log(len(words.counts)),
        "question.best_meaning": each["meaning.uncentred"].max(),
        "question.best_words": each["keywords.share"].max(),
        "question.clarity": belief[0],
        "question.names_speaker": bool(question.speakers),
        **{f"question.{name}": cue for name, cue in question.cues.items()},
        "store.replies": each["style.assistant"].sum() / len(belief),
        "store.long_messages": each["style.parts"].sum() / len(belief),
        "store.size": math.log(min(total, 5000)),
    }
    rows = np.array(list(values.values()), np.float32)[:, None].repeat(len(belief), axis=1)
    return dict(zip(values, rows, strict=True))


def _whole(question: Question, words: Words, each: dict[str, Array], cosines: Array, total: int) -> dict[str, float]:
    best = np.sort(cosines)[-5:]
    both = each["keywords.forms"] * np.maximum(cosines, 0)
    return {
        "best_cosine": best[-1],
        "good_cosines": best.sum() / len(best),
        "best_centred": each["meaning.cosine"].max(),
        "best_words": each["keywords.of_all"].max(),
        "best_forms": each["keywords.forms"].max(),
        "best_both": both.max(),
        "known_words": np.count_nonzero(words.counts) / len(words.counts),
        "no_known_word": not words.counts.any(),
        "words": math.log(len(words.counts)),
        "store": math.log(min(total, 2000)),
        "names_speaker": bool(question.speakers),
        "names_date": bool(each["date.named"].max() > 0.5),
        **{f"cue_{name}": cue for name, cue in question.cues.items()},
    }
