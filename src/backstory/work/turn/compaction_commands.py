"""Commands for compaction."""

from collections.abc import Generator
from typing import TYPE_CHECKING

from backstory.kinds.archive import Message
from backstory.work.compaction import manual
from backstory.work.compaction.window import Window
from backstory.work.turn.prompt import spoken
from backstory.work.turn.transcript import text_of

if TYPE_CHECKING:
    from backstory.work.turn.turn import Turn


def compact(turn: "Turn", note: str) -> Generator[str, None, str]:
    conversation = turn.conversation
    said = set(spoken(turn.store, conversation))
    parts = [
        manual.Part(exchange.key, exchange.for_archive() if exchange in said else [])
        for exchange in conversation.history
    ]
    greeting = [Message(role="assistant", content=text_of(m)) for m in turn.transcript.lead if m["role"] == "assistant"]
    if parts and greeting:
        parts[0] = manual.Part(parts[0].key, [*greeting, *parts[0].messages])
    earlier = Window(turn.store, conversation, []).compaction
    compacted = yield from manual.compact(
        turn.store, turn.place, turn.transcript.system, parts, note, turn.summarizer(), earlier, turn.place.actor
    )
    if compacted.error:
        return str(compacted)
    resuming = " `/resume` starts a new chat from the summary." if compacted.seed else ""
    return f"{compacted}\n\n`/memories undo` sends the whole chat again.{resuming}"


def resume(turn: "Turn", name: str) -> str:
    path, summary = manual.resume(turn.store, turn.place, name, turn.context)
    return f"Resumed from `{path.name}`. The model now has this summary:\n\n{summary}"


def summary_prompt(turn: "Turn", text: str) -> str:
    if text:
        chosen = "" if text.lower() in ("clear", "default") else text
        turn.choose("Set the chat's summary prompt", summary_prompt=chosen)
    in_force = manual.instruction(turn.store, turn.conversation.id, turn.settings.summary_prompt)
    return f"This chat's summary prompt: {in_force}"
