"""Commands for saved exchanges."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from backstory.base.errors import BackstoryError, NotFound
from backstory.base.text import BYTES_PER_TOKEN, counted, shorten, terms
from backstory.kinds.seed_table import Row, frequent_words
from backstory.kinds.seeds import COMPACTED, Seed
from backstory.work.seeds import grammar as forms
from backstory.work.seeds import saving, selection
from backstory.work.turn import grammar
from backstory.work.turn.grammar import Command

if TYPE_CHECKING:
    from backstory.work.turn.turn import Turn

PAGE = 50
_YES = re.compile(r"(?:y|yes|yes please|confirm|delete(?: it| them)?)\W*", re.IGNORECASE)
_NO = re.compile(r"(?:n|no|cancel|stop)\W*", re.IGNORECASE)
_SMALL_TALK = re.compile(r"hi|hello|hey|ok(?:ay)?|thanks?|thx|yes|continue|bye", re.IGNORECASE)


def implied(turn: "Turn") -> Command | None:
    """A message that is a command only because of what came before it, or of what is saved."""
    text, pending = turn.conversation.newest.ask, _pending(turn)
    if pending and _NO.fullmatch(text):
        return Command("exit")
    if "delete" in pending and _YES.fullmatch(text):
        return Command("delete", f"{pending['delete']} --confirm")
    if "save" in pending and _answered(turn, text):
        return Command("save", text)
    if match := forms.PERHAPS_FETCH.fullmatch(text):
        for name in (match[1].split(" ", fillers)[-1] for fillers in range(5)):
            if selection.selected(turn.store, [name])[0]:
                return Command("inject", name)
    if (match := forms.PERHAPS_FIND.fullmatch(text)) and turn.store.search(match[1], ["seed"], 1):
        return Command("find", match[1])
    return None


def _pending(turn: "Turn") -> dict[str, object]:
    rows = turn.conversation.earlier_rows
    return rows[-1].pending if rows else {}


def _answered(turn: "Turn", text: str) -> forms.Save | None:
    """The pending save with what this message adds to it."""
    pending = msgspec.convert(_pending(turn)["save"], forms.Save)
    fields = forms.parse_fields(text) if len(text) < 500 and not text.endswith("?") else None
    word = text.strip(" .`\"'")
    # An unrelated message of one or two words is told from an answer by its capital or its mark.
    is_word = re.fullmatch(r"[\w-]{1,30}(?: [\w-]{1,30})?", text) and not text[0].isupper() and len(word.encode()) < 40
    is_word = is_word and len(terms(word)) >= len(word.split()) and not _SMALL_TALK.fullmatch(word)
    if not fields and (is_word or word in turn.store.seeds.categories()):
        fields = {"name" if pending.category else "category": word}
    return replace(pending, **fields) if fields else None


def replies(turn: "Turn") -> list[saving.Reply]:
    conversation, trigger = turn.conversation, turn.settings.compact_trigger
    return [
        saving.Reply(exchange.number, exchange.ask, exchange.reply)
        for exchange in conversation.history
        if exchange.reply and not conversation.rows[exchange].command and not grammar.parse(exchange.ask, trigger)
    ]


def save(turn: "Turn", text: str) -> str:
    wanted = forms.parse_save(text) or ("save" in _pending(turn) and _answered(turn, text))
    if not (wanted := wanted or forms.parse_save(f"save memory {text}")):
        raise BackstoryError("Give one reply or one range, as in `save memory 2-5; category cats; name diet`.")
    known = replies(turn)
    if wanted.first is None and known:
        wanted = replace(wanted, first=known[-1].number, last=known[-1].number)
    seeds = saving.chosen(known, range(wanted.first or 0, (wanted.last or 0) + 1))
    if wanted.category and wanted.name:
        return str(saving.save(turn.store, seeds, wanted.category, wanted.name, turn.place))
    turn.conversation.row.pending = {"save": msgspec.to_builtins(wanted)}
    return _ask_for_rest(turn, wanted, seeds)


def _ask_for_rest(turn: "Turn", wanted: forms.Save, seeds: Sequence[Seed]) -> str:
    words = frequent_words(seeds) or ["general"]
    near = [hit.title[:-5].split("/") for hit in turn.store.search(seeds[0].direct_input, ["seed"], 3)]
    categories = [category for category, _ in near] + turn.store.seeds.categories()[:6] + words[:1]
    names = [name for category, name in near if category == wanted.category] + ["-".join(words[:2])]
    missing = {"category": categories, "name": names}
    missing = {field: list(dict.fromkeys(values)) for field, values in missing.items() if not getattr(wanted, field)}
    example = "; ".join(f"{field} {values[0]}" for field, values in missing.items())
    ideas = "".join(f"\n- {field.capitalize()} suggestions: {', '.join(values)}" for field, values in missing.items())
    return f"Which {' and '.join(missing)}? Reply like `{example}`, or `exit save memory`.\n{ideas}"


def cancel(turn: "Turn", argument: str) -> str:
    return "Cancelled. Nothing was changed." if _pending(turn) else "No save was under way."


def messages(turn: "Turn", argument: str) -> str:
    lines = [f"- **{reply.number}** {shorten(reply.ask, 60)} → {shorten(reply.text, 80)}" for reply in replies(turn)]
    return "Replies, for `save memory N`:\n\n" + "\n".join(lines) if lines else "This chat has no reply yet."


def _patterns(turn: "Turn", argument: str) -> list[str]:
    """A name may hold commas and spaces, so the whole is tried first."""
    several = [part.strip() for part in re.split(r"[,;\n]|(?<=\.json)\s", argument) if part.strip()]
    whole = len(re.findall(r"\.json", argument)) < 2 and selection.selected(turn.store, [argument])[0]
    return [argument] if whole else several


def inject(turn: "Turn", argument: str) -> str:
    store, conversation = turn.store, turn.conversation
    if not argument:
        names = selection.selected(store, (*conversation.choices.seeds, *turn.caller.seeds))[0]
        return f"Injected: {_names(names) or 'nothing'}. `/memories inject cats/diet` adds a file, `cats/*` a category."
    names = selection.inject(store, conversation.id, _patterns(turn, argument), turn.place.actor)
    injected = selection.selected(store, conversation.choices.seeds)[0]
    receipt = f"Injected {_names(names)}, until `/memories remove`."
    if sum((store.seeds.folder / name).stat().st_size for name in injected) // BYTES_PER_TOKEN > turn.context // 2:
        return f"{receipt} That is more than fits the context, so it is cut to the most relevant exchanges."
    return receipt


def remove(turn: "Turn", argument: str) -> str:
    patterns = [] if argument.lower() in ("", "all", "*") else _patterns(turn, argument)
    names = selection.remove(turn.store, turn.conversation.id, patterns, turn.place.actor)
    kept = selection.selected(turn.store, turn.caller.seeds)[0]
    receipt = f"Removed {_names(names)} from this chat's prompt." if names else "That is not injected in this chat."
    return f"{receipt} Your client's settings still inject {_names(kept)}." if kept else receipt


def _names(names: Sequence[str]) -> str:
    more = f" and {len(names) - PAGE:,} more" if len(names) > PAGE else ""
    return ", ".join(f"`{name}`" for name in names[:PAGE]) + more


def delete(turn: "Turn", argument: str) -> str:
    """A whole category asks first."""
    pattern = argument.removesuffix("--confirm").strip()
    names = turn.store.seeds.select(pattern)
    if pattern == argument and (len(names) > 1 or "*" in pattern or "/" not in pattern):
        turn.conversation.row.pending = {"delete": pattern}
        return f"Delete {counted(len(names), 'saved file')}: {_names(names)}? Reply `yes` to confirm."
    saving.delete(turn.store, names, turn.place)
    return f"Deleted {_names(names)}. `/memories undo` takes that back."


def listing(turn: "Turn") -> str:
    turn.conversation.row.pending = _pending(turn)  # Looking at what there is does not end a save.
    names = turn.store.seeds.all()
    return f"Saved exchanges: {_names(names)}" if names else ""


def compactions(turn: "Turn", argument: str) -> str:
    return f"Compactions of the old plugin: {_names(turn.store.seeds.all(COMPACTED)) or 'none'}."


def table(turn: "Turn", argument: str) -> str:
    match = re.fullmatch(r"(.*?)\s*(?:\bpage (\d{1,6}))?", argument, re.DOTALL)
    part, page = (match[1], max(1, int(match[2] or 1))) if match else (argument, 1)
    rows, total = turn.store.seeds.table(part, (page - 1) * PAGE, PAGE)
    if not rows:
        raise NotFound("The table of memories has nothing there. `save memory` saves a reply.")
    onward = f"{part} page {page + 1}".strip()
    more = f"\n\n{total:,} files in all. `/memories table {onward}` goes on." if total > page * PAGE else ""
    return "Table of memories:\n\n| File | Keywords | Summary |\n|---|---|---|\n" + "\n".join(map(_row, rows)) + more


def _row(row: Row) -> str:
    cells = (f"`{row.name}`", ", ".join(row.keywords), row.problem or row.summary)
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
