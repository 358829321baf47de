"""One request from start to end: `prepare`, ask the model unless there is an `answer`, `finish`, `close`."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec

from backstory.base.errors import BackstoryError, Cancelled, explain
from backstory.base.model import Stop
from backstory.base.text import squeeze
from backstory.kinds.facts import Saved
from backstory.kinds.kind import Place
from backstory.work.compaction.overflow import Overflow
from backstory.work.compaction.summary import Summarizer
from backstory.work.library import refresh
from backstory.work.recall.recall import anticipate
from backstory.work.store import Store
from backstory.work.turn import commands, grammar, remembering, seed_commands
from backstory.work.turn.assembly import Assembly
from backstory.work.turn.choices import save_choices
from backstory.work.turn.conversation import Caller, Conversation
from backstory.work.turn.plan import Plan
from backstory.work.turn.prompt import asked, given
from backstory.work.turn.transcript import NOTICE, Exchange, Json, Transcript

SMALL = 400
"""Tokens that any model has room for."""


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
        self._command = grammar.parse(transcript.exchanges[-1].ask, self.settings.compact_trigger)
        self._notices: list[str] = []
        self._receipt = ""
        self._assembly: Assembly | None = None
        self._finished: Exchange | None = None
        self._plain = (body.get("response_format") or {"type": "text"}) == {"type": "text"}
        self._overflowed = False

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

    def summarizer(self) -> Summarizer:
        return Summarizer(self.store.server, self.model, self.context, self.settings, self.stop)

    def choose(self, summary: str, **choices: Any) -> None:
        """Change some of the chat's Choices, undoably."""
        with self.store.home.change(self.place.actor, summary) as change:
            chosen = msgspec.structs.replace(self.conversation.choices, **choices)
            save_choices(self.store.home, self.conversation.id, chosen, change)

    def prepare(self) -> Iterator[str]:
        """Yields lines of progress while long work goes on. Whatever fails, the chat gets a reply."""
        return self._guarded(self._prepare())

    def _guarded(self, work: Iterator[str]) -> Iterator[str]:
        try:
            yield from (f"{NOTICE} {line}\n\n" for line in work if self._plain)
        except Cancelled:
            pass
        except Exception as error:
            self.store.home.report(f"A turn failed: {explain(error)}", not isinstance(error, BackstoryError | OSError))
            self._assembly = None
            if self._command and not self._receipt:
                self.answer = f"{NOTICE} That did not work: {explain(error)}"
            else:
                self._notices.append(f"This turn goes without memory and is not saved: {explain(error)}")

    def _prepare(self) -> Iterator[str]:
        if self.settings.recalls and not self._command:
            with self.store.home.tolerating("Recall"):
                anticipate(self.store.library.as_it_stands, *asked(self.transcript.exchanges))
        conversation = self.conversation
        conversation.adopt_history(lambda: given(self._plan))
        # A client may start the model's reply for it, which is not yet a turn under way.
        if not (conversation.newest.begun and (conversation.first_attempt or conversation.newest.calls_tools)):
            self._command = self._command or seed_commands.implied(self)
            yield from self._carry_out(self._command) if self._command else ()
        if self.answer is not None:
            return
        self.store.server.last_model = self.model
        self._assembly = Assembly(self.store, conversation, self.transcript, self.request, self._plan)
        yield from self._assemble(self._assembly)
        self._notices += self.store.ledger.take_notices(conversation.id) if self._plain else []

    def _assemble(self, assembly: Assembly) -> Iterator[str]:
        certain = self._overflowed or self.store.server.knows_context(self.model)
        yield from assembly.build(self.summarizer(), self.caller.seeds, certain)
        self._notices += [notice for notice in assembly.notices if notice not in self._notices]
        self.request = self.request | {"messages": assembly.messages}

    def _carry_out(self, command: grammar.Command) -> Iterator[str]:
        conversation, row = self.conversation, self.conversation.row
        before, first = conversation.choices, conversation.first_attempt
        try:
            if command.name == "remember":
                self._remember(command, first.saved if first else [])
                return
            if first and first.removed:
                reply = "That was done the first time. Send it as a new message to do it again."
            else:
                result = commands.run(self, command)
                reply = result if isinstance(result, str) else (yield from result)
            row.removed = command.name in ("undo", "forget", "delete") and not (row.listing or row.pending)
        except (BackstoryError, OSError) as error:
            reply = f"{'Not saved: ' if command.name in ('remember', 'save') else ''}{explain(error)}"
        row.command, row.before = True, before if conversation.choices != before else first.before if first else None
        self._answer(f"{NOTICE} {reply}")

    def _remember(self, command: grammar.Command, saved_before: list[str]) -> None:
        conversation, row = self.conversation, self.conversation.row
        known = [Saved(fact, [], new=True) for fact in self.store.facts.visible(self.place) if fact.id in saved_before]
        saved = known or remembering.remember(
            self.store, command.argument, command.scope, self.place, self.model, self.stop
        )
        self._receipt, row.saved = remembering.receipt(saved), [item.fact.id for item in saved]
        row.before = conversation.choices if any(item.fact.scope == "chat" for item in saved) else None
        conversation.name()
        if not self._plain:
            self.store.ledger.add_notice(conversation.id, self._receipt)

    def _answer(self, text: str) -> None:
        self.answer = text
        with self.store.home.tolerating("Noting a command"):
            exchange = self.conversation.newest.answered({"role": "assistant", "content": text})
            self.conversation.record(exchange, {}, archive=False)

    @property
    def may_shrink(self) -> bool:
        """A request that is far from the context was refused for another reason, whatever the server's words."""
        return bool(
            self._assembly and self.settings.auto_compact and not self._overflowed and self._assembly.weight > SMALL
        )

    @property
    def crowded(self) -> bool:
        """So full that an empty reply is likely the server's way of saying so."""
        return bool(self._assembly and self._assembly.weight > self.context // 2)

    def shrink(self, overflow: Overflow) -> Iterator[str]:
        """The server refused the request as too long: build a shorter one, and learn from it for later turns."""
        assembly, self._overflowed = self._assembly, True
        assert assembly
        if overflow.context:
            self.context = self.store.server.refused_beyond[self.model] = overflow.context
        assembly.shrink(overflow)
        return self._guarded(self._assemble(assembly))

    @property
    def prefix(self) -> str:
        """What the model's reply starts with."""
        lines = [line for line in (self._receipt, *self._notices) if line and self._plain]
        return "".join(f"{NOTICE} {squeeze(line)}\n\n" for line in lines)

    @property
    def too_long(self) -> str:
        """Set if no compaction could make the request fit."""
        return self._assembly.too_long if self._assembly else ""

    def without_model(self) -> bool:
        """The model has failed. If a fact was saved, its receipt is the whole reply."""
        if self._receipt:
            self._answer(f"{NOTICE} {squeeze(self._receipt)}")
        return bool(self._receipt)

    def finish(self, reply: Json) -> str:
        """Archive the exchange, once, and give what the reply ends with."""
        if self._finished or not (self._assembly and self._assembly.prompt):
            return ""
        store, conversation = self.store, self.conversation
        exchange = self._finished = conversation.newest.answered(reply)
        text = exchange.reply
        is_prose = self._plain and not reply.get("tool_calls") and not (text[:1] in "{[" and text[-1:] in "]}")
        ending = f"\n\n***message {exchange.number}***" if is_prose and self.settings.number_replies else ""
        try:
            conversation.record(exchange, given(self._plan), archive=not self._command)
            store.ledger.set_memo(conversation.id, "plan", self._plan)
            store.ledger.set_memo(
                conversation.id, f"report {conversation.row.turn}", self._assembly.prompt.report(self.context)
            )
        except Exception as error:
            store.home.report(notice := f"This exchange could not be saved: {explain(error)}")
            if is_prose:
                return f"{ending}\n\n{NOTICE} {squeeze(notice)}"
            with contextlib.suppress(Exception):
                store.ledger.add_notice(conversation.id, notice)
        # Now, so that the next turn need not. The vectors can wait for the watcher, or for a search that needs them.
        with store.home.tolerating("Indexing"):
            store.library.run(refresh)
        return ending

    def close(self) -> None:
        """After the client has its reply: work that nobody should wait for."""
        if "conversation" not in vars(self):
            return
        conversation, tolerating = self.conversation, self.store.home.tolerating
        conversation.release()
        if conversation.row.recorded:
            with tolerating("Learning"):
                recalled = [excerpt.item for excerpt in self._plan.riders[conversation.row.slot].excerpts]
                self.store.learning.after_turn(self.place, conversation.newest.ask, recalled)
        if self._assembly and self._finished and not conversation.row.open:
            with tolerating("Preparing a summary"):
                self._assembly.prepare_next(self._finished, self.summarizer())
