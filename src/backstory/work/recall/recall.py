"""Recall: the passages that a question needs, packed into a budget."""

from collections.abc import Collection, Sequence

import numpy as np

from backstory.base.entry import mark
from backstory.base.text import BYTES_PER_TOKEN, size
from backstory.kinds.kind import Place
from backstory.work.library import Index
from backstory.work.recall.ranking import Ranking, rank
from backstory.work.recall.results import Excerpt, Recalled, date_line, id_of
from backstory.work.recall.veil import Veil

LINE_COST = 60
"""Bytes. Stands for the speaker and the date, and keeps scraps from winning by their shortness alone."""


def recall(
    index: Index,
    veil: Veil,
    text: str,
    *,
    budget: int,
    kinds: Sequence[str],
    place: Place,
    earlier: Sequence[str],
    held: Collection[str],
) -> Recalled:
    ranking = rank(index, text, earlier, lambda catalog: catalog.visible(kinds, place.space, place.chat, held))
    return pack(index, veil, ranking, budget, held) if ranking else Recalled()


def pack(index: Index, veil: Veil, ranking: Ranking, budget: int, held: Collection[str]) -> Recalled:
    """Take the most chance for each byte first, and write each date once."""
    room = budget * BYTES_PER_TOKEN
    order = np.argsort(-ranking.chances / (ranking.lengths + LINE_COST), kind="stable")
    order = order[: int(np.searchsorted(np.cumsum(ranking.lengths[order]), room * 2)) + 8]
    passages = index.database.passages(ranking.ids[order].tolist())
    chosen: dict[tuple[str, int], Excerpt] = {}
    dates, seen = set[str](), set(held)
    for id, chance in zip(ranking.ids[order].tolist(), ranking.chances[order].tolist(), strict=True):
        if not (passage := passages.get(id)):
            continue
        entry = passage.entry
        text = veil.lift(passage.text, entry)
        speaker, date = entry.speaker or f"Saved {entry.kind}", entry.date[:10]
        cost = size(f"{speaker}: {text}\n") + (0 if date in dates else len(date_line(date)) + 1)
        if text and cost <= room and (fingerprint := mark(text)) not in seen:
            room -= cost
            dates.add(date)
            seen.add(fingerprint)
            chosen[entry.date, id] = Excerpt(
                id=id_of(entry),
                item=entry.item,
                text=text,
                date=date,
                speaker=speaker,
                title=entry.title,
                said=passage.said,
                score=round(chance, 3),
                echoes=tuple((item, tuple(echoed)) for item, echoed in entry.echoes.items()),
            )
    return Recalled(tuple(chosen[key] for key in sorted(chosen)))


def still_valid(index: Index, veil: Veil, excerpts: Sequence[Excerpt]) -> set[Excerpt]:
    """Those that could be recalled again as they stand."""
    return {
        excerpt
        for excerpt in excerpts
        if any(
            entry.item == excerpt.item and veil.admits(entry) and veil.lift(excerpt.text, entry) == excerpt.text
            for entry in index.database.entries("said", [excerpt.said])
        )
    }
