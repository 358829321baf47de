"""Takes what was purged out of a chat's summaries and transcripts."""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from backstory.base.files import read_text
from backstory.base.home import Change
from backstory.base.text import sentences
from backstory.work.compaction import exports
from backstory.work.compaction.window import MEMO, Automatic
from backstory.work.store import Store
from backstory.work.turn.choices import Choices, Compaction, load_choices, save_choices


def files_of(store: Store, chat: str) -> Iterator[Path]:
    """All that `/compact` has written for a chat. The user may have deleted some."""
    for name in store.ledger.memos(chat, "export ", str):
        yield from (transcript := store.home.root / name, exports.seed_path(transcript))


def erase(store: Store, chat: str, tells: Callable[[str], bool], change: Change) -> None:
    """Each sentence that `tells` goes."""

    def from_text(text: str) -> str:
        return "".join(s[len(s.rstrip("\n")) :] if tells(s) else s for s in sentences(text))

    def from_summary(compaction: Compaction | None) -> Compaction | None:
        return compaction and replace(compaction, summary=from_text(compaction.summary))

    def from_choices(choices: Choices) -> Choices:
        return replace(choices, compaction=from_summary(choices.compaction), resumed=from_summary(choices.resumed))

    for path in filter(Path.exists, files_of(store, chat)):
        if (kept := from_text(text := read_text(path))) != text:
            change.write(path, kept)
    choices, ledger = load_choices(store.home, chat), store.ledger
    if choices.compaction or choices.resumed:
        save_choices(store.home, chat, from_choices(choices), change)
    ledger.save(chat, [replace(row, before=from_choices(row.before)) for row in ledger.rows(chat) if row.before])
    if automatic := ledger.memo(chat, MEMO, Automatic):
        automatic.active, automatic.prepared = from_summary(automatic.active), from_summary(automatic.prepared)
        ledger.set_memo(chat, MEMO, automatic, durable=store.settings.record and not choices.off)
