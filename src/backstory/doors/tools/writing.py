"""Tools that change memory. Their docstrings are what models read, and every character costs each request."""

from typing import Literal

from backstory.base.errors import BackstoryError
from backstory.kinds.drafts import replaced_once
from backstory.work.view import View


def memorize(
    view: View,
    body: str,
    title: str = "",
    tags: list[str] | None = None,
    name: str = "",
    description: str = "",
    file: str = "",
) -> str:
    """Save Markdown for later. A note: title, tags, body. A skill (a reusable procedure): name, description (when to
    use it), body. An extra file of a skill: name, file (relative path), body. The same title or name is replaced.
    """
    notes = view.store.notes
    if not body.strip():
        raise BackstoryError("body is empty. Put the text to save in it.")
    with view.store.home.change(view.place.actor) as change:
        if name and file:
            written = notes.write_companion(name, file, body, change)
        elif name and (description or not title):
            written = notes.write_skill(name, description, body, change, tags)
        elif title:
            written = notes.write_note(title, body, change, tags, description)
        else:
            raise BackstoryError("Give a title for a note, name and description for a skill, or name and file.")
    return str(written)


def rewrite(view: View, filename: str, oldText: str, newText: str) -> str:
    """Edit a note, skill or fact: replace oldText, which must occur exactly once, with newText. Read it first."""
    store = view.store
    kind, id = view.locate(filename)
    with store.home.change(view.place.actor, f"Edit {id}") as change:
        if kind is store.notes:
            return f"Edited {store.notes.rewrite(id, oldText, newText, change).id}"
        if kind is store.facts:
            return str(store.facts.edit(id, replaced_once(store.read(id), oldText, newText), change))
    raise BackstoryError(
        "Only notes, skills and facts can be rewritten. Use memorize or remember to save a correction."
    )


def forget(view: View, filename: str) -> str:
    """Delete one item by its id, only when the user asks. The user can undo it."""
    return f"Forgot “{view.store.forget(view.locate(filename)[1], view.place)}”. The user can undo this."


def remember(view: View, content: str, scope: Literal["global", "chat"] | None = None) -> str:
    """Save one lasting fact that the user said or asked you to keep; never your own guesses. Write "Label: value" in
    the third person: the user's "my" is User, their "your" is AI, as in "User city: ..." or "AI Name: ...". The same
    label replaces the old value. scope: global for all chats, chat for this one. If it is unclear, ask once.
    """
    return "\n".join(map(str, view.store.remember(content, scope, view.place)))
