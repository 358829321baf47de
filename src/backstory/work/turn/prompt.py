"""Builds the messages that the model is sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from backstory.base.entry import Held, mark
from backstory.base.files import digest
from backstory.base.settings import Settings
from backstory.base.text import shorten, terms, tokens
from backstory.kinds.kind import Place
from backstory.kinds.phrasing import split_label
from backstory.work.recall.results import Excerpt
from backstory.work.store import Store
from backstory.work.turn import grammar
from backstory.work.turn.conversation import Conversation
from backstory.work.turn.plan import EXCERPTS, Addition, Block, Plan
from backstory.work.turn.transcript import Exchange, Json, is_system, text_of

EXCERPT_FRAME = tokens(f"<memory>\n{EXCERPTS}\n\n</memory>\n\n")
_mark = lru_cache(maxsize=4096)(mark)
"""For excerpts, which are short and come up turn after turn."""


class Report(msgspec.Struct):
    """What one turn was given, for `why`."""

    blocks: list[Block]
    """Without their text, which may be long and is the same turn after turn."""
    excerpts: list[Excerpt]
    resent: list[Excerpt]
    """Excerpts of earlier turns that were sent again."""
    spent: dict[str, int]
    """Tokens by what they were spent on."""
    context: int


def spoken(store: Store, conversation: Conversation) -> list[Exchange]:
    """The exchanges that the model should see: no commands, and of a `remember` turn only the user's words."""
    trigger, exchanges, facts = store.settings.compact_trigger, [], None
    for exchange in [*conversation.history, conversation.newest]:
        past = exchange is not conversation.newest
        row = conversation.rows.get(exchange)
        command = grammar.parse(exchange.ask, trigger)
        if command and command.name == "remember":
            facts = facts or {fact.id for fact in store.facts.visible(conversation.place)}
            if past and not (exchange.reply and facts.issuperset(row.saved if row else ())):
                continue
            exchange.messages[0] = _with_text(exchange.messages[0], exchange.ask, command.argument)
        elif past and (command or (row and row.command)):
            continue
        exchanges.append(exchange)
    return exchanges


@dataclass
class Prompt:
    store: Store
    settings: Settings
    conversation: Conversation
    lead: list[Json]
    exchanges: list[Exchange]
    summary: str
    """It stands for turns of the chat, so it is not counted against the cap."""
    plan: Plan
    place: Place
    withheld: Held

    def slot(self, exchange: Exchange) -> str:
        row = self.conversation.row if exchange is self.exchanges[-1] else self.conversation.rows.get(exchange)
        return row.slot if row else exchange.key

    def build(self, standing: Sequence[Block], cap: int) -> list[Json]:
        slots, plan = [self.slot(exchange) for exchange in self.exchanges], self.plan
        asked_before = slots[-1] in plan.riders
        plan.settle(standing, slots, digest(slots[0], self.summary))
        self._drop_stale_excerpts()
        if (used := plan.tokens) > cap:
            plan.gather()
            used, asked_before = plan.tokens, False
        if not asked_before and self.settings.recalls:
            with self.store.home.tolerating("Recall"):
                self._recall(slots[-1], cap, used)
        plan.riders.setdefault(slots[-1], Addition())
        return self._messages(slots)

    def _drop_stale_excerpts(self) -> None:
        plan = self.plan
        stale = {excerpt.id for excerpt in plan.excerpts}
        if self.settings.recalls:
            with self.store.home.tolerating("Recall"):
                stale, plan.checked = self.store.stale(plan.excerpts, self.place, plan.checked)
        items, marks = self.withheld.items, self.withheld.marks
        plan.keep_excerpts(lambda e: e.id not in stale and e.said not in marks and e.item not in items)

    def _recall(self, slot: str, cap: int, used: int) -> None:
        plan = self.plan
        standing = sum(Addition(addition.blocks).tokens for addition in plan.additions() if addition.blocks)
        budget = min(self.settings.recall_tokens, cap - standing - EXCERPT_FRAME)
        if budget <= 0:
            return
        excerpts = self._excerpts(budget)
        if excerpts and used + Addition(excerpts=excerpts).tokens > cap:
            # All old excerpts go at once, so that the server reads the chat again seldom rather than every turn.
            plan.keep_excerpts(lambda excerpt: False)
            excerpts = self._excerpts(budget)
        plan.riders.setdefault(slot, Addition()).excerpts = excerpts

    def _held(self) -> Held:
        conversation, plan = self.conversation, self.plan
        items = {*self.withheld.items, *(block.item for block in plan.blocks)}
        marks = {*self.withheld.marks, *(_mark(excerpt.text) for excerpt in plan.excerpts)}
        turns = set(conversation.abandoned)
        for exchange in self.exchanges:
            if (row := conversation.rows.get(exchange)) and row.recorded:
                turns.add(row.turn)
            else:
                marks |= {mark(exchange.ask), mark(exchange.reply)}
        if not self.settings.inject_facts:
            items |= {fact.id for fact in self.store.facts.visible(self.place)}
        return Held(items, marks, turns)

    def _excerpts(self, budget: int) -> list[Excerpt]:
        text, earlier = asked(self.exchanges)
        recalled = self.store.recall(text, budget, place=self.place, earlier=earlier, held=self._held())
        said = "\n".join(text for exchange in self.exchanges for text in (exchange.ask, exchange.reply))
        return [excerpt for excerpt in recalled.excerpts if excerpt.text not in said]

    def _messages(self, slots: list[str]) -> list[Json]:
        messages, riders = list(self.lead), dict(self.plan.riders)
        for exchange, slot in zip(self.exchanges, slots, strict=True):
            rider = riders.pop(slot, None)
            messages += [_adding(exchange.messages[0], rider.text if rider else "", first=True), *exchange.messages[1:]]
        summary = [Block("summary", "", self.summary)] if self.summary else []
        if standing := Addition([*self.plan.standing.blocks, *summary]).text:
            position = next((i for i, message in enumerate(messages) if is_system(message)), None)
            if position is None:
                return [{"role": "system", "content": standing}, *messages]
            messages[position] = _adding(messages[position], standing, first=False)
        return messages

    def report(self, context: int) -> Report:
        plan, rider = self.plan, self.plan.riders[self.conversation.row.slot]
        spent = {"system": sum(tokens(text_of(message)) for message in self.lead), "summary": tokens(self.summary)}
        for block in plan.blocks:
            spent[block.section] = spent.get(block.section, 0) + tokens(block.text)
        spent["excerpts"] = sum(Addition(excerpts=addition.excerpts).tokens for addition in plan.additions())
        spent["chat"] = sum(tokens(text_of(message)) for exchange in self.exchanges for message in exchange.messages)
        blocks = [msgspec.structs.replace(block, text="") for block in plan.blocks]
        resent = [
            msgspec.structs.replace(e, text=shorten(e.text, 60), echoes=())
            for e in plan.excerpts
            if e not in rider.excerpts
        ]
        return Report(blocks, rider.excerpts, resent, spent, context)


def asked(exchanges: Sequence[Exchange]) -> tuple[str, list[str]]:
    """What recall is asked for the newest exchange, and the messages before it."""
    ask = exchanges[-1].ask
    command = grammar.parse(ask, "")
    earlier = [text for exchange in exchanges[-3:-1] for text in (exchange.ask, exchange.reply)]
    return command.argument if command and command.name == "remember" else ask, earlier


def given(plan: Plan) -> dict[str, set[str]]:
    """The terms by which a reply could repeat each item of a plan, or an item that one of its excerpts repeats."""
    found: dict[str, set[str]] = {}
    for block in plan.blocks:
        text = split_label(block.text)[1] if block.section == "fact" else block.text
        found.setdefault(block.item, set()).update(set(terms(text)) - {"user", "ai"})
    for excerpt in plan.excerpts:
        found.setdefault(excerpt.item, set()).update(terms(excerpt.text))
        for item, echoed in excerpt.echoes:
            found.setdefault(item, set()).update(echoed)
    return found


def _adding(message: Json, text: str, first: bool) -> Json:
    if not text:
        return message
    content = message.get("content") or ""
    if isinstance(content, list):
        part = {"type": "text", "text": text}
        return message | {"content": [part, *content] if first else [*content, part]}
    return message | {"content": "\n\n".join(filter(None, (text, content) if first else (content, text)))}


def _with_text(message: Json, old: str, new: str) -> Json:
    content = message["content"]
    if isinstance(content, str):
        return message | {"content": content.replace(old, new, 1)}
    parts = [part | {"text": part["text"].replace(old, new, 1)} if part.get("text") else part for part in content]
    return message | {"content": parts}
