"""Recall: the passages that a question needs, packed into a budget."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from backstory.base.entry import Held, mark
from backstory.base.index.catalog import Catalog
from backstory.base.text import BYTES_PER_TOKEN, size
from backstory.kinds.kind import Place
from backstory.work.library import Index
from backstory.work.recall import ranking
from backstory.work.recall.candidates import Array, holders
from backstory.work.recall.question import understand
from backstory.work.recall.results import Excerpt, Recalled, date_line, id_of
from backstory.work.recall.signals import Signals, measure
from backstory.work.recall.veil import Veil

LINE_COST = 60
"""Bytes. Stands for the speaker and the date, and keeps scraps from winning by their shortness alone."""
SHORTEST_LABEL = len("User: \n")
SAME_MESSAGE = 0.2
"""A second passage of one message adds less than one of another message."""


def anticipate(index: Index | None, text: str, earlier: Sequence[str]) -> None:
    """Have another core embed a question while the caller does the rest of a turn's work."""
    if index and (question := understand(text, earlier, index.catalog.speakers, date.today())):
        index.vectors.begin(question.text)


def signals_for(
    index: Index, text: str, earlier: Sequence[str], kinds: Sequence[str], place: Place, held: Held
) -> Signals | None:
    catalog, lock = index.catalog, index.database.lock
    with lock:
        catalog.refresh()
        visible = catalog.visible(kinds, place.space, place.chat, held)
        # A chat's own last turn may be waiting for its vectors, but the prompt holds that anyway.
        lacking = bool((visible & (catalog["scale"] == 0)).any())
    if not visible.any() or not (question := understand(text, earlier, catalog.speakers, date.today())):
        return None
    index.vectors.begin(question.text)
    with lock:  # Meanwhile, so that the catalog has them at hand.
        for term in question.terms:
            holders(catalog, term)
    vector = index.vectors.query(question.text, complete=lacking)
    with lock:
        catalog.refresh()
        visible = np.concatenate([visible, np.zeros(catalog.size - len(visible), np.bool_)])
        return measure(catalog, question, vector, visible)


def recall(index: Index, veil: Veil, signals: Signals | None, budget: int, held: Held) -> Recalled:
    if not signals or (chances := ranking.chances(signals, index.catalog["day"][signals.ids])) is None:
        return Recalled()
    room = budget * BYTES_PER_TOKEN
    chosen: dict[tuple[str, int], Excerpt] = {}
    dates, seen = set[str](), set(held.marks)
    for id, chance, length in _by_worth(index.catalog, signals.ids, chances):
        if length + SHORTEST_LABEL > room or not (passage := index.database.passage(id)):
            continue
        entry = passage.entry
        text = veil.lift(passage.text, entry)
        speaker, day = entry.speaker or f"Saved {entry.kind}", entry.date[:10]
        cost = size(f"{speaker}: {text}\n") + (0 if day in dates else len(date_line(day)) + 1)
        if text and cost <= room and (fingerprint := mark(text)) not in seen:
            room -= cost
            dates.add(day)
            seen.add(fingerprint)
            chosen[entry.date, id] = Excerpt(
                id=id_of(entry),
                item=entry.item,
                text=text,
                date=day,
                speaker=speaker,
                title=entry.title,
                said=passage.said,
                score=round(chance, 3),
                echoes=tuple((item, tuple(echoed)) for item, echoed in entry.echoes.items()),
            )
    return Recalled(tuple(chosen[key] for key in sorted(chosen)))


def _by_worth(catalog: Catalog, ids: Array, chances: Array) -> Iterator[tuple[int, float, int]]:
    """The most chance for each byte first."""
    order = np.argsort(-chances, kind="stable")
    ids, chances = ids[order], chances[order]
    shares = np.full(len(ids), SAME_MESSAGE)
    shares[np.unique(catalog["entry"][ids], return_index=True)[1]] = 1
    lengths = catalog["length"][ids]
    order = np.argsort(-chances * shares / (lengths + LINE_COST), kind="stable")
    order = order[chances[order] > 0]
    return zip(ids[order].tolist(), chances[order].tolist(), lengths[order].tolist(), strict=True)


def stale(index: Index, veil: Veil, excerpts: Sequence[Excerpt]) -> set[str]:
    return {
        excerpt.id
        for excerpt in excerpts
        if not any(
            entry.item == excerpt.item and veil.admits(entry) and veil.lift(excerpt.text, entry) == excerpt.text
            for entry in index.database.entries("said", [excerpt.said])
        )
    }
