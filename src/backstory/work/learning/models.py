"""The models that extract and merge, and `/memories model`."""

import json
from typing import Literal

import httpx2 as httpx

from backstory.base.errors import BackstoryError, Cancelled, ModelError, Unreachable
from backstory.base.model import Answer, Json, ModelServer, Stop, client_options
from backstory.base.text import tokens
from backstory.kinds.kind import Place
from backstory.work.store import Store

Role = Literal["extract", "consolidation"]
ROLES: tuple[Role, ...] = ("extract", "consolidation")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
LONGEST_ANSWER = 2000
"""Tokens. Answers are short, but some models reason first."""
USAGE = (
    "`/memories model list`, `/memories model set extract|consolidation [URL] MODEL [EFFORT]` "
    "or `/memories model clear extract|consolidation`"
)


class Busy(Cancelled):
    """The server is answering somebody who did not come through us."""


class Model:
    """One role's model for the length of one job."""

    def __init__(self, store: Store, role: Role, stop: Stop, polite: bool = False) -> None:
        self.name, self._url, self._effort = _settings(store, role)
        self._stop, self._polite = stop, polite
        url = self._url
        self.server = store.part(f"server {url}", lambda: ModelServer(store.home, url)) if url else store.server

    @property
    def context(self) -> int:
        try:
            return self.server.context(self.name or self.server.current_model())
        except ModelError as error:
            raise Unreachable(str(error)) from error  # Such as for want of a key, which is no fault of the job's.

    def ask(self, messages: list[Json], schema: Json) -> Answer:
        if self._polite and self._is_busy():
            raise Busy("The model server is busy.")
        room = max(64, min(LONGEST_ANSWER, self.context * 7 // 8 - tokens(json.dumps(messages, ensure_ascii=False))))
        options: Json = {"reasoning_effort": self._effort} if self._effort else {}
        return self.server.ask(messages, model=self.name, max_tokens=room, schema=schema, stop=self._stop, **options)

    def _is_busy(self) -> bool:
        """Only llama-server can tell."""
        url = f"{self.server.url().removesuffix('/v1')}/slots"
        try:
            with httpx.Client(**client_options()) as client:
                slots = client.get(url, headers=self.server.headers(), timeout=2).json()
            return any(slot["is_processing"] for slot in slots)
        except httpx.ReadTimeout:
            return True
        except (httpx.HTTPError, ValueError, LookupError, TypeError):
            return False


def _settings(store: Store, role: Role) -> tuple[str, str, str]:
    name, url, effort = (getattr(store.settings, f"{role}_{part}") for part in ("model", "url", "effort"))
    return name, url, effort


def describe(store: Store, role: Role) -> str:
    name, url, effort = _settings(store, role)
    return (name or "the loaded model") + (f" at {url}" if url else "") + (f", effort {effort}" if effort else "")


def command(store: Store, argument: str, place: Place) -> str:
    verb, *rest = argument.split() or ["list"]
    if verb.lower() == "list" and not rest:
        return _listing(store)
    role = next((role for role in ROLES if rest and role == rest[0].lower()), None)
    values = _values(rest[1:]) if verb.lower() == "set" else (None, None, None) if verb.lower() == "clear" else None
    if not role or not values:
        raise BackstoryError(f"Say {USAGE}. An effort is one of {', '.join(EFFORTS)}.")
    names = (f"{role}_model", f"{role}_url", f"{role}_effort")
    store.home.configure(dict(zip(names, values, strict=True)), place.actor)
    store.learning.retry()
    return f"The {role} model is now {describe(store, role)}."


def _values(words: list[str]) -> tuple[str | None, ...] | None:
    url = words.pop(0) if words and "://" in words[0] else None
    effort = words.pop().lower() if len(words) > 1 and words[-1].lower() in EFFORTS else None
    return (words[0], url, effort) if len(words) == 1 else None


def _listing(store: Store) -> str:
    lines = [f"- {role}: {describe(store, role)}" for role in ROLES]
    try:
        offered = "The server offers " + (", ".join(f"`{name}`" for name in store.server.models()) or "no model") + "."
    except ModelError as error:
        offered = str(error)
    return "\n".join(["Models for learning:\n", *lines, f"\n{offered}"])
