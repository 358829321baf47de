"""What a request's headers and base URL say about who is asking."""

import contextlib
import re
from urllib.parse import unquote

import msgspec
from starlette.requests import HTTPConnection

from backstory.base.errors import BackstoryError
from backstory.base.settings import parse_settings
from backstory.memory import Memory
from backstory.work.turn.conversation import Caller
from backstory.work.turn.transcript import BadRequest

BASES = ("", "/space/{space}", "/profile/{profile}", "/profile/{profile}/space/{space}")
PER_REQUEST = {"auto_inject", "number_replies", "summarize_seeds", "summary_prompt"}
_UNFILLED = re.compile(r"\{\{.*\}\}|\$\{.*\}|null|none|undefined", re.IGNORECASE)


def header(request: HTTPConnection, *names: str) -> str:
    """The first that has a value, as UTF-8 or percent-encoded. A template that a client left unfilled is none."""
    for name in names:
        value = request.headers.get(name, "").strip()
        with contextlib.suppress(UnicodeError):
            value = value.encode("latin-1").decode()
        if value and not _UNFILLED.fullmatch(value):
            return unquote(value)
    return ""


def profile(request: HTTPConnection) -> Memory:
    memory: Memory = request.app.state.memory
    name = request.path_params.get("profile")
    return memory.profile(name or header(request, "x-backstory-profile", "x-openwebui-user-id"))


def is_task(request: HTTPConnection) -> bool:
    return bool(header(request, "x-backstory-task", "x-openwebui-task"))


def caller(request: HTTPConnection) -> Caller:
    seeds = header(request, "x-backstory-seeds")
    try:
        options = msgspec.json.decode(header(request, "x-backstory-options") or "{}", type=dict[str, object])
        for name in options.keys() - PER_REQUEST:
            raise BackstoryError(f"{name!r} cannot be set for one request.")
        checked = parse_settings(options, "X-Backstory-Options")
        selection = msgspec.json.decode(seeds, type=list[str]) if seeds.startswith("[") else seeds.split(",")
    except (msgspec.DecodeError, BackstoryError) as error:
        raise BadRequest(f"X-Backstory-Options or X-Backstory-Seeds cannot be read: {error}") from error
    return Caller(
        chat=header(request, "x-backstory-chat", "x-openwebui-chat-id"),
        name=header(request, "x-backstory-chat-name"),
        space=header(request, "x-backstory-space") or request.path_params.get("space", ""),
        seeds=tuple(name.strip() for name in selection if name.strip()),
        options={name: getattr(checked, name) for name in options},
    )
