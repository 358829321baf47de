"""What each address shows."""

from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse

from backstory.base.errors import BackstoryError, NotFound
from backstory.doors.page.markup import render
from backstory.doors.page.visit import LISTS, Visit
from backstory.kinds import frontmatter
from backstory.work.browsing import finding, listings
from backstory.work.browsing.paging import page_from, page_of
from backstory.work.browsing.reading import read_chat
from backstory.work.importers import report

Shown = tuple[str, dict[str, Any]]
"""A template, and what it is given."""
LATELY = 5
PATIENCE_SECONDS = 0.3


def respond(request: Request) -> HTMLResponse:
    visit, status = Visit(request), 200
    try:
        template, values = VIEWS[visit.view](visit)
    except Exception as error:
        status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, BackstoryError) else 500
        template, values = "problem", {"message": visit.explained(error), "missing": status == 404}
    return HTMLResponse(render(template, visit=visit, **values).encode(errors="replace"), status)


def search(visit: Visit) -> Shown:
    memory, typed = visit.memory, visit.asked("q")
    if typed.strip():
        kinds = [kind for kind, listed in LISTS.items() if listed == visit.asked("in")]
        return "search", {"found": finding.find(memory, typed, kinds, visit.page)}
    scanning = _is_scanning(visit)
    if not (counts := listings.counts(memory)) and not scanning:
        return start(visit)
    chats, items = listings.chats(memory, 1).items, listings.learned(memory, "", 1).items
    lately = {"chats": chats[:LATELY], "items": items[:LATELY]}
    return "search", {"found": None, "counts": counts, "scanning": scanning, **lately}


def _is_scanning(visit: Visit) -> bool:
    """Just after the server has started, the index may lack files."""
    return not visit.memory.library.settle(PATIENCE_SECONDS)


def start(visit: Visit) -> Shown:
    return "start", {"job": report.latest(visit.memory.home, "import")}


def facts(visit: Visit) -> Shown:
    return "facts", {"page": listings.facts(visit.memory, visit.asked("scope"), visit.page, visit.asked("at"))}


def saved(visit: Visit) -> Shown:
    categories = listings.categories(visit.memory)
    category = visit.asked("category") if visit.asked("category") in categories else ""
    page = listings.saved(visit.memory, category, visit.page)
    return "saved", {"page": page, "categories": categories, "category": category}


def notes(visit: Visit) -> Shown:
    kind, tag = visit.asked("kind"), visit.asked("tag")
    chosen = [note for note in visit.memory.notes.all() if kind in ("", note.kind) and tag in ("", *note.tags)]
    return "notes", {"page": page_of(sorted(chosen, key=lambda note: note.title.casefold()), visit.page)}


def chats(visit: Visit) -> Shown:
    return "chats", {"scanning": _is_scanning(visit), "page": listings.chats(visit.memory, visit.page)}


def learned(visit: Visit) -> Shown:
    page = listings.learned(visit.memory, visit.asked("state"), visit.page, visit.asked("at"))
    return "learned", {"page": page, "settings": visit.memory.settings}


def item(visit: Visit) -> Shown:
    memory = visit.memory
    try:
        kind, key = memory.locate(visit.asked("id"))
    except NotFound as error:
        raise NotFound("It may have been forgotten, renamed or moved. History shows what changed.") from error
    if kind is memory.chats:
        id, message = memory.chats.locate(key)
        reading = read_chat(memory, id, visit.page, 0 if visit.asked("page") else message)
        return "chat", reading._asdict() | {"here": message, "categories": listings.categories(memory)}
    if kind is memory.seeds:
        page, row = page_of(memory.seeds.load(key), visit.page), memory.seeds.row(key)
        return "seed", {"page": page, "row": row, "categories": listings.categories(memory)}
    if kind is memory.notes:
        return _note(visit, memory.notes.resolve(key) or key)
    return "file", {"id": kind.resolve(key), "title": key, "text": kind.read(key)}


def _note(visit: Visit, id: str) -> Shown:
    notes = visit.memory.notes
    opened, found = notes.open(id), notes.get(id)
    note, skill = (found, None) if found.id == id else (None, found)
    body = frontmatter.split(opened.text)[1] if note else opened.text
    return "note", {
        "id": id,
        "note": note,
        "skill": skill,
        "opened": opened,
        "body": body,
        "files": notes.companions(id),
    }


def history(visit: Visit) -> Shown:
    page = page_from(visit.memory.home.history.actions(), visit.page)
    return "history", {"page": page, "titles": listings.chat_titles(visit.memory, (a.actor for a in page.items))}


def status(visit: Visit) -> Shown:
    memory, scanning = visit.memory, _is_scanning(visit)
    found, failures = memory.status(), memory.learning.failures()
    return "status", {
        "scanning": scanning,
        "status": found,
        # Failures have a list of their own.
        "learning": [line for line in found.learning if not any(str(failure) in line for failure in failures)],
        "settings": memory.settings,
        "knows_context": memory.server.knows_context(memory.server.last_model),
        "job": report.latest(memory.home, "import"),
        "following": report.latest(memory.home, "following"),
        "failures": failures,
        "titles": listings.chat_titles(memory, (failure.job for failure in failures[:LATELY])),
    }


def settings(visit: Visit) -> Shown:
    memory = visit.memory
    try:
        models = memory.server.models()
    except BackstoryError:
        models = []
    return "settings", {"settings": memory.settings, "models": models, "config": memory.home.config}


VIEWS: dict[str, Callable[[Visit], Shown]] = {"": search} | {
    view.__name__: view for view in (start, facts, saved, notes, chats, learned, item, history, status, settings)
}
