"""`remember:` in a chat. The fact is saved first; the model is then asked only what the rules could not tell."""

import contextlib
import re

from backstory.base.errors import ModelError
from backstory.base.model import Stop
from backstory.kinds import phrasing
from backstory.kinds.facts import Fact, Saved
from backstory.kinds.kind import Place
from backstory.work.store import Store

PATIENCE_SECONDS = 15
QUESTION = """File this note. Answer in JSON.
"label": one to three words that name what the note gives a value for.
"scope": "global" if it will matter in unrelated conversations too, or "chat" if it concerns only the task at hand.

Note: """
SCHEMA = {
    "type": "object",
    "properties": {"label": {"type": "string"}, "scope": {"enum": ["chat", "global"]}},
    "required": ["label", "scope"],
    "additionalProperties": False,
}


def remember(store: Store, text: str, scope: str | None, place: Place, model: str, stop: Stop) -> list[Saved]:
    saved = store.remember(text, scope, place)
    fact = saved[0].fact
    if scope or len(saved) > 1 or not saved[0].new or fact.label or phrasing.is_personal(fact.text) or len(text) > 500:
        return saved
    with contextlib.suppress(ModelError):
        question = [{"role": "user", "content": QUESTION + fact.text}]
        answer = store.server.ask(
            question, model=model, max_tokens=60, schema=SCHEMA, stop=stop, timeout=PATIENCE_SECONDS
        )
        if filing := _checked(answer.json(), fact, store.facts.visible(place)):
            with store.home.locked():
                # One action, so that one undo takes it back.
                if next(store.home.history.actions(place.actor)).summary.endswith(fact.text):
                    store.undo(place)
                    return store.remember(*filing, place)
    return saved


def _checked(answer: object, fact: Fact, known: list[Fact]) -> tuple[str, str] | None:
    """The user's words stay whole, and a label of the model's never replaces another fact."""
    if not isinstance(answer, dict) or answer.get("scope") not in ("chat", "global"):
        return None
    label = str(answer.get("label") or "").strip()
    if not re.fullmatch(r"[^\W\d_][\w'-]{1,24}(?: [\w'-]{1,24}){0,2}", label):
        return None
    taken = label.casefold() in {"label", "note", *(other.label.casefold() for other in known)}
    return fact.text if taken else f"{label[0].upper()}{label[1:]}: {fact.text}", answer["scope"]


def receipt(saved: list[Saved]) -> str:
    other = "remember global:" if saved[0].fact.scope == "chat" else "remember chat:"
    back = "/memories undo" if any(item.new for item in saved) else "forget:"
    return f"{' '.join(map(str, saved))} To change that: `{back}`, then `{other}`."
