"""Decides which of a chat's turns the model sees verbatim, and keeps a summary of the rest."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cache

import msgspec
from msgspec.structs import replace

from backstory.base.errors import Cancelled, ModelError
from backstory.base.model import Stop
from backstory.kinds.archive import now
from backstory.work.compaction.manual import instruction
from backstory.work.compaction.measure import weigh, weigh_text
from backstory.work.compaction.summary import Summarizer, as_text
from backstory.work.store import Store
from backstory.work.turn.choices import Compaction
from backstory.work.turn.conversation import Conversation
from backstory.work.turn.transcript import Exchange

NEAR = 0.75
"""Of the budget. Past it a summary is prepared, and a compaction cuts back to it."""
FIRST_SHARE = 0.2
MEMO = "compaction"


class Automatic(msgspec.Struct):
    """What was compacted without being asked. It holds only on top of the user's own compaction `basis`."""

    basis: str = ""
    active: Compaction | None = None
    prepared: Compaction | None = None


class Window:
    def __init__(self, store: Store, conversation: Conversation, spoken: Sequence[Exchange]) -> None:
        self._store, self._conversation = store, conversation
        self._history, self._spoken = list(conversation.history), set(spoken)
        self._weight = cache(lambda exchange: weigh(exchange.messages) if exchange in self._spoken else 0)
        self._total = cache(lambda exchanges: weigh([message for e in exchanges for message in e.messages]))
        choices = conversation.choices
        manual = choices.compaction or choices.resumed
        basis = manual.made if manual else ""
        stored = store.ledger.memo(conversation.id, MEMO, Automatic)
        self._automatic = stored if stored and stored.basis == basis else Automatic(basis)
        self.compaction = self._valid(self._automatic.active) or self._valid(manual) or choices.resumed or Compaction()

    @property
    def _keys(self) -> list[str]:
        return [exchange.key for exchange in self._history]

    def _valid(self, compaction: Compaction | None) -> Compaction | None:
        """A summary of turns that the user has since edited or left would tell the model what is no longer so."""
        if not compaction or not compaction.keys or compaction.covered(self._keys):
            return compaction
        slid_past = set(compaction.keys).isdisjoint(self._keys) and compaction.keys[-1] in self._conversation.kept_keys
        return compaction if slid_past else None

    def _bounds(self, compaction: Compaction) -> tuple[int, int]:
        """The history between these two positions is left out."""
        cut = max(0, compaction.covered(self._keys) - compaction.last)
        return min(cut, compaction.first if self._keys[:1] == list(compaction.keys[:1]) else 0), cut

    @property
    def shown(self) -> list[Exchange]:
        """Of the history."""
        first, cut = self._bounds(self.compaction)
        return [exchange for exchange in self._history[:first] + self._history[cut:] if exchange in self._spoken]

    @property
    def summary(self) -> str:
        """Without what the user has had forgotten since."""
        return self._store.forgotten.purify(self.compaction.summary, self.compaction.made)

    @property
    def weight(self) -> int:
        return self._total(tuple(self.shown)) + (weigh_text(self.summary) + 20 if self.compaction.summary else 0)

    def fit(self, budget: int, summarizer: Summarizer) -> Iterator[str]:
        """Compact if the history is over its budget. Yields progress. The cut is made even if no summary can be."""
        if self.weight <= budget:
            return
        first, cut = self._plan(budget, summarizer)
        base = self._best_summary()
        yield from self._extend(base, cut, summarizer)
        extended = self._automatic.prepared or base
        self.compaction = replace(extended, first=first, last=max(0, extended.covered(self._keys) - cut))
        self._automatic.active, self._automatic.prepared = self.compaction, None
        self._save()
        if self.weight > budget:  # Next to a very long message, not even the summary has room.
            self.compaction = replace(self.compaction, summary="")

    def prepare(self, finished: Exchange, budget: int, summarizer: Summarizer) -> None:
        """After a turn: have the summary that the next one may need written while the user reads."""
        self._history.append(finished)
        self._spoken.add(finished)
        if self.weight <= budget * NEAR or not summarizer.settings.summarize:
            return
        cut = self._plan(int(budget * NEAR), summarizer)[1]

        def job(stop: Stop) -> None:
            for _ in self._extend(self._best_summary(), cut, dataclasses.replace(summarizer, stop=stop)):
                pass
            with self._store.ledger.lock:
                stop.check()  # A newer turn has begun, and may have compacted further.
                self._save()

        self._store.idle.once(self._store.home, ("summary", self._store.home, self._conversation.id), job)

    def _plan(self, budget: int, summarizer: Summarizer) -> tuple[int, int]:
        settings, history = summarizer.settings, self._history
        old_first, old_cut = self._bounds(self.compaction)
        room = budget - (summarizer.output_tokens * 5 // 4 + 20 if settings.summarize else 0)
        spoken = [position for position, exchange in enumerate(history) if exchange in self._spoken]
        first = 0
        for position in spoken[: settings.keep_first_turns]:
            fits = sum(map(self._weight, history[: position + 1])) <= room * FIRST_SHARE
            if fits and (not old_cut or position < old_first):
                first = position + 1
        used, cut = sum(map(self._weight, history[:first])), len(history)
        for count, position in enumerate(reversed(spoken)):
            used += self._weight(history[position])
            if (
                count == settings.keep_last_turns
                or position < max(first, old_cut)
                or used > room * (NEAR if count else 1)
            ):
                break
            cut = position
        return first, cut

    def _best_summary(self) -> Compaction:
        prepared = self._automatic.prepared = self._valid(self._automatic.prepared)
        return prepared or self.compaction

    def _extend(self, base: Compaction, cut: int, summarizer: Summarizer) -> Iterator[str]:
        """Set `prepared` to a compaction that covers the history up to `cut`, summarising only what is new."""
        keys = self._keys
        covered, summarized = base.covered(keys), base.summarized(keys)
        if cut <= summarized:
            return
        cut = max(cut, covered)
        extended = replace(base, keys=(*base.keys, *keys[covered:cut]), lacking=cut - summarized)
        texts = [
            as_text(exchange.for_archive()) for exchange in self._history[summarized:cut] if exchange in self._spoken
        ]
        if summarizer.settings.summarize and texts:
            try:
                asked = instruction(self._store, self._conversation.id, summarizer.settings.summary_prompt)
                summary = yield from summarizer.summarize(
                    texts, asked, self._store.forgotten.purify(base.summary, base.made)
                )
                extended = replace(extended, summary=summary, lacking=0, made=now())
            except Cancelled:
                raise
            except ModelError as error:
                self._store.home.report(f"Summarising failed, so the older turns are only recalled: {error}")
                # The next attempt takes up this stretch once more, but never a growing backlog.
                extended = replace(extended, lacking=cut - covered)
        self._automatic.prepared = extended

    def _save(self) -> None:
        self._store.ledger.set_memo(self._conversation.id, MEMO, self._automatic, durable=self._conversation.recording)
