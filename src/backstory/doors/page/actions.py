"""What each button does."""

from collections.abc import Callable
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import JSONResponse

from backstory.base.errors import BackstoryError, NotFound
from backstory.base.history import USER
from backstory.base.text import shorten, well_formed
from backstory.doors.page.visit import LISTS, Visit
from backstory.kinds.frontmatter import split_tags
from backstory.work.browsing import correcting

SETTINGS = {
    *("upstream", "context_tokens", "extract_model", "consolidation_model", "embedder", "recall_tokens"),
    *("auto_inject", "inject_facts", "inject_excerpts", "use_learned", "record", "learn", "auto_compact"),
}
"""Folders, keys and who may connect are changed only in the file."""


class Done(NamedTuple):
    message: str
    go: str = ""
    """What to show next, if not the same again."""
    undoable: bool = True


ACTIONS: dict[str, Callable[[Visit], Done]] = {}


def action(function: Callable[[Visit], Done]) -> Callable[[Visit], Done]:
    ACTIONS[function.__name__.replace("_", "-")] = function
    return function


def respond(request: Request, body: bytes) -> JSONResponse:
    """A refusal is an answer that the page shows beside the form, and so no HTTP error."""
    if not (function := ACTIONS.get(request.path_params["action"])):
        return JSONResponse({"error": "There is no such action. Reload the page."}, 404)
    visit = Visit(request, body)
    try:
        before = _newest_action(visit)
        done, after = function(visit), _newest_action(visit)
    except Exception as error:
        return JSONResponse({"error": well_formed(visit.explained(error))})
    undo = after if done.undoable and after != before else ""
    return JSONResponse({"message": well_formed(shorten(done.message, 300)), "go": done.go, "undo": undo})


def _newest_action(visit: Visit) -> str:
    return next((action.id for action in visit.memory.home.history.actions(USER)), "")


@action
def remember(visit: Visit) -> Done:
    saved = visit.memory.remember(visit["text"])
    return Done(" ".join(map(str, saved)), visit.link(saved[-1].fact.id))


@action
def edit_fact(visit: Visit) -> Done:
    return Done(str(correcting.edit_fact(visit.memory, visit["id"], visit["text"])))


@action
def forget(visit: Visit) -> Done:
    return Done(f"Forgot “{shorten(visit.memory.forget(visit['id']), 80)}”.")


@action
def forget_and_leave(visit: Visit) -> Done:
    return forget(visit)._replace(go=visit.url(LISTS.get(visit["id"].partition(":")[0], "")))


@action
def undo(visit: Visit) -> Done:
    if not visit["id"]:
        raise NotFound("There is nothing to undo.")
    return Done(f"Undone: {visit.memory.undo(id=visit['id']).summary}")


@action
def save_replies(visit: Visit) -> Done:
    if not (numbers := visit.numbers("reply")):
        raise BackstoryError("Tick the replies that you want to save.")
    return Done(str(visit.memory.save(visit["chat"], visit["category"], visit["name"], numbers)).replace("`", ""))


@action
def move_saved(visit: Visit) -> Done:
    new = correcting.move_saved(visit.memory, visit["old"], visit["category"], visit["name"])
    return Done(f"It is now {new}.", visit.link(f"seed:{new}") if visit.asked("follow") else "")


@action
def delete_saved(visit: Visit) -> Done:
    names = visit.memory.delete(visit["pattern"])
    what = names[0] if len(names) == 1 else f"{len(names):,} files"
    return Done(f"Deleted {what}.", visit.url("saved") if visit.asked("follow") else "")


@action
def rename_category(visit: Visit) -> Done:
    new = correcting.rename_category(visit.memory, visit["old"], visit["category"])
    return Done(f"The category is now {new}.", visit.url("saved", category=new))


@action
def inject(visit: Visit) -> Done:
    return Done(f"This chat now gets {', '.join(visit.memory.inject(visit['chat'], visit['pattern']))}.")


@action
def remove(visit: Visit) -> Done:
    visit.memory.remove(visit["chat"], visit["pattern"])
    return Done(f"This chat no longer gets {visit['pattern']}.")


@action
def compact(visit: Visit) -> Done:
    with visit.memory.idle.busy():
        compacted = visit.memory.compact(visit["chat"], visit["note"])
    if compacted.error:
        raise BackstoryError(f"No summary was made, and the chat is unchanged. {compacted.error}")
    return Done(f"Compacted. {compacted.warning}")


@action
def save_note(visit: Visit) -> Done:
    with visit.memory.home.change(USER) as change:
        written = visit.memory.notes.save(visit["id"], visit["text"], visit["version"], change)
    return Done("Saved.", visit.link(written.id))


@action
def new_note(visit: Visit) -> Done:
    notes, title, body, tags = visit.memory.notes, visit["title"], visit["body"], split_tags(visit["tags"])
    with visit.memory.home.change(USER) as change:
        if visit["kind"] == "skill":
            written = notes.write_skill(title, visit["description"], body, change, tags)
        else:
            written = notes.write_note(title, body, change, tags)
        if written.replaced:  # Leaving the block by an error writes nothing.
            raise BackstoryError(f"“{title}” exists already. Edit that one, or choose another name.")
    return Done("Saved.", visit.link(written.id))


@action
def confirm(visit: Visit) -> Done:
    with visit.memory.home.change(USER) as change:
        return Done(f"Confirmed “{visit.memory.learned.confirm(visit['id'], change).text}”.")


@action
def edit_learned(visit: Visit) -> Done:
    with visit.memory.home.change(USER) as change:
        return Done(f"Changed to “{visit.memory.learned.edit(visit['id'], visit['text'], change).text}”.")


@action
def reject(visit: Visit) -> Done:
    with visit.memory.home.change(USER) as change:
        return Done(f"Rejected “{visit.memory.learned.reject(visit['id'], change).text}”. It is not learned again.")


@action
def retry(visit: Visit) -> Done:
    visit.memory.learning.retry()
    visit.memory.idle.wake()
    return Done("They will be tried again once the model is idle.")


@action
def import_history(visit: Visit) -> Done:
    if not (path := visit["path"].strip().strip("\"'")) or "\0" in path:  # Windows copies a path with quotes.
        raise BackstoryError("Give the path of a file, a folder or a zip archive.")
    imported = visit.memory.import_chats(path)
    return Done(imported.summary(), visit.url("status" if imported.skipped else ""), undoable=False)


@action
def choose(visit: Visit) -> Done:
    if (name := visit["name"]) not in SETTINGS:
        raise BackstoryError(f"The setting “{name}” is changed in config.toml.")
    if correcting.choose(visit.memory, name, visit["value"].strip()):
        return Done("Setting saved.")
    source = "the default profile" if visit.profile else f"a flag or BACKSTORY_{name.upper()}"
    return Done(f"Saved, but {source} keeps another value in force.")
