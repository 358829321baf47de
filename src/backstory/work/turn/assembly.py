"""Shares a context out between the chat, memory and the reply."""

import contextlib
from bisect import bisect_left
from collections.abc import Iterator

from backstory.base.entry import Held
from backstory.base.errors import BackstoryError
from backstory.base.files import digest
from backstory.base.text import clip, size
from backstory.work.compaction.measure import weigh, weigh_text, weigh_tools
from backstory.work.compaction.overflow import Overflow
from backstory.work.compaction.summary import Summarizer
from backstory.work.compaction.window import Window
from backstory.work.store import Store
from backstory.work.turn.conversation import Conversation
from backstory.work.turn.plan import Addition, Block, Plan
from backstory.work.turn.prompt import EXCERPT_FRAME, Prompt, spoken
from backstory.work.turn.standing import Standing
from backstory.work.turn.transcript import Exchange, Json, Transcript, text_of

DENSITY = 1.15
"""What a token of our budgets, which are four bytes each, usually weighs."""


class Assembly:
    def __init__(
        self, store: Store, conversation: Conversation, transcript: Transcript, request: Json, plan: Plan
    ) -> None:
        self._store, self._conversation, self._transcript, self._request = store, conversation, transcript, request
        self._plan = plan
        *history, self._newest = spoken(store, conversation)
        self._window = Window(store, conversation, history)
        self._asked = [exchange.ask for exchange in [self._newest, *history[:-4:-1]]]
        self._fixed = weigh(transcript.lead) + weigh_tools(request)
        self._budget: int | None = None
        self._lowered = 0
        self.messages: list[Json] = []
        self.notices: list[str] = []
        self.too_long = ""
        self.prompt: Prompt | None = None

    @property
    def weight(self) -> int:
        return weigh(self.messages) + weigh_tools(self._request)

    def _limit(self, summarizer: Summarizer) -> int:
        """What the prompt may weigh, so that the reply has room."""
        context = summarizer.context
        asked = self._request.get("max_completion_tokens") or self._request.get("max_tokens")
        reply = min(asked, context // 3) if isinstance(asked, int) and asked > 0 else min(context // 6, 4096)
        limit = context - max(reply, context // 16)
        learned = self._lowered or self._store.ledger.memo(self._conversation.id, _learned_limit(summarizer), int)
        return min(limit, learned or limit)

    def shrink(self, overflow: Overflow) -> None:
        """Lower the limit after a refusal: by what the server counted, or else by enough to be safe."""
        share = 0.8 * overflow.context / overflow.prompt if 0 < overflow.context < overflow.prompt else 0.65
        # A message that is too long by itself says nothing about the limit.
        self._lowered = 0 if self.too_long else int(self.weight * share)

    def _keep_limit(self, summarizer: Summarizer) -> None:
        """The shorter request was answered, so later ones keep to its limit, unless that is implausibly low."""
        if self._lowered >= summarizer.context // 4:
            self._store.ledger.set_memo(self._conversation.id, _learned_limit(summarizer), self._lowered)

    def build(self, summarizer: Summarizer, seeds: tuple[str, ...], certain: bool | None) -> Iterator[str]:
        """Yields progress. `certain`: the context is known; False: assumed; None: the model is yet to be loaded."""
        settings, context = summarizer.settings, summarizer.context
        conversation, window = self._conversation, self._window
        standing = Standing(self._store, settings, place := conversation.place)
        choices, sent = conversation.choices, set(self._plan.blocks)
        instruction = choices.summary_prompt or settings.summary_prompt
        yield from standing.load_seeds((*choices.seeds, *seeds), summarizer, instruction)
        blocks = standing.chosen(context, context, self._asked, sent)
        limit, room = self._limit(summarizer), context
        # An agent whose instructions alone fill the context that we assumed surely has a larger one.
        managed = settings.auto_compact and (certain or (certain is False and self._fixed < context // 2))
        if managed:
            self._newest = _trimmed(self._newest, limit - self._fixed)
            excerpts = settings.recall_tokens + EXCERPT_FRAME if settings.recalls else 0
            wanted = min(weigh_text(Addition(blocks).text) + excerpts * DENSITY, standing.cap(context) * DENSITY)
            self._budget = int(limit - self._fixed - wanted)
            yield from window.fit(max(0, self._budget - weigh(self._newest.messages)), summarizer)
        free = limit - self._fixed - weigh(self._newest.messages) - window.weight
        if managed or (certain and free > 0):
            room = max(0, free)
        # What an image takes is a guess, too rough to tell the user of.
        if managed and (essential := self._fixed + weigh_text(text_of(self._newest.messages[0]))) > context:
            self.too_long = _too_long(essential, context)
        self.notices = [self.too_long] if self.too_long else []

        shown, withheld = [*window.shown, self._newest], self._withheld(standing.seeds)
        lead, summary = self._transcript.lead, window.summary
        self.prompt = Prompt(self._store, settings, conversation, lead, shown, summary, self._plan, place, withheld)
        tight = room < min(context, 3 * standing.cap(context))
        while True:
            if Addition(blocks).tokens > room:
                blocks = standing.chosen(context, room, self._asked, sent)
            self.messages = self.prompt.build(blocks, min(room, standing.cap(context)))
            if not tight or not room or (excess := self.weight - limit) <= 0:
                break
            room = max(0, min(room, self._plan.tokens) - excess - 8)
        self._tell_of_seeds(standing, blocks)

    def prepare_next(self, finished: Exchange, summarizer: Summarizer) -> None:
        self._keep_limit(summarizer)
        if self._budget is not None:
            self._window.prepare(finished, self._budget, summarizer)

    def _withheld(self, seeds: list[Block]) -> Held:
        """A seed that is or was injected is not also recalled from the chat that it was saved in."""
        plan = self._plan
        plan.seeds = sorted({*plan.seeds, *(block.source for block in seeds)})
        marks = set[str]()
        for name in plan.seeds:
            with contextlib.suppress(BackstoryError, OSError):
                marks.update(mark for seed in self._store.seeds.load(name) for mark in seed.marks)
        return Held({f"seed:{name}" for name in plan.seeds}, marks)

    def _tell_of_seeds(self, standing: Standing, blocks: list[Block]) -> None:
        """Once for each state of things."""
        troubles, given = standing.troubles, [block for block in blocks if block.section == "seed"]
        cut = given != standing.seeds
        if (told := digest(*troubles, str(cut and len(standing.seeds)))) != self._plan.told:
            self._plan.told = told
            self.notices += troubles
            if cut:
                count = f"{len(given)} of {len(standing.seeds)} exchanges"
                self.notices.append(f"The injected memories were cut to fit: the most relevant {count} are given.")


def _learned_limit(summarizer: Summarizer) -> str:
    return f"limit for {summarizer.model} at {summarizer.context}"


def _too_long(tokens: int, context: int) -> str:
    return (
        f"The system prompt and your message alone take about {tokens:,} tokens, which is more than the model's "
        f"context of {context:,}. Shorten the message, or load the model with a larger context."
    )


def _trimmed(exchange: Exchange, room: int) -> Exchange:
    """A long tool loop loses its oldest steps, each call with its results, and then the ends of its results."""
    messages = exchange.messages
    steps = [position for position, message in enumerate(messages) if message["role"] == "assistant"]

    def from_step(step: int) -> list[Json]:
        return exchange.messages[: steps[0]] + exchange.messages[step:]

    if len(steps) > 1 and weigh(messages) > room:
        first = bisect_left(steps, True, hi=len(steps) - 1, key=lambda step: weigh(from_step(step)) <= room)
        messages = from_step(steps[first])
    results = [message for message in messages if message["role"] == "tool"]
    if results and (excess := weigh(messages) - room) > 0 and (share := 0.95 - excess / weigh(results)) > 0:
        messages = [_clipped(message, share) if message["role"] == "tool" else message for message in messages]
    return exchange if messages is exchange.messages else Exchange(exchange.ask, messages, exchange.number)


def _clipped(result: Json, share: float) -> Json:
    text = text_of(result)
    kept = clip(text, max(200, int(size(text) * share) - 60))
    return result if kept == text else result | {"content": f"{kept}\n[The rest was cut to fit the context.]"}
