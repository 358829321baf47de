"""What stays in a chat's prompt: facts, then injected seeds, then what was learned."""

from collections.abc import Iterator, Sequence

from backstory.base.errors import BackstoryError, Cancelled, ModelError
from backstory.base.settings import Settings
from backstory.kinds.facts import Fact
from backstory.kinds.kind import Place
from backstory.kinds.phrasing import unformatted
from backstory.work.compaction.summary import Summarizer
from backstory.work.seeds import describing, selection
from backstory.work.store import Store
from backstory.work.turn.plan import Addition, Block, within

STANDING_SHARE = 0.7
"""Of the cap. The rest is kept for excerpts, through which facts that do not fit are still found."""


def fact_blocks(facts: Sequence[Fact]) -> list[Block]:
    """Those that matter most come last, since `within` leaves the first out first."""
    ranked = sorted(facts, key=lambda fact: fact.scope == "chat" or fact.label.lower().startswith(("user ", "ai ")))
    return [Block("fact", fact.id, f"- {unformatted(fact.text)}", fact.scope) for fact in ranked if not fact.overridden]


def standing_budget(context: int) -> int:
    return int(context // 4 * STANDING_SHARE)


class Standing:
    def __init__(self, store: Store, settings: Settings, place: Place) -> None:
        self._store, self._settings = store, settings
        self.facts: list[Block] = []
        self.seeds: list[Block] = []
        self.learned: list[Block] = []
        self.troubles: list[str] = []
        """What the user should hear about their seeds."""
        if settings.auto_inject and settings.inject_facts:
            with store.home.tolerating("Reading facts"):
                self.facts = fact_blocks(store.facts.visible(place))
        if settings.auto_inject and settings.use_learned:
            with store.home.tolerating("Reading what was learned"):
                self.learned = [Block("learned", *line) for line in store.learning.standing(place)]

    def load_seeds(self, patterns: Sequence[str], summarizer: Summarizer, instruction: str) -> Iterator[str]:
        """Yields progress while summaries are written."""
        names, self.troubles = selection.selected(self._store, patterns)
        for name in names:
            try:
                blocks = [selection.block(name, seed) for seed in self._store.seeds.load(name)]
                if self._settings.summarize_seeds and blocks:
                    text = yield from describing.condensed(self._store, name, summarizer, instruction)
                    saved = self._store.seeds.row(name).date[:10]
                    blocks = [Block("seed", f"seed:{name}", f"[{name}, summarised, saved {saved}]\n{text}", name)]
            except Cancelled:
                raise
            except ModelError as error:
                self.troubles.append(f"{name} is given in full, because it could not be summarised: {error}")
            except (BackstoryError, OSError) as error:
                self.troubles.append(str(error))
                continue
            self.seeds += blocks

    def cap(self, context: int) -> int:
        """For all that we add."""
        return context // (2 if self.seeds else 4)

    def chosen(self, context: int, room: int, asked: Sequence[str], sent: set[Block]) -> list[Block]:
        budget, cap = min(standing_budget(context), room), min(self.cap(context), room)
        facts = within(self.facts, budget, sent)
        left = cap - Addition(facts).tokens
        seeds = selection.most_relevant(self.seeds, left, asked, sent) if self.seeds else []
        left = min(left - Addition(seeds).tokens, budget - Addition(facts).tokens, context // 12)
        return [*facts, *seeds, *within(self.learned[::-1], left, sent)[::-1]]
