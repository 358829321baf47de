"""Which saved files a chat has in its prompt, and which of their seeds fit."""

import contextlib
import math
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache

from msgspec.structs import replace

from backstory.base.errors import NotFound
from backstory.base.text import BYTES_PER_TOKEN, clip, terms, tokens
from backstory.kinds.seeds import Seed
from backstory.work.store import Store
from backstory.work.turn.choices import load_choices, save_choices
from backstory.work.turn.plan import Addition, Block, within

SMALLEST_PART = 60
"""Tokens. A seed is not cut to less."""


def selected(store: Store, patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The files, and a message for each pattern that names none."""
    names, misses = [], []
    for pattern in patterns:
        try:
            names += store.seeds.select(pattern)
        except NotFound as error:
            misses.append(str(error))
    return list(dict.fromkeys(names)), misses


def inject(store: Store, chat: str, patterns: Sequence[str], actor: str) -> list[str]:
    """A whole category stays one, so that what is saved to it later is injected too."""
    with store.home.change(actor, f"Inject {', '.join(patterns)}") as change:
        files = {pattern: store.seeds.select(pattern) for pattern in patterns}
        for names in files.values():
            if len(names) == 1:
                store.seeds.load(names[0])  # A corrupt file is refused now.
        added = [
            name
            for pattern, names in files.items()
            for name in (names if "*" not in pattern and len(names) == 1 else [pattern])
        ]
        choices = load_choices(store.home, chat)
        save_choices(store.home, chat, replace(choices, seeds=tuple(dict.fromkeys([*choices.seeds, *added]))), change)
    return [name for names in files.values() for name in names]


def remove(store: Store, chat: str, patterns: Sequence[str], actor: str) -> list[str]:
    """No patterns: all."""
    with store.home.change(actor, f"Remove {', '.join(patterns) or 'all seeds'}") as change:
        choices = load_choices(store.home, chat)
        injected = selected(store, choices.seeds)[0]
        leaving = set(injected if not patterns else ())
        for pattern in patterns:
            with contextlib.suppress(NotFound) if pattern in choices.seeds else contextlib.nullcontext():
                leaving.update(store.seeds.select(pattern))
        kept = []
        for pattern in choices.seeds:
            names = selected(store, [pattern])[0]
            staying = [name for name in names if name not in leaving]
            kept += [pattern] if names and staying == names else staying
        save_choices(store.home, chat, replace(choices, seeds=tuple(kept)), change)
    return [name for name in injected if name in leaving]


def block(name: str, seed: Seed) -> Block:
    return Block("seed", f"seed:{name}", f"[{name}, saved {seed.date[:10] or 'undated'}]\n{seed.text}", name)


def most_relevant(blocks: Sequence[Block], budget: int, asked: Sequence[str], sent: Collection[Block]) -> list[Block]:
    """`asked` are the user's messages, newest first. What was sent stays unless the newest calls for another."""
    if Addition(list(blocks)).tokens <= budget:
        return list(blocks)
    room = budget - Addition([Block("seed", "", "")]).tokens - 1
    if room < SMALLEST_PART:
        return []
    blocks = [b if tokens(b.text) <= room else replace(b, text=clip(b.text, room * BYTES_PER_TOKEN)) for b in blocks]
    frequency = Counter(term for b in blocks for term in _terms(b.text))

    def relevance(text: str) -> dict[Block, float]:
        weights = {
            term: math.log((len(blocks) + 1) / (frequency[term] + 0.5))
            for term in _terms(text[:2000])
            if term in frequency
        }
        return {b: sum(weights[term] for term in _terms(b.text).intersection(weights)) for b in blocks}

    now, lately = relevance(asked[0]), relevance(" ".join(asked[1:4]))
    best_sent = max((now[b] for b in blocks if b in sent), default=0)
    ranked = sorted(blocks, key=lambda b: (now[b] * (now[b] > 1.5 * best_sent), b in sent, now[b], lately[b]))
    fitting = set(within(ranked, budget))
    return [b for b in blocks if b in fitting]


@lru_cache(maxsize=4096)
def _terms(text: str) -> frozenset[str]:
    return frozenset(terms(text))
