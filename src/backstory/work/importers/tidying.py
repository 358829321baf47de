"""Makes of another program's copy of a chat what the proxy would have archived."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from backstory.base.entry import mark
from backstory.kinds.archive import Chat, Header, Message, for_storing
from backstory.kinds.kind import space_name
from backstory.work.importers.copies import Copy, Json
from backstory.work.store import Store
from backstory.work.turn import grammar, transcript
from backstory.work.turn.character import implied_space
from backstory.work.turn.choices import load_choices
from backstory.work.turn.identity import CONVINCING_CHARACTERS
from backstory.work.turn.ledger import Row
from backstory.work.turn.transcript import NOTICE, Exchange, text_of

Pause = tuple[float, float]
# Persisting Memories and its kin append to what the user typed, so all from their first mark on is theirs.
_APPENDED = re.compile(
    r"(?<!`)(?:\[BEGINNING OF MEMORIES\]|\[ICID: ?\d+\]|Formatting Instruction:(?=.{0,600}?:End of Instruction)"
    r"|The user asked you to use the persist_seed tool\.|Your message number for this turn is \d+\."
    r"|(?:System: the user is trying to save a memory|ROLEPLAY: SKIP YOUR TURN AND ONLY SAY)\b)",
    re.DOTALL,
)
_PADDING = " " * 12
_PREPENDED = re.compile(
    r"\A(?:You have access to persistent memories|\[memory-plugin\]|<(?:global|chat)_memories\b).*?\n---\n\s*",
    re.DOTALL,
)
_NUMBER_TAG = re.compile(r"\n\*{2,3}message <?\d+>?\*{2,3}\s*\Z", re.IGNORECASE)


def tidy(store: Store, copy: Copy, pauses: Sequence[Pause] | None = None) -> Chat | None:
    """None if it is off the record. With `pauses`, the chat is being followed and may be in the middle of a turn."""
    messages = [_without_residue(message) if copy.local else message for message in _joined(copy.messages)]
    exchanges = transcript.parse({"messages": messages}).exchanges if messages else []
    if copy.local:
        if (spoken := _on_the_record(exchanges, store.settings.compact_trigger)) is None:
            return None
        exchanges = spoken
    if pauses is not None:
        unfinished = [exchange for exchange in exchanges[-1:] if not _is_finished(exchange)]
        exchanges = [e for e in exchanges if e not in unfinished and not _during(e, pauses)]
    id = str(copy.id)
    space = space_name(copy.folder) or implied_space(copy.system, store.settings)
    if not copy.local:
        kept = [message for exchange in exchanges for message in _for_archive(exchange)]
    elif rows := store.ledger.rows(id):
        kept = _reconciled(store, id, rows, exchanges)
        chosen = load_choices(store.home, id).space
        space = chosen if chosen is not None else (store.ledger.memo(id, "space", str) or space)
    else:
        twin, shared = ("", set[str]()) if copy.identified else _twin(store, exchanges)
        if twin and store.chats.is_off(twin):
            return None
        kept = [message for exchange in exchanges if exchange.key not in shared for message in _for_archive(exchange)]
    return Chat(Header(id=id, title=str(copy.title), created=copy.created, space=space), kept)


def _joined(messages: list[Json]) -> list[Json]:
    """Programs log a reply's text and calls one by one; a request holds them in one message."""
    joined: list[Json] = []
    for message in (message for message in messages if message["content"] or message.get("tool_calls")):
        last = joined[-1] if joined else {"role": ""}
        if message["role"] == last["role"] == "assistant" and not (message["content"] and last.get("tool_calls")):
            text = "\n\n".join(filter(None, map(text_of, (last, message))))
            joined[-1] = last | {
                "content": text,
                "tool_calls": last.get("tool_calls", []) + message.get("tool_calls", []),
            }
        else:
            joined.append(message)
    return joined


def _without_residue(message: Json) -> Json:
    if not isinstance(text := message["content"], str):
        return message
    if message["role"] == "assistant":
        notice = text.partition("\n")[0] if text.startswith(NOTICE) else ""  # Parsing takes it away.
        return message | {"content": _NUMBER_TAG.sub("", text).rstrip(), "notice": notice}
    if message["role"] == "user":
        typed, *theirs = _APPENDED.split(_PREPENDED.sub("", text), maxsplit=1)
        if typed.endswith(_PADDING) or (theirs and typed.endswith(".\n")):
            typed = typed.rstrip().removesuffix(".")
        return message | {"content": typed}
    return message


def _is_finished(exchange: Exchange) -> bool:
    last = exchange.messages[-1]
    return last["role"] == "assistant" and not last.get("tool_calls")


def _during(exchange: Exchange, pauses: Sequence[Pause]) -> bool:
    times = (datetime.fromisoformat(m["created"]).timestamp() for m in exchange.messages if pauses and m["created"])
    return any(start <= time < end for time in times for start, end in pauses)


def _on_the_record(exchanges: list[Exchange], trigger: str) -> list[Exchange] | None:
    kept, off, asked_back = [], False, False
    for exchange in exchanges:
        name = command.name if (command := grammar.parse(exchange.ask, trigger)) else ""
        off = {"off": True, "on": False}.get(name, off)
        # Some messages are commands only by their context. Then the whole reply is ours, not just its first line.
        notice = exchange.messages[-1].get("notice", "")
        receipt = bool(notice) and (asked_back or notice.endswith(":") or not exchange.reply)
        asked_back = name in ("save", "delete") or receipt
        if not (off or name or receipt or exchange.ask.startswith("[compact]")):
            kept.append(exchange)
    return None if off else kept


def _for_archive(exchange: Exchange) -> list[Message]:
    first, *rest = exchange.messages
    asked = next(filter(None, (message["created"] for message in exchange.messages)), "")
    return [
        replace(Exchange(exchange.ask, [first]).for_archive()[0], created=asked),
        *(
            replace(answer, created=message["created"] or asked)
            for message in rest
            for answer in Exchange("", [first, message]).for_archive()[1:]
        ),
    ]


def _reconciled(store: Store, id: str, rows: list[Row], exchanges: list[Exchange]) -> list[Message]:
    """Of the turns that the proxy saw, its version counts, and so does its choice not to record one."""
    chat = store.chats.load(id) if store.chats.path(id).exists() else Chat(Header(id=id))
    by_turn: dict[str, list[Message]] = {}
    for message in (*chat.messages, *chat.left):
        by_turn.setdefault(message.turn, []).append(message)
    by_key: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row.left):
        by_key.setdefault(row.key, []).append(row)
    held, kept = {mark(message.content) for message in chat.messages}, []
    for exchange in exchanges:
        if not by_key.get(exchange.key):
            kept += _for_archive(exchange)
        elif (row := by_key[exchange.key].pop(0)).recorded:
            kept += by_turn.get(row.turn, [])
        else:  # Perhaps only because it had been imported before.
            kept += [m for m in _for_archive(exchange) if m.content and mark(for_storing(m).content) in held]
    return kept


def _twin(store: Store, exchanges: list[Exchange]) -> tuple[str, set[str]]:
    """The chat as which the proxy knew this one, and the keys of its turns."""
    sizes = {exchange.key: len(exchange.ask) + len(exchange.reply) for exchange in exchanges}
    shared = Counter[str]()
    for key, size in sizes.items():
        shared.update(dict.fromkeys(store.ledger.chats_with("key", key), size))
    twin = max(shared, key=shared.__getitem__, default="")
    if twin and shared[twin] >= min(CONVINCING_CHARACTERS, sum(sizes.values()) / 2):
        return twin, {row.key for row in store.ledger.rows(twin)}
    return "", set()
