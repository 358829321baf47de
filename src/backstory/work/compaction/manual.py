"""`/compact` and `/resume`."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from backstory.base.errors import BackstoryError, Cancelled, ModelError, NotFound
from backstory.base.history import USER
from backstory.base.model import Stop
from backstory.base.text import BYTES_PER_TOKEN, clip
from backstory.kinds.archive import Message, now
from backstory.kinds.kind import OUTSIDE, Place
from backstory.work.compaction import exports
from backstory.work.compaction.summary import HAND_OFF, Summarizer, as_text
from backstory.work.store import Store
from backstory.work.turn.choices import Compaction, load_choices, save_choices

KEPT_TURNS = 2


@dataclass(frozen=True)
class Part:
    """One turn of the chat to compact."""

    key: str
    messages: Sequence[Message]
    """Empty for a command."""


@dataclass
class Compacted:
    transcript: Path
    seed: Path | None = None
    summary: str = ""
    warning: str = ""
    error: str = ""
    """Why there is no summary."""

    def __str__(self) -> str:
        head = f"No summary was made, and the chat is unchanged. {self.error}" if self.error else "Compacted."
        files = f"- Transcript: `{self.transcript}`" + (f"\n- Summary: `{self.seed}`" if self.seed else "")
        return "\n\n".join(filter(None, [f"{head} {self.warning}".strip(), files, self.summary]))


def instruction(store: Store, chat: str, default: str, note: str = "") -> str:
    focus = f" Pay most attention to this: {note}" if note else ""
    return (load_choices(store.home, chat).summary_prompt or default or HAND_OFF) + focus


def compact(
    store: Store,
    place: Place,
    system: str,
    parts: Sequence[Part],
    note: str,
    summarizer: Summarizer,
    earlier: Compaction,
    actor: str,
) -> Generator[str, None, Compacted]:
    """Yields progress. `earlier` is the summary that the first parts already have."""
    chat, settings = place.chat or "", summarizer.settings
    if not (messages := [message for part in parts for message in part.messages]):
        raise BackstoryError("There is nothing to compact yet.")
    transcript, warning = exports.write_transcript(store.home, system, messages, note)
    store.ledger.set_memo(chat, f"export {transcript.name}", store.home.history.name(transcript))
    result, keys = Compacted(transcript, warning=warning), [part.key for part in parts]
    known = store.forgotten.purify(earlier.summary, earlier.made)
    if settings.summarize:
        texts = [as_text(part.messages) for part in parts[earlier.summarized(keys) :] if part.messages]
        try:
            asked = instruction(store, chat, settings.summary_prompt, note)
            result.summary = yield from summarizer.summarize(texts, asked, known)
        except Cancelled:
            raise
        except ModelError as error:
            result.error = str(error)
            return result
        result.seed = exports.write_seed(store.home, transcript, result.summary)
        store.ledger.set_memo("", f"origin of {result.seed.name}", place)
    spoken = [position for position, part in enumerate(parts) if part.messages]
    kept = min(KEPT_TURNS, settings.keep_last_turns, len(spoken) // 2)
    compaction = Compaction(result.summary or known, tuple(keys), len(keys) - spoken[-kept] if kept else 0, made=now())
    with store.home.change(actor, "Compact the chat") as change:
        save_choices(store.home, chat, replace(load_choices(store.home, chat), compaction=compaction), change)
    return result


def compact_archived(store: Store, chat: str, note: str, progress: Callable[[str], object]) -> Compacted:
    place, parts, model = Place(chat, store.chats.load(chat).header.space), _archived_parts(store, chat), ""
    with contextlib.suppress(ModelError):  # The transcript is written all the same.
        model = store.server.current_model(may_load=True)
    summarizer = Summarizer(store.server, model, store.server.context(model), store.settings, Stop())
    choices = load_choices(store.home, chat)
    is_valid = choices.compaction and choices.compaction.covered([part.key for part in parts])
    earlier = (choices.compaction if is_valid else choices.resumed) or Compaction()
    steps = compact(store, place, "", parts, note, summarizer, earlier, USER)
    while True:
        try:
            progress(next(steps))
        except StopIteration as end:
            compacted: Compacted = end.value
            return compacted


def _archived_parts(store: Store, chat: str) -> list[Part]:
    """Under the keys by which the proxy knows them, so that the chat is compacted in place if it goes on."""
    turns: dict[str, list[Message]] = {}
    for message in store.chats.load(chat).messages:
        turns.setdefault(message.turn, []).append(message)
    rows = [row for row in store.ledger.rows(chat) if not row.left]
    if turns.keys() <= {row.turn for row in rows}:
        return [Part(row.key, turns.get(row.turn, [])) for row in rows]
    return [Part(turn, messages) for turn, messages in turns.items()]


def resume(store: Store, place: Place, name: str, context: int) -> tuple[Path, str]:
    """The chat also joins the summary's space, where the turns that it stands for can be recalled."""
    chat = place.chat or ""
    origins = {
        path: store.ledger.memo("", f"origin of {path.name}", Place) or OUTSIDE
        for path in exports.seeds(store.home, name)
    }
    path = next((path for path, origin in origins.items() if name or _is_open_to(store, origin, place)), None)
    if not path:
        raise NotFound("No chat of this space that is on the record has a summary. `/resume NAME` takes any.")
    written = datetime.fromtimestamp(path.stat().st_mtime).astimezone().isoformat()
    if not (summary := clip(store.forgotten.purify(exports.read_seed(path), written), context // 4 * BYTES_PER_TOKEN)):
        raise BackstoryError(f"{path} is empty.")
    with store.home.change(place.actor, f"Resume from {path.name}") as change:
        choices = replace(load_choices(store.home, chat), compaction=None, resumed=Compaction(summary, made=now()))
        if origins[path].space and not place.space:
            choices = replace(choices, space=origins[path].space)
        save_choices(store.home, chat, choices, change)
    return path, summary


def _is_open_to(store: Store, origin: Place, place: Place) -> bool:
    withdrawn = origin.chat and (store.chats.is_off(origin.chat) or f"chat:{origin.chat}" in store.forgotten)
    return not withdrawn and place.space in ("", origin.space)
