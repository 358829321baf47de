"""What one request asks for, and of whose store."""

from functools import cached_property
from urllib.parse import parse_qs, urlencode

from starlette.requests import Request

from backstory.base.errors import BackstoryError, NotFound, explain
from backstory.memory import Memory
from backstory.work.browsing import listings

LAST_NUMBER = 10**6
MAX_FORM_BYTES, MAX_FIELDS = 32 * 2**20, 1000
"""The longest note fits, even if all of it is percent-encoded."""
LISTS = {"fact": "facts", "seed": "saved", "note": "notes", "skill": "notes", "chat": "chats", "learned": "learned"}


class Visit:
    """The profile is part of every address, so two tabs never write to each other's store."""

    def __init__(self, request: Request, body: bytes = b"") -> None:
        self.root: Memory = request.app.state.memory
        self.view = request.url.path.strip("/")
        self.origin = str(request.base_url).rstrip("/")
        self.query = dict(request.query_params)
        self.profile = self.query.get("profile", "")
        if len(body) > MAX_FORM_BYTES or body.count(b"&") >= MAX_FIELDS:
            raise BackstoryError(f"A form may have {MAX_FORM_BYTES // 2**20} MB and {MAX_FIELDS:,} fields.")
        self._form = parse_qs(body.decode(errors="replace"), keep_blank_values=True)

    @cached_property
    def profiles(self) -> list[str]:
        return listings.profiles(self.root)

    @cached_property
    def memory(self) -> Memory:
        if self.profile not in ("", "default", *self.profiles):  # Opening it would create it.
            missing, self.profile = self.profile, ""
            raise NotFound(f"There is no profile “{missing}”.")
        return self.root.profile(self.profile)

    def __getitem__(self, name: str) -> str:
        """A field of the form."""
        if name not in self._form:
            raise BackstoryError(f"The form lacks the field “{name}”. Reload the page.")
        return self._form[name][-1]

    def numbers(self, name: str) -> set[int]:
        return {_number(value, 0) for value in self._form.get(name, ())}

    def explained(self, error: Exception) -> str:
        """What we did not foresee is also logged, and shown in the status."""
        if not isinstance(error, BackstoryError | OSError):
            self.root.home.report(f"The page failed at /{self.view}: {explain(error)}", trace=True)
        return explain(error)

    def asked(self, name: str) -> str:
        return self.query.get(name, "")

    @property
    def page(self) -> int:
        return _number(self.asked("page"), 1)

    def url(self, view: str = "", /, **query: object) -> str:
        filled = {name: value for name, value in {"profile": self.profile, **query}.items() if value}
        return f"/{view}?{urlencode(filled)}".removesuffix("?")

    def turned_to(self, page: int) -> str:
        kept = {name: value for name, value in self.query.items() if name not in ("at", "message")}
        return self.url(self.view, **kept | {"page": str(page) if page > 1 else ""})

    def link(self, id: str) -> str:
        """Where an item of any kind is shown."""
        kind, _, key = id.partition(":")
        if kind == "fact" or (kind == "learned" and "/" not in key):
            return f"{self.url(LISTS[kind], at=id)}#here"
        return self.url("item", id=id) + ("#here" if kind == "chat" and "#" in key else "")


def _number(text: str, default: int) -> int:
    return min(max(int(text), default), LAST_NUMBER) if text.isdecimal() and len(text) < 20 else default
