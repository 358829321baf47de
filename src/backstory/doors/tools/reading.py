"""Tools that only read. Their docstrings are what models read, and every character costs each request."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Literal

import msgspec

from backstory.base.errors import BackstoryError, NotFound
from backstory.base.text import shorten
from backstory.kinds.notes import Note
from backstory.work.recall.results import Hit
from backstory.work.view import View

PAGE_CHARACTERS = 6000
"""About 1,500 tokens, which leaves room in the smallest contexts."""
ROWS = 20
FAR_DOWN = 40
"""Lines. A hit further down says where it is."""
_LISTS = {"facts": "fact", "table": "seed", "notes": "note", "skills": "skill", "chats": "chat", "learned": "learned"}


def recall(
    view: View,
    query: str,
    kind: Literal["note", "skill", "fact", "chat", "seed", "learned"] | None = None,
    exact: bool = False,
) -> str:
    """Search memory: notes, skills, facts, earlier chats and saved exchanges (seed). Use it when the user refers to
    something from before, or a saved procedure may help. Gives ids and 0-100 scores, no bodies: then call read.
    exact: find this very text, with line numbers.
    """
    if not query.strip():
        raise BackstoryError("query is empty. Give words to search for, or call browse to see what there is.")
    caveat = "" if view.is_complete else "\n[Files are still being indexed. Search again later for more.]"
    return (_exactly if exact else _search)(view, query, [kind] if kind else []) + caveat


def _search(view: View, query: str, kinds: Sequence[str]) -> str:
    store = view.store
    if hits := store.search(query, kinds, store.settings.max_results, place=view.place):
        return msgspec.json.encode([_metadata(hit) for hit in hits]).decode()
    return "Nothing found. Try other words, or call browse."


def _metadata(hit: Hit) -> dict[str, object]:
    about = {"description": hit.description} if hit.description else {"excerpt": hit.excerpt}
    where = {"line": hit.line} if hit.kind != "chat" and hit.line > FAR_DOWN else {}
    names = {"id": hit.id, "kind": hit.kind, "title": hit.title, "tags": hit.tags}
    return {**names, **about, "date": hit.date, "score": hit.score, **where}


def _exactly(view: View, text: str, kinds: Sequence[str]) -> str:
    matches = list(islice(view.find(text.replace("\r\n", "\n"), kinds), ROWS + 1))
    rows = [f"{m.id} line {m.line}: {shorten(m.text[m.column - 60 if m.column > 100 else 0 :], 200)}" for m in matches]
    if len(rows) > ROWS:
        rows[ROWS] = "[There are more. Give a longer text, or a kind.]"
    return "\n".join(rows) or "Nothing holds this text. Try a shorter one, or leave out exact."


def read(view: View, filename: str, line: int = 0, column: int = 1) -> str:
    """Read one item. filename: an id from recall or browse, or skill-name/path for a skill's file. A long item comes
    in pages: line is where to start.
    """
    shown = view.show(filename)
    first, total = line if line > 0 else shown.start, len(shown.lines)
    if first > total:
        raise BackstoryError(f"{shown.id} has only {total} lines.")
    skipped = max(0, column - 1)
    text = "\n".join([shown.lines[first - 1][skipped:], *shown.lines[first : first + PAGE_CHARACTERS]])
    if shown.id.startswith("learned:"):
        view.store.learning.used([shown.id])
    if len(text) <= PAGE_CHARACTERS:
        return text if first == 1 else f"{text}\n[Lines {first}-{total} of {total}.]"
    if (end := text.rfind("\n", 0, PAGE_CHARACTERS + 1)) < 0:
        onward = f"line={first}, column={skipped + PAGE_CHARACTERS + 1}"
        return f"{text[:PAGE_CHARACTERS]}\n[Part of line {first} of {total}. For more, read with {onward}.]"
    last = first + text.count("\n", 0, end)
    return f"{text[:end]}\n[Lines {first}-{last} of {total}. For more, read with line={last + 1}.]"


def browse(view: View, what: str = "", page: int = 1) -> str:
    """List memory. what: facts, table (all saved exchanges), a category of that table, notes, skills, chats, learned,
    or a folder of notes. Leave it out for an overview.
    """
    page = max(1, page)
    rows, total = _page(view, what.strip(), (page - 1) * ROWS)
    if page > (pages := max(1, math.ceil(total / ROWS))):
        raise BackstoryError(f"The last page is {pages}.")
    more = [f"[Page {page} of {pages}. For more, browse with page={page + 1}.]"] if page < pages else []
    return "\n".join([*rows, *more]) or "Nothing is saved here yet."


def _page(view: View, what: str, start: int) -> tuple[list[str], int]:
    """Its rows, and the number of rows on all pages."""
    if (kind := what.lower().removesuffix("s")) in ("chat", "learned"):
        total = view.counts()[kind]
        entries = view.items(kind, start, ROWS) if start < total else []
        return [_row(entry.item, view.title(entry), entry.date[:10]) for entry in entries], total
    rows = _listing(view, what)
    return rows[start : start + ROWS], len(rows)


def _listing(view: View, what: str) -> list[str]:
    store = view.store
    match what.lower().removesuffix("s"):
        case "" if not what:
            counts = view.counts()
            rows = [f"{name}: {counts[kind]}" for name, kind in _LISTS.items()]
            return rows + [f"category {name}: {len(store.seeds.all(name))}" for name in store.seeds.categories()]
        case "fact":
            facts = (fact for fact in store.facts.visible(view.place) if not fact.overridden)
            return [f"{fact.id} ({fact.scope}) {shorten(fact.text, 300)}" for fact in facts]
        case "table" | "seed" | "table of memorie":
            return _table(view, "")
        case "note":
            return _folder(store.notes.all(), "")
        case "skill":
            return [_note_row(note) for note in store.notes.all() if note.kind == "skill"]
    return _inside(view, what)


def _inside(view: View, what: str) -> list[str]:
    """A category and a folder may share a name; then both are listed."""
    notes, name = view.store.notes, what.replace("\\", "/").strip("/")
    key = name.removeprefix("note:").removeprefix("skill:")
    rows = _folder(notes.all(), key if key.endswith(":") else f"{key}/")
    if (id := notes.resolve(key)) and id.startswith("skill:"):
        rows += [id, *notes.companions(id)]
    try:
        return _table(view, name) + rows
    except NotFound:
        if rows:
            return rows
    raise NotFound(f"There is no category or folder “{what}”. Call browse with no arguments for an overview.")


def _table(view: View, category: str) -> list[str]:
    rows, _ = view.store.seeds.table(category)
    return [_row(f"seed:{row.name}", ", ".join(row.keywords), row.problem or row.summary) for row in rows]


def _folder(notes: Sequence[Note], folder: str) -> list[str]:
    """Its subfolders, each with the number of notes below it, then its own notes."""
    rows, subfolders = [], Counter[str]()
    separator = re.compile("/" if folder else "[/:]")  # At the top, a colon ends the name of a read-only folder.
    for note in notes:
        if (key := note.id.partition(":")[2]).startswith(folder):
            if match := separator.search(key, len(folder)):
                subfolders[key[: match.end()]] += 1
            else:
                rows.append(_note_row(note))
    return [*(f"folder {name} ({count})" for name, count in subfolders.items()), *rows]


def _note_row(note: Note) -> str:
    return _row(note.id, note.title, ", ".join(note.tags), note.description)


def _row(id: str, *cells: str) -> str:
    return " | ".join([id, *(shorten(cell, 160) for cell in cells if cell)])
