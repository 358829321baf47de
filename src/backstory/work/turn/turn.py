"""One request from start to end: `prepare`, ask the model unless there is an `answer`, `finish`, `close`."""

import contextlib
from collections.abc import Iterator
from functools import cached_property

import msgspec

from backstory.base.errors import BackstoryError, explain
from backstory.base.model import Stop
from backstory.base.text import squeeze
from backstory.kinds.kind import Place
from backstory.work.library import warm_up
from backstory.work.store import Store
from backstory.work.turn import commands, grammar, remembering
from backstory.work.turn.conversation import Caller, Conversation
from backstory.work.turn.plan import Addition, Block, Plan, within
from backstory.work.turn.prompt import Prompt, fact_blocks, given, spoken, standing_budget
from backstory.work.turn.transcript import NOTICE, Json, Transcript


class Turn:
    def __init__(self, store: Store, body: Json, transcript: Transcript, caller: Caller) -> None:
        self.store: Store = store
        self.transcript, self.caller = transcript, caller
        self.settings = msgspec.structs.replace(store.settings, **caller.options or {})
        self.request = body
        """What to send to the model."""
        self.answer: str | None = None
        """The whole reply, if the model is not needed."""
        self.stop = Stop()
        self.model: str = body.get("model") or ""
        store.server.last_model = self.model
        self._command = grammar.parse(transcript.exchanges[-1].ask, self.settings.compact_trigger)
        self._notices: list[str] = []
        self._receipt = ""
        self._prompt: Prompt | None = None
        self._plain = (body.get("response_format") or {"type": "text"}) == {"type": "text"}
        self._working = False

    @cached_property
    def conversation(self) -> Conversation:
        return Conversation(self.store, self.transcript, self.caller)

    @cached_property
    def context(self) -> int:
        return self.store.server.context(self.model)

    @property
    def place(self) -> Place:
        return self.conversation.place

    @cached_property
    def _plan(self) -> Plan:
        return self.store.ledger.memo(self.conversation.id, "plan", Plan) or Plan()

    def prepare(self) -> Iterator[str]:
        """Yields lines of progress while long work goes on. Whatever fails, the chat gets a reply."""
        try:
            yield from self._prepare()
        except Exception as error:
            self.store.home.report(
                f"A turn failed: {explain(error)}", trace=not isinstance(error, BackstoryError | OSError)
            )
            if self._command and not self._receipt:
                self.answer = f"{NOTICE} That did not work: {explain(error)}"
            else:
                self._notices.append(f"This turn goes without memory and is not saved: {explain(error)}")

    def _prepare(self) -> Iterator[str]:
        conversation, command = self.conversation, self._command
        if len(conversation.rows) < len(conversation.history) or any(row.left for row in conversation.rows.values()):
            conversation.adopt_history(given(self._plan))
        if command and not conversation.newest.begun:
            self._carry_out(command)
        if self.answer is None:
            self._assemble()
            self._notices += self.store.ledger.take_notices(conversation.id) if self._plain else []
            self._working = True
        yield from ()

    def _carry_out(self, command: grammar.Command) -> None:
        conversation, row = self.conversation, self.conversation.row
        before = conversation.state
        try:
            if command.name == "remember":
                saved = remembering.remember(
                    self.store, command.argument, command.scope, self.place, self.model, self.stop
                )
                self._receipt, row.saved = remembering.receipt(saved), [item.fact.id for item in saved]
                row.before = before if any(item.fact.scope == "chat" for item in saved) else None
                conversation.name()
                return
            reply = commands.run(self, command)
        except (BackstoryError, OSError) as error:
            reply = f"{'Not saved: ' if command.name == 'remember' else ''}{explain(error)}"
        row.command, row.before = True, before if conversation.state != before else None
        self._answer(f"{NOTICE} {reply}")

    def _answer(self, text: str) -> None:
        self.answer = text
        with self.store.home.tolerating("Noting a command"):
            exchange = self.conversation.newest.answered({"role": "assistant", "content": text})
            self.conversation.record(exchange, {}, archive=False)

    def _assemble(self) -> None:
        store, conversation = self.store, self.conversation
        exchanges = spoken(store, conversation)
        prompt = Prompt(
            store,
            self.settings,
            conversation,
            self.transcript.lead,
            exchanges,
            self.context,
            self.context,
            plan=self._plan,
        )
        self.request = self.request | {"messages": prompt.build(self._standing())}
        self._prompt = prompt

    def _standing(self) -> list[Block]:
        """In order of precedence."""
        blocks: list[Block] = []
        if self.settings.auto_inject and self.settings.inject_facts:
            with self.store.home.tolerating("Reading facts"):
                facts = fact_blocks(self.store.facts.visible(self.place))
                blocks += within(facts, standing_budget(self.context), set(self._plan.blocks))
        if self.settings.auto_inject and self.settings.use_learned:
            with self.store.home.tolerating("Reading what was learned"):
                learned = [Block("learned", *line) for line in self.store.learning.standing(self.place)]
                room = min(standing_budget(self.context) - Addition(blocks).tokens, self.context // 12)
                blocks += within(learned[::-1], room, set(self._plan.blocks))[::-1]
        return blocks

    @property
    def prefix(self) -> str:
        """What the model's reply starts with."""
        lines = [line for line in (self._receipt, *self._notices) if line and self._plain]
        return "".join(f"{NOTICE} {squeeze(line)}\n\n" for line in lines)

    def without_model(self) -> bool:
        """The model has failed. If a fact was saved, its receipt is the whole reply."""
        if self._receipt:
            self._answer(f"{NOTICE} {squeeze(self._receipt)}")
        return bool(self._receipt)

    def finish(self, reply: Json) -> str:
        """Archive the exchange, and give what the reply ends with."""
        if not self._working or not self._prompt:
            return ""
        self._working = False
        store, conversation = self.store, self.conversation
        final = self._plain and not reply.get("tool_calls")
        ending = ""
        try:
            conversation.record(conversation.newest.answered(reply), given(self._plan), archive=not self._command)
            store.ledger.set_memo(conversation.id, "plan", self._plan)
            store.ledger.set_memo(conversation.id, f"report {conversation.row.turn}", self._prompt.report())
        except Exception as error:
            store.home.report(notice := f"This exchange could not be saved: {explain(error)}")
            if final:
                ending = f"\n\n{NOTICE} {squeeze(notice)}"
            else:
                with contextlib.suppress(Exception):
                    store.ledger.add_notice(conversation.id, notice)
        return ending

    def close(self) -> None:
        """After the client has its reply: work that the next turn would otherwise wait for."""
        if "conversation" not in vars(self):
            return
        self.store.ledger.under_way.discard(self.conversation.id)
        if self.conversation.row.recorded and self._prompt:
            with self.store.home.tolerating("Learning"):
                recalled = [excerpt.item for excerpt in self._plan.riders[self.conversation.row.slot].excerpts]
                self.store.learning.after_turn(self.place, self.conversation.newest.ask, recalled)
        with self.store.home.tolerating("Indexing"):
            self.store.library.run(warm_up)
